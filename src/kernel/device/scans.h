/* A scan is a state and five functions: scan_start, scan_step, scan_merge, scan_carry and
 * scan_finish. A state stands for a stretch of elements, and merging puts the earlier one first. */

/* Moves `running` into `total`. A sum leaves behind what the total could not hold. */
#define DEFINE_SCAN_CARRY(carry) \
  INLINE void scan_carry(scan_state *total, scan_state *running) { carry; }
#define CARRY_ALL (*total = scan_merge(*total, *running), *running = scan_start())
#define CARRY_SUM CARRY(f64, *total, *running)

#define DEFINE_PLAIN_SCAN(State, start, COMBINE, carry)                                   \
  typedef State scan_state;                                                               \
  typedef State scan_operand;                                                             \
  INLINE State scan_start(void) { return (State)(start); }                                \
  INLINE State scan_merge(State earlier, State later) { return COMBINE(earlier, later); } \
  INLINE State scan_step(State s, State x, State unused) { return scan_merge(s, x); }     \
  INLINE scan_element scan_finish(State s) { return (scan_element)s; }                    \
  DEFINE_SCAN_CARRY(carry)

/* The product of a stretch can overflow where no running product does, and a 0 before it would
 * then give NaN. So products keep their exponents apart. */
typedef struct product {
  f64 fraction;
  int exponent;
} product;

INLINE product product_of(f64 x, int exponent) {
  const int field = bits_of_f64(x) >> 52 & 0x7ff,
            own = field == 0 || field == 0x7ff ? 0 : field - 1023;
  product p = {f64_of_bits(bits_of_f64(x) - ((u64)(i64)own << 52)),
               LARGER(SMALLER(exponent + own, 1 << 29), -(1 << 29))};
  return p;
}

INLINE product product_times(product a, product b) {
  return product_of(a.fraction * b.fraction, a.exponent + b.exponent);
}

#define DEFINE_PRODUCT_SCAN()                                  \
  typedef product scan_state;                                  \
  typedef f64 scan_operand;                                    \
  INLINE product scan_start(void) { return product_of(1, 0); } \
  INLINE product scan_merge(product earlier, product later) {  \
    return product_times(earlier, later);                      \
  }                                                            \
  INLINE product scan_step(product s, f64 x, f64 unused) {     \
    return product_times(s, product_of(x, 0));                 \
  }                                                            \
  INLINE scan_element scan_finish(product s) {                 \
    return times_power_of_two(s.fraction, s.exponent);         \
  }                                                            \
  DEFINE_SCAN_CARRY(CARRY_ALL)

/* A stretch of a recurrence takes h to factor * h + term. */
typedef struct recurrence {
  product factor;
  f64 term;
} recurrence;

INLINE recurrence recurrence_of(product factor, f64 term) {
  recurrence r = {factor, term};
  return r;
}

INLINE recurrence recurrence_merge(recurrence earlier, recurrence later) {
  return recurrence_of(
      product_times(earlier.factor, later.factor),
      times_power_of_two(earlier.term, later.factor.exponent) * later.factor.fraction + later.term);
}

#define DEFINE_RECURRENCE_SCAN()                                                       \
  typedef recurrence scan_state;                                                       \
  typedef f64 scan_operand;                                                            \
  INLINE recurrence scan_start(void) { return recurrence_of(product_of(1, 0), -0.0); } \
  INLINE recurrence scan_merge(recurrence earlier, recurrence later) {                 \
    return recurrence_merge(earlier, later);                                           \
  }                                                                                    \
  INLINE recurrence scan_step(recurrence s, f64 a, f64 b) {                            \
    return recurrence_of(product_times(s.factor, product_of(a, 0)), a * s.term + b);   \
  }                                                                                    \
  INLINE scan_element scan_finish(recurrence s) { return s.term; }                     \
  DEFINE_SCAN_CARRY(CARRY_ALL)
