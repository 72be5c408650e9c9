/* A reduction r is a state type and four functions: r_start, r_step, r_merge and r_finish.
 * Merging is commutative, so threads that exchange states arrive at the same bits. */

#define STEP(condition, r, state, element, position) \
  if (condition)                                     \
  state = r##_step(state, element, position)

/* The step of a sum of products that need no rounding. The state may be wider than they are. */
#define ADD_PRODUCT(condition, T, state, a, b) \
  if (condition)                               \
  state = sizeof(state) > sizeof(T) ? state + (a) * (b) : multiply_add_##T(a, b, state)

/* The states of all the kernel's reductions, as a split leaves them in memory. */
#define PARTIAL_FIELD(r) r##_state r;
#define DEFINE_PARTIAL()          \
  typedef struct partial {        \
    EACH_REDUCTION(PARTIAL_FIELD) \
  } partial;

/* Adding one by one loses accuracy in proportion to the count. So every CARRY_STEPS steps a
 * skeleton carries a running sum into a total, and leaves in it what the total could not hold. The
 * error is then that of one such stretch. r_carrying says when this is worthwhile. */
enum { CARRY_STEPS = 32 };
enum { CARRY_NEVER, CARRY_IN_STEPS, CARRY_IN_MERGES_TOO };

#define CARRY(T, total, running)                                                               \
  {                                                                                            \
    T sum = total + running;                                                                   \
    running = sum - sum == 0 ? running - (sum - total) : 0; /* unless the sum is not finite */ \
    total = sum;                                                                               \
  }

#define DEFINE_CARRYING(r, when, carry, add_total)                 \
  enum { r##_carrying = when };                                    \
  INLINE void r##_carry(r##_state *total, r##_state *s) { carry; } \
  INLINE r##_state r##_with_total(r##_state s, r##_state total) {  \
    add_total;                                                     \
    return s;                                                      \
  }
#define DEFINE_NO_CARRYING(r) DEFINE_CARRYING(r, CARRY_NEVER, , )
#define DEFINE_SUM_CARRYING(r) \
  DEFINE_CARRYING(r, CARRY_IN_MERGES_TOO, CARRY(r##_state, *total, *s), s += total)
#define DEFINE_SPREAD_CARRYING(r)                                                        \
  DEFINE_CARRYING(r, CARRY_IN_STEPS,                                                     \
                  CARRY(f64, total->sum, s->sum) CARRY(f64, total->squares, s->squares), \
                  (s.sum += total.sum, s.squares += total.squares))

/* For a skeleton with states r[l] and totals r_totals[l]. */
#define FOR_TOTALS(r, when, count)    \
  if ((int)r##_carrying >= (int)when) \
    FOR_LANES (count)
#define START_STATES(r, count)          \
  FOR_LANES (count)                     \
    r[l] = r##_start();                 \
  FOR_TOTALS (r, CARRY_IN_STEPS, count) \
    r##_totals[l] = r##_start();
#define CARRY_STATES(r, when, count) \
  FOR_TOTALS (r, when, count)        \
    r##_carry(r##_totals + l, r + l);
#define ADD_TOTALS_TO_STATES(r, count)  \
  FOR_TOTALS (r, CARRY_IN_STEPS, count) \
    r[l] = r##_with_total(r[l], r##_totals[l]);

#define DEFINE_FOLD(r, T, State, start, COMBINE)                                           \
  typedef State r##_state;                                                                 \
  INLINE State r##_start(void) { return (State)(start); }                                  \
  INLINE State r##_merge(State a, State b) { return COMBINE(a, b); }                       \
  INLINE State r##_step(State s, T x, index_t position) { return r##_merge(s, (State)x); } \
  INLINE T r##_finish(State s) { return (T)s; }

/* A partial product may leave the range although the whole does not. So products of floats run in
 * f64, as a fraction and a separate exponent. Scans use them too. */
#define DEFINE_SCALED(P, N, one)                                                                  \
  typedef struct P {                                                                              \
    N fraction;                                                                                   \
    i64 exponent;                                                                                 \
  } P;                                                                                            \
  INLINE P P##_of(N x, i64 exponent) {                                                            \
    const f64 scale = normalizer(N##_size(x));                                                    \
    P p = {N##_times_real(x, scale), exponent + 1023 - (i64)(bits_of_f64(scale) >> 52)};          \
    return p;                                                                                     \
  }                                                                                               \
  INLINE P P##_one(void) {                                                                        \
    P p = {one, 0};                                                                               \
    return p;                                                                                     \
  }                                                                                               \
  INLINE P P##_times(P a, P b) {                                                                  \
    return P##_of(N##_times(a.fraction, b.fraction), a.exponent + b.exponent);                    \
  }                                                                                               \
  /* An element from f32 cannot take a fraction out of the range of f64. */                       \
  INLINE P P##_step(P p, N x, int is_narrow) {                                                    \
    return is_narrow ? P##_of(N##_times(p.fraction, x), p.exponent) : P##_times(p, P##_of(x, 0)); \
  }                                                                                               \
  INLINE N P##_ldexp(N x, i64 exponent) {                                                         \
    return N##_ldexp(x, (int)LARGER(SMALLER(exponent, 3000), -3000));                             \
  }

#define f64_size(x) (x)
#define f64_times TIMES
#define f64_times_real TIMES
#define f64_ldexp times_power_of_two
#define f64_from(x) (f64)(x)
#define f64_to(T, x) (T)(x)
#define DEFINE_SCALED_f64() DEFINE_SCALED(scaled_f64, f64, 1)

/* A c128 without its alignment, which would pad the states. */
typedef struct pair {
  f64 re, im;
} pair;

INLINE pair pair_of(f64 re, f64 im) {
  pair z = {re, im};
  return z;
}

