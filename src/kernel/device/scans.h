/* A scan s is a state and five functions: s_start, s_step, s_merge, s_carry and s_finish. A state
 * stands for a stretch of elements, and merging puts the earlier one first. Carrying moves
 * `running` into `total`. */
#define DEFINE_SCAN(s, State, start, merged, stepped, finished, carry)                      \
  typedef State s##_state;                                                                  \
  INLINE State s##_start(void) { return start; }                                            \
  INLINE State s##_merge(State earlier, State later) { return merged; }                     \
  INLINE State s##_step(State state, s##_element x, s##_element second) { return stepped; } \
  INLINE s##_element s##_finish(State state) { return finished; }                           \
  INLINE void s##_carry(State *total, State *running) { carry; }
/* Up to three quick steps may come before each plain one. They leave a product of f32 as it is,
 * where the plain step brings it back into the middle of the range of f64. */
#define DEFINE_QUICK_STEP(s, is_quicker, stepped)                                       \
  INLINE s##_state s##_quick_step(s##_state state, s##_element x, s##_element second) { \
    return is_quicker ? stepped : s##_step(state, x, second);                           \
  }
#define CARRY_ALL(s) (*total = s##_merge(*total, *running), *running = s##_start())

#define DEFINE_PLAIN_SCAN(s, State, start, COMBINE)                                          \
  DEFINE_SCAN(s, State, (State)(start), COMBINE(earlier, later), s##_merge(state, (State)x), \
              (s##_element)state, CARRY_ALL(s))                                              \
  DEFINE_QUICK_STEP(s, 0, state)

#ifdef __cplusplus
#define DEFINE_FLOAT_EXTREME_SCAN(s, T, Key, name, BEST, sign) \
  DEFINE_PLAIN_SCAN(s, T, -(sign)*F32_INFINITY, running_##name##_##T)
#else
/* A CPU would branch on each comparison of floats that may be NaN. So they run as integers in the
 * same order, of which a NaN has the one that beats all others. */
#define DEFINE_FLOAT_EXTREME_SCAN(s, T, Key, name, BEST, sign)                             \
  INLINE Key s##_flipped(Key bits) {                                                       \
    return bits ^ (bits >> (8 * sizeof bits - 1) & LAST_KEY(Key));                         \
  }                                                                                        \
  INLINE Key s##_key(T x) {                                                                \
    const Key is_nan = -(Key)(x != x), best = (sign) > 0 ? LAST_KEY(Key) : ~LAST_KEY(Key); \
    return (s##_flipped(bits_of_##T(x)) & ~is_nan) | (best & is_nan);                      \
  }                                                                                        \
  INLINE Key s##_best(Key a, Key b) { return BEST(a, b); }                                 \
  DEFINE_SCAN(s, Key, s##_key(-(sign)*F32_INFINITY), s##_best(earlier, later),             \
              s##_best(state, s##_key(x)), T##_of_bits(s##_flipped(state)), CARRY_ALL(s))  \
  DEFINE_QUICK_STEP(s, 0, state)
#define LAST_KEY(Key) (Key)(~0ULL >> (65 - 8 * sizeof(Key)))
#endif

/* ---- Floats and complex numbers run as numbers of f64 ---- */

#if IS_COMPLEX
typedef pair number;
typedef scaled_pair product;
#define PRODUCT(function) scaled_pair_##function
#define number_from pair_of
#define number_of pair_from
#define number_times pair_times
INLINE number number_plus(number a, number b) { return number_from(a.re + b.re, a.im + b.im); }
INLINE scan_element complex_element(number n) {
  scan_element x;
  x.re = n.re, x.im = n.im;
  return x;
}
#define ELEMENT_OF(s, n) complex_element(n)
#define PRODUCT_VALUE(s, p) PRODUCT(ldexp)(p.fraction, p.exponent)
#define CARRY_SUM CARRY(f64, total->re, running->re) CARRY(f64, total->im, running->im)
#else
typedef f64 number;
typedef scaled_f64 product;
#define PRODUCT(function) scaled_f64_##function
#define number_from(re, im) (re)
#define number_of f64_from
#define number_times TIMES
#define number_plus PLUS
#define ELEMENT_OF(s, n) (s##_element)(n)
/* For an f32, one power of two reaches far enough. */
#define PRODUCT_VALUE(s, p)                                                                   \
  (IS_NARROW(s)                                                                               \
       ? p.fraction * f64_of_bits((u64)(1023 + LARGER(SMALLER(p.exponent, 900), -900)) << 52) \
       : PRODUCT(ldexp)(p.fraction, p.exponent))
#define CARRY_SUM CARRY(f64, *total, *running)
#endif
#define NO_SUM number_from(-0.0, -0.0)
#define IS_NARROW(s) (sizeof(s##_element) < sizeof(number))

/* A sum leaves behind what the total could not hold. */
#define DEFINE_SUM_SCAN(s)                                                                      \
  DEFINE_SCAN(s, number, NO_SUM, number_plus(earlier, later), number_plus(state, number_of(x)), \
              ELEMENT_OF(s, state), CARRY_SUM)                                                  \
  DEFINE_QUICK_STEP(s, 0, state)

INLINE product times_unscaled(product p, number x) {
  p.fraction = number_times(p.fraction, x);
  return p;
}

#define DEFINE_PRODUCT_SCAN(s)                                            \
  DEFINE_SCAN(s, product, PRODUCT(one)(), PRODUCT(times)(earlier, later), \
              PRODUCT(step)(state, number_of(x), IS_NARROW(s)),           \
              ELEMENT_OF(s, PRODUCT_VALUE(s, state)), CARRY_ALL(s))       \
  DEFINE_QUICK_STEP(s, IS_NARROW(s), times_unscaled(state, number_of(x)))

/* A stretch of a recurrence takes h to factor * h + term, where the factor is fraction * 2^exponent
 * since it may overflow where no h does. */
typedef struct recurrence {
  number fraction, term;
  int exponent;
} recurrence;

INLINE product factor_of(recurrence r) {
  product p = {r.fraction, r.exponent};
  return p;
}

INLINE recurrence recurrence_of(product factor, number term) {
  recurrence r = {factor.fraction, term,
                  LARGER(SMALLER((int)factor.exponent, 1 << 29), -(1 << 29))};
  return r;
}

INLINE recurrence recurrence_merge(recurrence earlier, recurrence later) {
  const number scaled = PRODUCT(ldexp)(earlier.term, later.exponent);
  return recurrence_of(PRODUCT(times)(factor_of(earlier), factor_of(later)),
                       number_plus(number_times(scaled, later.fraction), later.term));
}

INLINE recurrence recurrence_step(recurrence s, number a, number b, int is_narrow) {
  return recurrence_of(PRODUCT(step)(factor_of(s), a, is_narrow),
                       number_plus(number_times(a, s.term), b));
}

INLINE recurrence recurrence_unscaled(recurrence s, number a, number b) {
  s.fraction = number_times(s.fraction, a);
  s.term = number_plus(number_times(a, s.term), b);
  return s;
}

#define DEFINE_RECURRENCE_SCAN(s)                                                    \
  DEFINE_SCAN(s, recurrence, recurrence_of(PRODUCT(one)(), NO_SUM),                  \
              recurrence_merge(earlier, later),                                      \
              recurrence_step(state, number_of(x), number_of(second), IS_NARROW(s)), \
              ELEMENT_OF(s, state.term), CARRY_ALL(s))                               \
  DEFINE_QUICK_STEP(s, IS_NARROW(s), recurrence_unscaled(state, number_of(x), number_of(second)))
