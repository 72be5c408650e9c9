/* What generated code needs on a CPU. No header is included, to keep compiling quick. */

#define KERNEL                                                                               \
  __attribute__((visibility("default"))) void KERNEL_NAME(const arguments *packed, i64 task, \
                                                          char *scratch)
#define FOR_TASK_ITEMS(item)                                                                       \
  for (i64 item = task * a.items_per_task, item##_end = SMALLER(item + a.items_per_task, a.items); \
       item < item##_end; item++)

/* An output may be an input, but then each lane reads only the element that it writes. */
#if SCALAR_ACCESS
#define INDEPENDENT
#elif defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif
#define FOR_LANES(count) INDEPENDENT for (index_t l = 0; l < (count); l++)

/* Arrays of lanes live in the thread's scratch memory, since the caller's stack may be small. */
#define LANE_ARRAY(T, name, count, slot) T *restrict name = (T *)(scratch + (i64)(slot)*SLOT_BYTES)

#define DECLARE_LIBM(T, F)                                                    \
  T fabs##F(T), sqrt##F(T), floor##F(T), ceil##F(T), trunc##F(T), rint##F(T); \
  T copysign##F(T, T), fmod##F(T, T), nextafter##F(T, T), fma##F(T, T, T);    \
  INLINE T maximum_##T(T a, T b) { return a != a ? a : a > b ? a : b; }       \
  INLINE T minimum_##T(T a, T b) { return a != a ? a : a < b ? a : b; }
DECLARE_LIBM(f32, f)
DECLARE_LIBM(f64, )

/* Variables hold a half as the f32 of the same value. */
typedef f32 f16;
typedef f32 bf16;
#define pack_f16 encode_f16
#define pack_bf16 encode_bf16
#define unpack_f16 decode_f16
#define unpack_bf16 decode_bf16
#define widen_f16
#define widen_bf16
#define narrow_f16 round_f16
#define narrow_bf16 round_bf16
#define narrow_result_f16 round_f16
#define narrow_result_bf16 round_clean_bf16
#define DEFINE_HALF_LANES(T)

/* ---- Math. Scalar libm rounds differently from libmvec, so every element goes through a whole
 * vector of one width: tails are padded, and a lone value is spread over all the lanes. ---- */

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define MVEC_f32(kinds, function) _ZGVeN16##kinds##_##function
#define MVEC_f64(kinds, function) _ZGVeN8##kinds##_##function
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define MVEC_f32(kinds, function) _ZGVdN8##kinds##_##function
#define MVEC_f64(kinds, function) _ZGVdN4##kinds##_##function
#else
#define VECTOR_BYTES 16
#define MVEC_f32(kinds, function) _ZGVbN4##kinds##_##function
#define MVEC_f64(kinds, function) _ZGVbN2##kinds##_##function
#endif
typedef f32 vector_f32 __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef f64 vector_f64 __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

#define FOR_HALF(function) function

#if LIBMVEC
#define PER_VECTOR(T) (VECTOR_BYTES / (int)sizeof(T))
#define SPREAD(T, x) ((x) - (vector_##T){0}) /* subtracting keeps -0 */
#define VECTOR_AT(T, array) (*(vector_##T *)((array) + l))
#define PAD(T, array, count)                      \
  for (index_t l = count; l % PER_VECTOR(T); l++) \
  array[l] = array[0]

#define DEFINE_MATH1(name, T, function)                                             \
  vector_##T MVEC_##T(v, function)(vector_##T);                                     \
  INLINE T name(T x) { return MVEC_##T(v, function)(SPREAD(T, x))[0]; }             \
  static __attribute__((noinline)) void name##_lanes(T *out, T *x, index_t count) { \
    PAD(T, x, count);                                                               \
    for (index_t l = 0; l < count; l += PER_VECTOR(T))                              \
      VECTOR_AT(T, out) = MVEC_##T(v, function)(VECTOR_AT(T, x));                   \
  }
#define DEFINE_MATH2(name, T, function)                                                     \
  vector_##T MVEC_##T(vv, function)(vector_##T, vector_##T);                                \
  INLINE T name(T x, T y) { return MVEC_##T(vv, function)(SPREAD(T, x), SPREAD(T, y))[0]; } \
  static __attribute__((noinline)) void name##_lanes(T *out, T *x, T *y, index_t count) {   \
    PAD(T, x, count);                                                                       \
    PAD(T, y, count);                                                                       \
    for (index_t l = 0; l < count; l += PER_VECTOR(T))                                      \
      VECTOR_AT(T, out) = MVEC_##T(vv, function)(VECTOR_AT(T, x), VECTOR_AT(T, y));         \
  }
#else
#define DEFINE_MATH1(name, T, function)                   \
  T function(T);                                          \
  INLINE T name(T x) { return function(x); }              \
  INLINE void name##_lanes(T *out, T *x, index_t count) { \
    FOR_LANES (count)                                     \
      out[l] = function(x[l]);                            \
  }
