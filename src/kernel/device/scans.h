/* A scan is a state and five functions: scan_start, scan_step, scan_merge, scan_carry and
 * scan_finish. A state stands for a stretch of elements, and merging puts the earlier one first.
 * Carrying moves `running` into `total`. */
#define DEFINE_SCAN(State, start, merged, stepped, finished, carry)                        \
  typedef State scan_state;                                                                \
  INLINE State scan_start(void) { return start; }                                          \
  INLINE State scan_merge(State earlier, State later) { return merged; }                   \
  INLINE State scan_step(State s, scan_element x, scan_element second) { return stepped; } \
  INLINE scan_element scan_finish(State s) { return finished; }                            \
  INLINE void scan_carry(State *total, State *running) { carry; }
#define CARRY_ALL (*total = scan_merge(*total, *running), *running = scan_start())

#define DEFINE_PLAIN_SCAN(State, start, COMBINE)                                       \
  DEFINE_SCAN(State, (State)(start), COMBINE(earlier, later), scan_merge(s, (State)x), \
              (scan_element)s, CARRY_ALL)

/* ---- Floats and complex numbers run as numbers of f64 ---- */

INLINE int exponent_of(f64 x) {
  const int field = bits_of_f64(x) >> 52 & 0x7ff;
  return field == 0 || field == 0x7ff ? 0 : field - 1023;
}

#if IS_COMPLEX
typedef struct number {
  f64 re, im;
} number;

INLINE number number_from(f64 re, f64 im) {
  number n = {re, im};
  return n;
}
INLINE scan_element element_of(number n) {
  scan_element x;
  x.re = n.re, x.im = n.im;
  return x;
}
INLINE number number_of(scan_element x) { return number_from(x.re, x.im); }
INLINE number number_plus(number a, number b) { return number_from(a.re + b.re, a.im + b.im); }
INLINE number number_times(number a, number b) {
  return number_from(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}
INLINE number number_scaled(number n, int exponent) {
  return number_from(times_power_of_two(n.re, exponent), times_power_of_two(n.im, exponent));
}
INLINE int number_exponent(number n) { return exponent_of(maximum_f64(fabs(n.re), fabs(n.im))); }
#define number_without(n, exponent) number_scaled(n, -(exponent))
#define CARRY_SUM CARRY(f64, total->re, running->re) CARRY(f64, total->im, running->im)
#else
typedef f64 number;
#define number_from(re, im) (re)
#define element_of(n) (scan_element)(n)
#define number_of(x) (f64)(x)
#define number_plus PLUS
#define number_times TIMES
#define number_scaled times_power_of_two
#define number_exponent exponent_of
#define number_without(n, exponent) f64_of_bits(bits_of_f64(n) - ((u64)(i64)(exponent) << 52))
#define CARRY_SUM CARRY(f64, *total, *running)
#endif
#define NO_SUM number_from(-0.0, -0.0)
#define NO_PRODUCT product_of(number_from(1, 0), 0)

/* A sum leaves behind what the total could not hold. */
#define DEFINE_SUM_SCAN()                                                                \
  DEFINE_SCAN(number, NO_SUM, number_plus(earlier, later), number_plus(s, number_of(x)), \
              element_of(s), CARRY_SUM)

/* The product of a stretch can overflow where no running product does, and a 0 before it would
 * then give NaN. So products keep their exponents apart. */
typedef struct product {
  number fraction;
  int exponent;
} product;

INLINE product product_of(number x, int exponent) {
  const int own = number_exponent(x);
  product p = {number_without(x, own), LARGER(SMALLER(exponent + own, 1 << 29), -(1 << 29))};
  return p;
}

INLINE product product_times(product a, product b) {
  return product_of(number_times(a.fraction, b.fraction), a.exponent + b.exponent);
}

#define DEFINE_PRODUCT_SCAN()                                     \
  DEFINE_SCAN(product, NO_PRODUCT, product_times(earlier, later), \
              product_times(s, product_of(number_of(x), 0)),      \
              element_of(number_scaled(s.fraction, s.exponent)), CARRY_ALL)

/* A stretch of a recurrence takes h to factor * h + term. */
typedef struct recurrence {
  product factor;
  number term;
} recurrence;

INLINE recurrence recurrence_of(product factor, number term) {
  recurrence r = {factor, term};
  return r;
}

INLINE recurrence recurrence_merge(recurrence earlier, recurrence later) {
  const number scaled = number_scaled(earlier.term, later.factor.exponent);
  return recurrence_of(product_times(earlier.factor, later.factor),
                       number_plus(number_times(scaled, later.factor.fraction), later.term));
}

INLINE recurrence recurrence_step(recurrence s, number a, number b) {
  return recurrence_of(product_times(s.factor, product_of(a, 0)),
                       number_plus(number_times(a, s.term), b));
}

#define DEFINE_RECURRENCE_SCAN()                                                               \
  DEFINE_SCAN(recurrence, recurrence_of(NO_PRODUCT, NO_SUM), recurrence_merge(earlier, later), \
              recurrence_step(s, number_of(x), number_of(second)), element_of(s.term), CARRY_ALL)
