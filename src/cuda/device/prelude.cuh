/* What generated code needs on a GPU. Inline PTX has a plain form beside it for older cards.
 * No header is included: that would double the time NVRTC takes. */

#ifdef __CUDA_ARCH__
#define ARCHITECTURE __CUDA_ARCH__
#define ASSUME __builtin_assume
#else
#define ARCHITECTURE 0
#define ASSUME(fact) ((fact) ? (void)0 : __builtin_trap())
#endif

/* Tells the compiler that the high word of a random counter is 0. */
#define NONNEGATIVE(index) (unsigned_index)(index)

#define KERNEL INLINE void run_block(const arguments &a, const index_t block)
#define FOR_LANES(count) UNROLL for (int l = 0; l < (count); l++)
#define FOR_RUNS(count, width) UNROLL for (int l = 0; l < (count); l += (width))
#define LANE_ARRAY(T, name, count, slot) T name[count] = {}
#define PLACE(array, index, element) \
  if ((index) >= 0)                  \
  (array)[index] = element

/* The error word keeps the least distance. The alarm is in host memory, which is slow to reach, so
 * only the first thread writes it. */
INLINE void report_failure(u64 *word, int *alarm, u64 distance) {
  if (atomicMax(word, ~distance) == 0)
    *alarm = 1;
}

#if ARCHITECTURE
INLINE void *dynamic_shared() {
  extern __shared__ __align__(16) char bytes[];
  return bytes;
}
#endif

/* The block whose input this thread should bring into L2, or 0 for none. Blocks at either end are
 * left out, so that a share stays inside its array when it is aligned. */
INLINE u32 block_to_prefetch(u32 block, u32 blocks, int lead, int backwards) {
  u32 later = backwards ? block - lead : block + lead;
  return threadIdx.x == 0 && lead && later < blocks - 2 ? later : 0;
}

/* `share` is the bytes of the array that each block reads, times 256. */
INLINE void prefetch_share(const void *array, u32 block, u32 share) {
#if ARCHITECTURE >= 900
  u64 start = ((u64)array + (u64)block * share / 256) / 16 * 16;
  u32 bytes = (share / 256 + 15) / 16 * 16;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#endif
}

INLINE void prefetch_line(const void *element) {
#if ARCHITECTURE
  asm volatile("prefetch.global.L2 [%0];" ::"l"(element));
#endif
}

/* The same number, but the compiler cannot reuse what it has worked out from it. */
INLINE int concealed(int number) {
  asm volatile("" : "+r"(number));
  return number;
}

/* Adds an argument that is 0, or the assembler would hold floats in f64 from one use to the next.
 */
template <class T, int N> INLINE void conceal(T (&)[N], int) {}
template <int N> INLINE void conceal(f32 (&x)[N], int zero) {
  FOR_LANES (N)
    x[l] = f32_of_bits(bits_of_f32(x[l]) + zero);
}

/* ---- Arithmetic ---- */

#if FAST_MATH && ARCHITECTURE
#define expf __expf
#define logf __logf
#endif

#define multiply_add_f32 fmaf
#define multiply_add_f64 fma

/* The conversion unit takes 16 lanes a clock, and these two instructions 64 or more. */
INLINE f32 f32_of_short(int x) { return f32_of_bits(0x4b400000 + x) - 0x1.8p23f; }
INLINE f64 f64_of_short(int x) {
  return f64_of_bits(0x4330000000000000 | (u32)(x + 0x8000)) - (0x1p52 + 0x8000);
}

#if ARCHITECTURE /* The instruction saturates by itself, and makes 0 of a NaN, but only from f32. \
                  */
#define SATURATE_I32(T, F, x, low, high) \
  (sizeof(F) == 4 ? __float2int_rz(x) : __double2int_rz(x) & -(i32)((x) == (x)))
#else
#define SATURATE_I32 SATURATE
#endif
#define SATURATE_SHORT(T, F, x, low, high)                                                 \
  (T) LARGER(SMALLER(SATURATE_I32(i32, F, x, (-0x7fffffff - 1), 0x7fffffff), (i32)(high)), \
             (i32)(low))

/* CUDA's own can overflow where the result is the largest finite number. */
INLINE f64 hypot_in_range(f64 x, f64 y) {
  f64 larger = fmax(fabs(x), fabs(y));
  return fmin(fabs(x), fabs(y)) < larger * 0x1p-27 ? larger : hypot(x, y);
}
#define hypot hypot_in_range

