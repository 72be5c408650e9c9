/* Moves records of Ways elements between memory and planes, with a plane for each field. Compilers
 * vectorize that only for up to 4 ways, and only where no field is left out. */

/* The last vector overlaps the one before, since the records may end where their memory does. */
#define FOR_RECORDS(T, count, statement)                                           \
  enum { LANES = 32 / sizeof(T) };                                                 \
  _Pragma("GCC unroll 1") for (i64 at = 0; at < (count < LANES ? count : 0); at++) \
      UNROLL for (int field = 0; field < WAYS; field++) statement;                 \
  for (i64 next = 0; next < (count < LANES ? 0 : count); next += LANES) {          \
    const i64 first = SMALLER(next, count - LANES);                                \
    INDEPENDENT _Pragma("GCC unroll 1") for (i64 l = 0; l < LANES; l++) {          \
      const i64 at = first + l;                                                    \
      UNROLL for (int field = 0; field < WAYS; field++) statement;                 \
    }                                                                              \
  }

/* The last record may be incomplete. */
#define DEFINE_UNZIP(T, Ways)                                                               \
  LANES_FUNCTION unzip_##T##_##Ways(T *planes, i64 pitch, const T *records, u64 elements) { \
    enum { WAYS = Ways };                                                                   \
    const i64 count = elements / WAYS;                                                      \
    FOR_RECORDS(T, count, planes[field * pitch + at] = records[WAYS * at + field])          \
    UNROLL for (int field = 0; field < WAYS - 1; field++) planes[field * pitch + count] =   \
        records[SMALLER(WAYS * count + field, elements - 1)];                               \
  }

#define DEFINE_ZIP(T, Ways)                                                            \
  LANES_FUNCTION zip_##T##_##Ways(T *records, const T *planes, i64 pitch, i64 count) { \
    enum { WAYS = Ways };                                                              \
    FOR_RECORDS(T, count, records[WAYS * at + field] = planes[field * pitch + at])     \
  }

/* Records of Outer * Inner elements take two rounds, with Outer planes in between. */
#define PITCH_OF(T) (i64)(SLOT_BYTES / sizeof(T))
#define UNZIP(T, Ways, planes, records, elements) \
  unzip_##T##_##Ways((T *)planes, PITCH_OF(T), (const T *)(records), elements)
#define UNZIP_TWICE(T, Outer, Inner, planes, records, elements)                                \
  {                                                                                            \
    T *between = (T *)planes + Outer * Inner * PITCH_OF(T);                                    \
    unzip_##T##_##Outer(between, 2 * PITCH_OF(T), (const T *)(records), elements);             \
    for (int part = 0; part < Outer; part++)                                                   \
      unzip_##T##_##Inner((T *)planes + part * PITCH_OF(T), Outer * PITCH_OF(T),               \
                          between + 2 * part * PITCH_OF(T), ((elements) + Outer - 1) / Outer); \
  }
#define ZIP_TWICE(T, Outer, Inner, records, planes, count)                                  \
  {                                                                                         \
    T *between = (T *)planes + Outer * Inner * PITCH_OF(T);                                 \
    for (int part = 0; part < Outer; part++)                                                \
      zip_##T##_##Inner(between + 2 * part * PITCH_OF(T), (T *)planes + part * PITCH_OF(T), \
                        Outer * PITCH_OF(T), count);                                        \
    zip_##T##_##Outer((T *)(records), between, 2 * PITCH_OF(T), Inner * (count));           \
  }
