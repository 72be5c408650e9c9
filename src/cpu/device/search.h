/* A search along a row has one state. A pass leaves each lane's key and position, and the best key.
 * Only if that is as good as any before is its lane looked for. */
#define BEGIN_STRIP(r, slot)                    \
  LANE_ARRAY(r##_key, r##_keys, 0, slot);       \
  LANE_ARRAY(index_t, r##_places, 0, slot + 1); \
  r##_key r##_top = r##_key_of(r##_start().best);

#define NOTE(r, element, position)                         \
  {                                                        \
    const r##_key key = r##_keys[l] = r##_key_of(element); \
    r##_top = LARGER(r##_top, key);                        \
    r##_places[l] = position;                              \
  }

#define END_STRIP(r)                                                   \
  if (r##_top >= r##_key_of(r[0].best)) {                              \
    u32 first = -1;                                                    \
    FOR_LANES (count) {                                                \
      const u32 found = (u32)l | -(u32)(r##_keys[l] != r##_top);       \
      first = SMALLER(first, found);                                   \
    }                                                                  \
    r[0] = r##_step(r[0], r##_element_of(r##_top), r##_places[first]); \
  }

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