#if ARCHITECTURE
#define rsqrt_f32 rsqrtf
#define rsqrt_f64 rsqrt
#else
#define rsqrt_f32(x) (1 / sqrtf(x))
#define rsqrt_f64(x) (1 / sqrt(x))
#endif

INLINE f32 estimate_exp2(f32 x) {
#if ARCHITECTURE
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
#else
  return exp2f(x);
#endif
}

/* Minimax fits of erf(x) / x - 1 below 0.75, and of log2(erfc(x)) above. Computing both takes half
 * the instructions of CUDA's erff, which selects each coefficient. */
INLINE f32 erf_by_two_fits(f32 x) {
  f32 square = x * x, size = fabsf(x);
  f32 near = fmaf(0.0041604745f, square, -0.026362348f);
  near = fmaf(near, square, 0.112738244f);
  near = fmaf(near, square, -0.37611943f);
  near = fmaf(near, square, 0.12837909f);
  f32 far = fmaf(-0.0020345207f, size, 0.02417374f);
  far = fmaf(far, size, -0.1363323f);
  far = fmaf(far, size, -0.9320026f);
  far = fmaf(far, size, -1.6207448f);
  far = fmaf(far, size, -0.0014766535f);
  near = fmaf(near, x, x);
  far = copysignf(1 - estimate_exp2(far), x);
  return size > 0.75f ? far : near;
}
#define erff erf_by_two_fits

/* The sine of |x| plus so many quarter turns, for |x| below SINE_RANGE: minimax fits of the sine
 * and the cosine, after the nearest multiple of pi / 2 is taken away in three parts. CUDA's own has
 * a branch for each element, converts to an integer and back, and selects each coefficient. */
#define SINE_RANGE 0x1p16f
INLINE f32 turned_sine(f32 x, int quarters) {
  const f32 shifted = fmaf(fabsf(x), 0.63661975f, 0x1.8p23f), whole = shifted - 0x1.8p23f;
  f32 r = fmaf(whole, -0x1.921fb6p0f, fabsf(x));
  r = fmaf(whole, 0x1.ee59dap-50f, fmaf(whole, 0x1.777a5cp-25f, r));
  const f32 square = r * r;
  f32 sine = fmaf(fmaf(-0.00019506509f, square, 0.0083321f), square, -0.16666654f);
  f32 cosine = fmaf(fmaf(2.441208e-05f, square, -0.001388713f), square, 0.04166664f);
  sine = fmaf(sine, r * square, r);
  cosine = fmaf(fmaf(cosine, square, -0.5f), square, 1);
  const u32 turns = bits_of_f32(shifted) + quarters;
  return f32_of_bits(bits_of_f32(turns & 1 ? cosine : sine) ^ (turns << 30 & 1U << 31));
}

INLINE f32 quick_sin(f32 x) {
  return f32_of_bits(bits_of_f32(turned_sine(x, 0)) ^ (bits_of_f32(x) & 1U << 31));
}
INLINE f32 quick_cos(f32 x) { return turned_sine(x, 1); }

/* The lanes share one branch. A NaN stays one on either path. */
#define DEFINE_SINE(name)                                                                          \
  static __device__ __noinline__ f32 far_##name(f32 x) {                                           \
    return fabsf(x) < SINE_RANGE ? quick_##name(x) : name##f(x);                                   \
  }                                                                                                \
  INLINE f32 own_##name(f32 x) { return fabsf(x) < SINE_RANGE ? quick_##name(x) : far_##name(x); } \
  template <int N> INLINE void name##_f32_lanes(f32(&out)[N], f32(&x)[N], int) {                   \
    f32 most = 0;                                                                                  \
    FOR_LANES (N)                                                                                  \
      most = fmaxf(most, fabsf(x[l]));                                                             \
    if (most < SINE_RANGE)                                                                         \
      FOR_LANES (N)                                                                                \
        out[l] = quick_##name(x[l]);                                                               \
    else                                                                                           \
      FOR_LANES (N)                                                                                \
        out[l] = far_##name(x[l]);                                                                 \
  }
DEFINE_SINE(sin)
DEFINE_SINE(cos)
#define sinf own_sin
#define cosf own_cos

#define DEFINE_EXP_F32 DEFINE_MATH1
#define DEFINE_MATH1(name, T, function, TREAT) \
  INLINE T name(T x) { return function(x); }
#define DEFINE_MATH2(name, T, function) \
  INLINE T name(T x, T y) { return function(x, y); }

