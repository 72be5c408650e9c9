// The loops of loop_kernels.c, written by hand. This is CUDA, in which a thread has one lane, and
// also C, in which a call has a group of lanes.

struct arrays {
  const float *x, *y;
  float *out, *spare;
  int n, steps, seed;
};

#define PARAMETERS                                                                   \
  const float *__restrict__ x, const float *__restrict__ y, float *__restrict__ out, \
      float *__restrict__ spare, int n, int steps, int seed, int first, int count
#ifdef __cplusplus
enum { GROUP = 1 };
#define FUNCTION static __device__ __forceinline__
#define HIGH_PRODUCT __umulhi
#define UNROLL _Pragma("unroll 8")
#define LOOP(name)                                                            \
  FUNCTION void name##_lanes(PARAMETERS);                                     \
  extern "C" __global__ void name(arrays a) {                                 \
    int first = blockIdx.x * blockDim.x + threadIdx.x;                        \
    if (first < a.n)                                                          \
      name##_lanes(a.x, a.y, a.out, a.spare, a.n, a.steps, a.seed, first, 1); \
  }                                                                           \
  FUNCTION void name##_lanes(PARAMETERS)
#else
enum { GROUP = 16 };
#define FUNCTION static inline
#define HIGH_PRODUCT(a, b) (unsigned)((unsigned long long)(a) * (b) >> 32)
#define UNROLL
#define LOOP(name) static void name(PARAMETERS)
#endif
#define EACH_LANE for (int l = 0, i = first; l < count; l++, i++)

// The element of afc_random_normal at this position.
FUNCTION float normal(unsigned seed, unsigned position) {
  unsigned a = position, b = 0, c = 0, d = 0;
  for (unsigned round = 0; round < 10; round++) {
    unsigned even = a, odd = c;
    a = HIGH_PRODUCT(odd, 0xcd9e8d57) ^ b ^ (seed + round * 0x9e3779b9), b = odd * 0xcd9e8d57;
    c = HIGH_PRODUCT(even, 0xd2511f53) ^ d ^ (round * 0xbb67ae85), d = even * 0xd2511f53;
  }
  float u = (float)(a >> 8) * 0x1p-24f, v = (float)(c >> 8) * 0x1p-24f;
  return sqrtf(-2 * logf(1 - u)) * cosf(6.283185307f * v);
}

LOOP(heston) {
  EACH_LANE {
    float s = x[i], v = 0.04f;
    for (int t = 0; t < steps; t++) {
      float z = normal(seed, t * n + i), w = normal(seed + 1, t * n + i), root = sqrtf(v * 0.01f);
      s *= expf((0.03f - 0.5f * v) * 0.01f + root * z);
      v = fmaxf(v + 0.02f * (0.04f - v) + 0.3f * root * (0.714f * w - 0.7f * z), 0);
    }
    out[i] = s;
  }
}

// The diagonals are x, 4 + y and y, and the right side is x. The sweep back is in place.
FUNCTION void solve(PARAMETERS, int across, int along) {
  float c[GROUP] = {0}, d[GROUP] = {0};
  UNROLL for (int t = 0; t < steps; t++) EACH_LANE {
    float below = x[i * across + t * along], above = y[i * across + t * along];
    float pivot = 4 + above - below * c[l];
    spare[t * n + i] = c[l] = above / pivot;
    out[t * n + i] = d[l] = (below - below * d[l]) / pivot;
  }
  EACH_LANE d[l] = 0;
  UNROLL for (int t = steps - 1; t >= 0; t--) EACH_LANE out[t * n + i] = d[l] =
      out[t * n + i] - spare[t * n + i] * d[l];
}

LOOP(thomas) { solve(x, y, out, spare, n, steps, seed, first, count, 1, n); }
LOOP(thomas_along_rows) { solve(x, y, out, spare, n, steps, seed, first, count, steps, 1); }

// Lorenz's system up to the time 1, by Heun's method, with Euler's for the error.
LOOP(lorenz) {
  EACH_LANE {
    float u[3] = {x[i], y[i], 20}, time = 0, h = 0.01f, k[2][3], next[3];
    for (int t = 0; t < steps && time < 1; t++) {
      float error = 1e-12f;
      h = fminf(h, 1 - time);
      for (int stage = 0; stage < 2; stage++) {
        for (int j = 0; j < 3; j++)
          next[j] = stage ? u[j] + h * k[0][j] : u[j];
        k[stage][0] = 10 * (next[1] - next[0]);
        k[stage][1] = next[0] * (28 - next[2]) - next[1];
        k[stage][2] = next[0] * next[1] - 2.5f * next[2];
      }
      for (int j = 0; j < 3; j++)
        error += (k[1][j] - k[0][j]) * (k[1][j] - k[0][j]);
      error = h * sqrtf(error) * 500;
      for (int j = 0; j < 3 && error <= 1; j++)
        u[j] += h * 0.5f * (k[0][j] + k[1][j]);
      time += error <= 1 ? h : 0;
      h *= fminf(0.9f / sqrtf(error), 2);
    }
    out[i] = u[0];
  }
}

LOOP(costas) {
  float phase[GROUP] = {0}, rate[GROUP] = {0};
  UNROLL for (int t = 0; t < steps; t++) EACH_LANE {
    float c = cosf(phase[l]), s = sinf(phase[l]);
    float re = x[t * n + i] * c + y[t * n + i] * s, im = y[t * n + i] * c - x[t * n + i] * s;
    rate[l] += 0.0001f * (re * im);
    phase[l] += rate[l] + 0.05f * (re * im);
    out[t * n + i] = re;
  }
}

LOOP(biquad) {
  float u[GROUP] = {0}, v[GROUP] = {0};
  UNROLL for (int t = 0; t < steps; t++) EACH_LANE {
    float in = x[t * n + i], result = out[t * n + i] = 0.2f * in + u[l];
    u[l] = 0.4f * in + 0.6f * result + v[l];
    v[l] = 0.2f * in - 0.3f * result;
  }
}

LOOP(mandelbrot) {
  EACH_LANE {
    float re = 0, im = 0, taken = 0, c = 3 * (x[i] - 0.7f), d = y[i];
    for (int t = 0; t < steps && re * re + im * im <= 4; t++, taken++) {
      float next = re * re - im * im + c;
      im = 2 * re * im + d;
      re = next;
    }
    out[i] = taken;
  }
}
