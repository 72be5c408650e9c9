// The STREAM kernels by hand, for the type REAL: 16 bytes a thread and no loop, which is the
// fastest form on recent cards. The arrays are aligned to 16 bytes.

typedef long long position;
constexpr int LANES = 16 / sizeof(REAL), THREADS = 256;
struct alignas(16) pack {
  REAL at[LANES];
};

// Laid out as in stream.c.
struct arguments {
  REAL *a, *b, *c;
  position n;
  double s, *sums;
};

// out = f(a, b, c). The compiler drops the loads that f does not use.
template <class Function> __device__ void map(REAL *out, arguments in, Function f) {
  position p = (position)blockIdx.x * THREADS + threadIdx.x;
  if (p < in.n / LANES) {
    pack a = ((pack *)in.a)[p], b = ((pack *)in.b)[p], c = ((pack *)in.c)[p], result;
    for (int lane = 0; lane < LANES; lane++)
      result.at[lane] = f(a.at[lane], b.at[lane], c.at[lane]);
    ((pack *)out)[p] = result;
  } else if (p == in.n / LANES) {
#pragma unroll 1
    for (position i = p * LANES; i < in.n; i++)
      out[i] = f(in.a[i], in.b[i], in.c[i]);
  }
}

#define KERNEL(name) extern "C" __global__ void name(arguments in)
#define ASSIGN(out, value) \
  map(in.out, in, [s = (REAL)in.s](REAL a, REAL b, REAL c) { return (REAL)(value); })

KERNEL(Init) {
  ASSIGN(a, 0.1);
  ASSIGN(b, 0.2);
  ASSIGN(c, 0);
}
KERNEL(Copy) { ASSIGN(c, a); }
KERNEL(Mul) { ASSIGN(b, (s * c)); }
KERNEL(Add) { ASSIGN(c, a + b); }
KERNEL(Triad) { ASSIGN(a, b + s * c); }
KERNEL(NStream) { ASSIGN(a, a + (b + s * c)); }

// Leaves a sum for each block, which the host adds up.
KERNEL(Dot) {
  __shared__ double partial[THREADS];
  const REAL *a = in.a, *b = in.b;
  position n = in.n, first = (position)blockIdx.x * THREADS + threadIdx.x;
  double sum = first < n % LANES ? a[n - 1 - first] * b[n - 1 - first] : 0;
#pragma unroll 2
  for (position p = first; p < n / LANES; p += gridDim.x * THREADS) {
    pack x = ((const pack *)a)[p], y = ((const pack *)b)[p];
    REAL products = 0;
    for (int lane = 0; lane < LANES; lane++)
      products += x.at[lane] * y.at[lane];
    sum += products;
  }
  partial[threadIdx.x] = sum;
  for (int half = THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half)
      partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0)
    in.sums[blockIdx.x] = partial[0];
}