#if ARCHITECTURE >= 800
#define DEFINE_EXTREME_F32(name, instruction, beats)                    \
  INLINE f32 name(f32 a, f32 b) {                                       \
    asm(instruction ".NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b)); \
    return a;                                                           \
  }
#else
#define DEFINE_EXTREME_F32(name, instruction, beats) \
  INLINE f32 name(f32 a, f32 b) { return a beats b || a != a ? a : b; }
#endif
DEFINE_EXTREME_F32(maximum_f32, "max", >)
DEFINE_EXTREME_F32(minimum_f32, "min", <)
INLINE f64 maximum_f64(f64 a, f64 b) { return a > b || a != a ? a : b; }
INLINE f64 minimum_f64(f64 a, f64 b) { return a < b || a != a ? a : b; }

#define running_maximum_f32 maximum_f32
#define running_minimum_f32 minimum_f32
#define running_maximum_f64 maximum_f64
#define running_minimum_f64 minimum_f64

/* The hardware's approximations are right to about 2^-11 or better, which is all a half holds. */
#if ARCHITECTURE >= 750
#define FOR_HALF(function) function##_for_half
#define expf_for_half __expf
#define logf_for_half __logf
INLINE f32 tanhf_for_half(f32 x) {
  asm("tanh.approx.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
}
#else
#define FOR_HALF(function) function
#endif

/* ---- Halves, which registers hold as their 16 bits ---- */

typedef u16 f16;
typedef u16 bf16;
#define pack_f16
#define pack_bf16
#define unpack_f16
#define unpack_bf16
#define widen_bf16 decode_bf16
#define narrow_result_f16 narrow_f16
#define narrow_result_bf16 narrow_bf16

INLINE f32 widen_f16(f16 half) {
#if ARCHITECTURE
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
  return x;
#else
  return decode_f16(half);
#endif
}

INLINE f16 narrow_f16(f32 x) {
#if ARCHITECTURE
  f16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
#else
  return encode_f16(round_f16(x));
#endif
}

INLINE bf16 narrow_bf16(f32 x) {
#if ARCHITECTURE >= 800
  bf16 half;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
#else
  return encode_bf16(round_bf16(x));
#endif
}

/* The explicit rounding mode keeps the assembler from contracting a product and a sum. */
#define PACKED_PAIR(name, instruction, T)                                                 \
  asm("{.reg .b32 x, y; mov.b32 x, {%2, %3}; mov.b32 y, {%4, %5}; " instruction ".rn." #T \
      "x2 x, x, y; mov.b32 {%0, %1}, x;}"                                                 \
      : "=h"(out[l]), "=h"(out[l + 1])                                                    \
      : "h"(a[l]), "h"(a[l + 1]), "h"(b[l]), "h"(b[l + 1]))
#define PLAIN_PAIR(name, instruction, T) \
  out[l] = name##_##T(a[l], b[l]), out[l + 1] = name##_##T(a[l + 1], b[l + 1])

#if ARCHITECTURE >= 530
#define PAIR_OF_f16 PACKED_PAIR
#else
#define PAIR_OF_f16 PLAIN_PAIR
#endif
#if ARCHITECTURE >= 900
#define PAIR_OF_bf16 PACKED_PAIR
#else
#define PAIR_OF_bf16 PLAIN_PAIR
#endif

#define DEFINE_IN_PAIRS(name, instruction, T)                                            \
  template <int N> INLINE void name##_##T##_lanes(T(&out)[N], T(&a)[N], T(&b)[N], int) { \
    FOR_RUNS (N - 1, 2) {                                                                \
      PAIR_OF_##T(name, instruction, T);                                                 \
    }                                                                                    \
    if (N % 2)                                                                           \
      out[N - 1] = name##_##T(a[N - 1], b[N - 1]);                                       \
  }
#define DEFINE_HALF_LANES(T)          \
  DEFINE_IN_PAIRS(add, "add", T)      \
  DEFINE_IN_PAIRS(subtract, "sub", T) \
  DEFINE_IN_PAIRS(multiply, "mul", T)

/* ---- Runs: successive elements that move in as few accesses as their alignment allows ---- */

template <int Bytes> struct __align__(Bytes) piece { u32 words[Bytes / 4]; };
template <> struct piece<2> { u16 half; };
template <> struct piece<1> { u8 byte; };

template <class T, int Width, int Alignment> union pieces {
  piece<Alignment> parts[Width * sizeof(T) / Alignment];
  T lanes[Width];
};

/* Makes all the words count as used, or the compiler would load each on its own. */
template <int Bytes> INLINE void keep_whole(piece<Bytes> &) {}
INLINE void keep_whole(piece<8> &p) { asm("" : "+r"(p.words[0]), "+r"(p.words[1])); }
INLINE void keep_whole(piece<16> &p) {
  asm("" : "+r"(p.words[0]), "+r"(p.words[1]), "+r"(p.words[2]), "+r"(p.words[3]));
}

/* Loads the whole aligned piece that holds the element, which its neighbours then share. */
template <int Width, class T> INLINE T from_piece(const T *aligned, int element) {
  pieces<T, Width, Width * sizeof(T)> run;
  run.parts[0] = *(const piece<Width * sizeof(T)> *)(aligned + (element & -Width));
  keep_whole(run.parts[0]);
  return run.lanes[element & (Width - 1)];
}

template <int Width, class T> INLINE void load_copies(const T *memory, T *lanes) {
  FOR_LANES (Width)
    lanes[l] = *memory;
}

template <int Width, class T> INLINE void load_part(const T *memory, T *lanes, int filled) {
  FOR_LANES (Width)
    if (l < filled)
      lanes[l] = memory[l];
}

template <int Width, int Alignment, class T> INLINE void load_run(const T *memory, T *lanes) {
  pieces<T, Width, Alignment> run;
  FOR_LANES (Width * sizeof(T) / Alignment)
    run.parts[l] = ((const piece<Alignment> *)memory)[l];
  FOR_LANES (Width)
    lanes[l] = run.lanes[l];
}

template <int Bytes> INLINE void store_piece(piece<Bytes> *memory, piece<Bytes> p) { *memory = p; }
#if ARCHITECTURE /* Left to itself, the compiler splits these behind some 64-bit indices. */
INLINE void store_piece(piece<8> *memory, piece<8> p) {
  asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(memory), "r"(p.words[0]), "r"(p.words[1])
               : "memory");
}
INLINE void store_piece(piece<16> *memory, piece<16> p) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(memory), "r"(p.words[0]),
               "r"(p.words[1]), "r"(p.words[2]), "r"(p.words[3])
               : "memory");
}
#endif

