/* A search along a row has one state. A pass leaves each lane's key, and the best key. Only if that
 * may win is its lane looked for. Where positions rise from strip to strip, a tie cannot win. */
#define BEGIN_STRIP(r, slot)              \
  LANE_ARRAY(r##_key, r##_keys, 0, slot); \
  r##_key r##_top = r##_key_of(r##_start().best);

#define NOTE(r, element)                                   \
  {                                                        \
    const r##_key key = r##_keys[l] = r##_key_of(element); \
    r##_top = LARGER(r##_top, key);                        \
  }

#define MAY_WIN(r)                      \
  (r##_top > r##_key_of(r[0].best) ||   \
   (r##_top == r##_key_of(r[0].best) && \
    (!POSITIONS_RISE || r[0].position == r##_start().position)))

/* Finds the first lane that has the best key. Lanes are counted in a type as narrow as can be. */
#define FIND_BEST_LANE(r, Lane)                                  \
  Lane first = -1, lane = 0;                                     \
  FOR_LANES (count) {                                            \
    const Lane found = lane++ | -(Lane)(r##_keys[l] != r##_top); \
    first = SMALLER(first, found);                               \
  }                                                              \
  const index_t best_lane = strip + first;

#define TAKE_BEST(r, position) r[0] = r##_step(r[0], r##_element_of(r##_top), position);

/* A key is an integer that is larger for a better element, and largest for a NaN. Both zeros have
 * the same. This takes masks: compilers turn choices into branches here, and then do not vectorize.
 */
#define DEFINE_FLOAT_KEY(r, T, Key, sign)                                                    \
  typedef Key r##_key;                                                                       \
  static const Key r##_most = ~0ULL >> (65 - 8 * sizeof(T));                                 \
  INLINE Key r##_key_of(T x) {                                                               \
    Key bits = bits_of_##T(x), negative = bits >> (8 * sizeof(T) - 1), nan = -(Key)(x != x); \
    return (sign(((bits & r##_most) ^ negative) - negative) & ~nan) | (r##_most & nan);      \
  }                                                                                          \
  INLINE T r##_element_of(Key key) { return sign(key < 0 ? -T##_of_bits(-key) : T##_of_bits(key)); }

#define DEFINE_INTEGER_KEY(r, T, Key, sign)                   \
  typedef T r##_key;                                          \
  INLINE T r##_key_of(T x) { return sign 1 > 0 ? x : (T)~x; } \
  INLINE T r##_element_of(T key) { return r##_key_of(key); }