INLINE pair pair_times(pair z, pair w) {
  return pair_of(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re);
}
INLINE pair pair_times_real(pair z, f64 x) { return pair_of(z.re * x, z.im * x); }
#define pair_size(z) LARGER(fabs(z.re), fabs(z.im))
#define pair_ldexp(z, e) pair_of(times_power_of_two(z.re, e), times_power_of_two(z.im, e))
#define pair_from(z) pair_of(z.re, z.im)
#define pair_to(T, z) complex_##T(z.re, z.im)
#define DEFINE_SCALED_pair() DEFINE_SCALED(scaled_pair, pair, pair_of(1, 0))

/* Of elements T, whose parts are Part, in numbers N. */
#define DEFINE_PRODUCT(r, T, Part, N)                                                       \
  typedef scaled_##N r##_state;                                                             \
  INLINE r##_state r##_start(void) { return scaled_##N##_one(); }                           \
  INLINE r##_state r##_merge(r##_state a, r##_state b) { return scaled_##N##_times(a, b); } \
  INLINE r##_state r##_step(r##_state s, T x, index_t position) {                           \
    return scaled_##N##_step(s, N##_from(x), sizeof(Part) < 8);                             \
  }                                                                                         \
  INLINE T r##_finish(r##_state s) {                                                        \
    const N product = scaled_##N##_ldexp(s.fraction, s.exponent);                           \
    return N##_to(Part, product);                                                           \
  }

#ifndef STEPS_IN_ORDER /* of their positions, so that a tie never wins a search */
#define STEPS_IN_ORDER 0
#endif

/* A NaN beats every number, and the first of equals wins. */
#define DEFINE_SEARCH(r, T, worst, BEATS)                                             \
  typedef struct r##_state {                                                          \
    T best;                                                                           \
    index_t position;                                                                 \
  } r##_state;                                                                        \
  INLINE r##_state r##_start(void) {                                                  \
    r##_state s = {(T)(worst), (index_t)((unsigned_index)-1 >> 1)};                   \
    return s;                                                                         \
  }                                                                                   \
  INLINE r##_state r##_merge(r##_state s, r##_state other) {                          \
    const T x = other.best;                                                           \
    int is_as_good = (x != x) | (x BEATS s.best) | (x == s.best);                     \
    int stays_as_good = (s.best != s.best) | (s.best BEATS x) | (x == s.best);        \
    int wins = is_as_good & (!stays_as_good | (other.position < s.position));         \
    s.best = wins ? x : s.best;                                                       \
    s.position = wins ? other.position : s.position;                                  \
    return s;                                                                         \
  }                                                                                   \
  INLINE r##_state r##_step(r##_state s, T x, index_t position) {                     \
    const r##_state other = {x, position};                                            \
    if (!STEPS_IN_ORDER)                                                              \
      return r##_merge(s, other);                                                     \
    int is_first = s.position == r##_start().position;                                \
    int wins = is_first | (!((s.best BEATS x) | (s.best == x)) & (s.best == s.best)); \
    s.best = wins ? x : s.best;                                                       \
    s.position = wins ? position : s.position;                                        \
    return s;                                                                         \
  }                                                                                   \
  INLINE i64 r##_finish(r##_state s) { return s.position; }

/* Sums of distances from a centre, and of their squares. Any centre near the data avoids
 * cancellation, so the first element serves, and a step needs no division. */
typedef struct spread {
  f64 count, centre, sum, squares;
} spread;

/* Sums of f64 elements can overflow. The count is then NaN only if an element was not finite. */
INLINE spread spread_step(spread s, f64 x, int is_narrow) {
  s.centre = s.count == 0 ? x : s.centre;
  f64 distance = x - s.centre;
  s.count += is_narrow ? 1 : multiply_add_f64(x, 0, 1);
  s.sum += distance;
  s.squares += distance * distance;
  return s;
}

INLINE spread spread_around(spread s, f64 centre) {
  f64 shift = centre - s.centre;
  s.squares += shift * (s.count * shift - 2 * s.sum);
  s.sum -= s.count * shift;
  s.centre = centre;
  return s;
}

/* Moves both to their common mean, so that an outlying first element spoils only its own run.
 * Narrower elements leave digits to spare for that, and save the division. */
INLINE spread spread_merge(spread a, spread b, int is_narrow) {
  if (a.count == 0 || b.count == 0)
    return a.count == 0 ? b : a;
  f64 count = a.count + b.count, base = SMALLER(a.centre, b.centre);
  f64 mean =
      is_narrow ? base : base + (spread_around(a, base).sum + spread_around(b, base).sum) / count;
  a = spread_around(a, mean);
  b = spread_around(b, mean);
  spread both = {count, mean, a.sum + b.sum, a.squares + b.squares};
  return both;
}

INLINE f64 spread_finish(spread s, int is_narrow) {
  f64 deviations = s.squares - s.sum * (s.sum / s.count);
  int has_overflowed = !is_narrow & (s.count > 0) & (deviations - deviations != 0);
  return has_overflowed ? F32_INFINITY : maximum_f64(deviations, 0);
}

#define DEFINE_DEVIATIONS(r, is_narrow)                                                 \
  typedef spread r##_state;                                                             \
  INLINE spread r##_start(void) {                                                       \
    spread s = {0, 0, 0, 0};                                                            \
    return s;                                                                           \
  }                                                                                     \
  INLINE spread r##_step(spread s, f64 x, index_t position) {                           \
    return spread_step(s, x, is_narrow);                                                \
  }                                                                                     \
  INLINE spread r##_merge(spread a, spread b) { return spread_merge(a, b, is_narrow); } \
  INLINE f64 r##_finish(spread s) { return spread_finish(s, is_narrow); }