template <int Width, int Alignment, class T>
INLINE void store_run(T *memory, const T *lanes, int filled = Width) {
  if (filled < Width) {
    FOR_LANES (Width - 1)
      if (l < filled)
        memory[l] = lanes[l];
    return;
  }
  pieces<T, Width, Alignment> run;
  FOR_LANES (Width)
    run.lanes[l] = lanes[l];
  FOR_LANES (Width * sizeof(T) / Alignment)
    store_piece((piece<Alignment> *)memory + l, run.parts[l]);
}

/* Width successive points of a space. Every lane has coordinates inside it, so any may load. */
template <int Rank, int Width> struct run {
  index_t first, at[Width][Rank];
  bool alive; /* a dead run repeats a live one */
  int filled;
};

#if NARROW_COORDINATES
typedef u32 coordinate;
#else
typedef index_t coordinate;
#endif

/* Divides once. A ragged run may cross the end of a row, and then carries from lane to lane. The
 * position and the end count from `origin`, and so may be narrower than an index. */
template <bool Ragged, class Offset = index_t, int Rank, int Width>
INLINE void place_run(run<Rank, Width> &r, decltype(Offset()) position, decltype(Offset()) end,
                      const divisor *extents, index_t origin = 0) {
  r.alive = position < end;
  position = Ragged ? (r.alive ? position : 0) : SMALLER(position, end - Width);
  r.filled = Ragged ? SMALLER(end - position, Width) : Width;
  r.first = origin + position;
  locate(r.at[0], r.first, extents, Rank);
  FOR_LANES (Rank)
    r.at[0][l] = (coordinate)r.at[0][l];
  FOR_LANES (Width - 1) {
    bool carries = true;
    UNROLL for (int axis = Rank - 1; axis >= 0; axis--) {
      coordinate next = (coordinate)r.at[l][axis] + carries;
      carries = Ragged && next == (coordinate)extents[axis].value;
      r.at[l + 1][axis] = carries ? 0 : next;
    }
  }
}

template <int Rank, int Width> INLINE index_t position_of(const run<Rank, Width> &r, int lane) {
  return r.first + (lane < r.filled ? lane : 0);
}

template <int Rank, int Width, int Runs>
INLINE bool all_filled(const run<Rank, Width> (&runs)[Runs]) {
  bool all = true;
  FOR_LANES (Runs)
    all &= runs[l].filled == Width;
  return all;
}