#define DEFINE_MATH2(name, T, function)                         \
  T function(T, T);                                             \
  INLINE T name(T x, T y) { return function(x, y); }            \
  INLINE void name##_lanes(T *out, T *x, T *y, index_t count) { \
    FOR_LANES (count)                                           \
      out[l] = function(x[l], y[l]);                            \
  }
#endif

/* ---- Streaming stores. An ordinary store first reads its cache line, which wastes a third of the
 * bandwidth on a large result. So lanes are written to a buffer that is aligned as their target is,
 * and whole lines go from there straight to memory. ---- */

enum { LINE_BYTES = 64 };

typedef struct stream {
  char *buffer;
  char *line;     /* the line of the target that the buffer starts with */
  int start, end; /* the bytes of the buffer that are still to be written */
} stream;

INLINE void stream_line(char *line, const char *bytes) {
  UNROLL for (int i = 0; i < LINE_BYTES; i += VECTOR_BYTES) {
#if defined(__AVX__)
    __asm__("vmovntps %1, %0" : "=m"(*(vector_f32 *)(line + i)) : "v"(*(vector_f32 *)(bytes + i)));
#elif defined(__x86_64__)
    __asm__("movntps %1, %0" : "=m"(*(vector_f32 *)(line + i)) : "x"(*(vector_f32 *)(bytes + i)));
#else
    *(vector_f32 *)(line + i) = *(vector_f32 *)(bytes + i);
#endif
  }
}

INLINE void stream_flush(stream *s) {
  if (s->end > s->start)
    __builtin_memcpy(s->line + s->start, s->buffer + s->start, s->end - s->start);
}

/* Where to write what belongs at `target`. */
INLINE void *stream_at(stream *s, void *target) {
  if ((u64)target != (u64)s->line + s->end) {
    stream_flush(s);
    s->start = s->end = (u64)target % LINE_BYTES;
    s->line = (char *)((u64)target - s->start);
  }
  return s->buffer + s->end;
}

INLINE void stream_advance(stream *s, int bytes) {
  s->end += bytes;
  int whole = s->end / LINE_BYTES * LINE_BYTES, done = 0;
  if (whole == 0)
    return;
  if (s->start) {
    __builtin_memcpy(s->line + s->start, s->buffer + s->start, LINE_BYTES - s->start);
    done = LINE_BYTES;
  }
  for (; done < whole; done += LINE_BYTES)
    stream_line(s->line + done, s->buffer + done);
  __builtin_memcpy(s->buffer, s->buffer + whole, LINE_BYTES);
  s->line += whole;
  s->start = 0;
  s->end -= whole;
}

INLINE void stream_close(stream *s) {
  stream_flush(s);
#if defined(__x86_64__)
  __asm__ volatile("sfence" ::: "memory");
#endif
}
