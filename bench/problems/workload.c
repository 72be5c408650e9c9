/* Each workload's expression in afc, beside the same formula in plain C for one element. */
#include "workload.h"

#include "harness/die.h"

#include <math.h>
#include <string.h>

static afc_array scaled(double factor, afc_array a) { return afc_multiply(afc_float(factor), a); }
static afc_array plus(afc_array a, double term) { return afc_add(a, afc_float(term)); }

static int64_t extent(const input *in, int axis) { return in->spec.shape.at[axis]; }

static void add(const afc_array *in, afc_array *out) { *out = afc_add(in[0], in[1]); }

/* Wrapping each index around the second operand covers both broadcasting and tiling. */
static void add_at(const input *in, const int64_t *at, double *out) {
  int rank = in[1].spec.shape.count, skipped = in[0].spec.shape.count - rank;
  int64_t wrapped[AFC_MAX_DIMS] = {0};
  for (int axis = 0; axis < rank; axis++)
    wrapped[axis] = at[skipped + axis] % extent(&in[1], axis);
  *out = input_at(&in[0], at) + input_at(&in[1], wrapped);
}

static void saxpy(const afc_array *in, afc_array *out) {
  *out = afc_add(scaled(3.1415, in[0]), in[1]);
}

static void saxpy_at(const input *in, const int64_t *at, double *out) {
  *out = 3.1415 * input_at(&in[0], at) + input_at(&in[1], at);
}

static void tile_2d(const afc_array *in, afc_array *out) {
  afc_dims whole = afc_shape(in[0]), tile = afc_shape(in[1]);
  afc_dims repetitions = AFC_DIMS(whole.at[0] / tile.at[0], whole.at[1] / tile.at[1]);
  *out = afc_add(in[0], afc_tile(in[1], repetitions));
}

static void transpose_add(const afc_array *in, afc_array *out) {
  *out = afc_add(in[0], afc_matrix_transpose(in[1]));
}

static void transpose_add_at(const input *in, const int64_t *at, double *out) {
  *out = input_at(&in[0], at) + INPUT_AT(in[1], at[1], at[0]);
}

static void image_norm(const afc_array *in, afc_array *out) {
  afc_array centred = afc_subtract(afc_astype(in[0], afc_dtype_of(in[1])), in[1]);
  *out = afc_permute_dims(afc_multiply(centred, in[2]), AFC_DIMS(0, 3, 1, 2));
}

static void image_norm_at(const input *in, const int64_t *at, double *out) {
  double pixel = INPUT_AT(in[0], at[0], at[2], at[3], at[1]);
  *out = (pixel - INPUT_AT(in[1], at[1])) * INPUT_AT(in[2], at[1]);
}

static void stencil(const afc_array *in, afc_array *out) {
  afc_array up = afc_slice(in[0], AFC_RANGES({0, -2, 1}, {1, -1, 1}));
  afc_array down = afc_slice(in[0], AFC_RANGES({2, AFC_OMIT, 1}, {1, -1, 1}));
  afc_array left = afc_slice(in[0], AFC_RANGES({1, -1, 1}, {0, -2, 1}));
  afc_array right = afc_slice(in[0], AFC_RANGES({1, -1, 1}, {2, AFC_OMIT, 1}));
  *out = scaled(0.25, afc_add(afc_add(afc_add(up, down), left), right));
}

static void stencil_at(const input *in, const int64_t *at, double *out) {
  int64_t i = at[0] + 1, j = at[1] + 1;
  *out = (INPUT_AT(*in, i - 1, j) + INPUT_AT(*in, i + 1, j) + INPUT_AT(*in, i, j - 1) +
          INPUT_AT(*in, i, j + 1)) /
         4;
}

static void bias_gelu(const afc_array *in, afc_array *out) {
  afc_array h = afc_add(in[0], in[1]);
  afc_array cubic = afc_multiply(afc_multiply(scaled(0.044715, h), h), h);
  *out = afc_multiply(scaled(0.5, h), plus(afc_tanh(scaled(0.7978845608, afc_add(h, cubic))), 1));
}

static void bias_gelu_at(const input *in, const int64_t *at, double *out) {
  double h = input_at(&in[0], at) + INPUT_AT(in[1], at[1]);
  *out = 0.5 * h * (1 + tanh(0.7978845608 * (h + 0.044715 * h * h * h)));
}

static const double rate = 0.02, volatility = 0.3;

static afc_array normal_cdf(afc_array x) {
  return scaled(0.5, plus(afc_erf(scaled(M_SQRT1_2, x)), 1));
}

static void black_scholes(const afc_array *in, afc_array *out) {
  afc_array spot = in[0], strike = in[1], years = in[2];
  afc_array spread = scaled(volatility, afc_sqrt(years));
  afc_array drift = scaled(rate + volatility * volatility / 2, years);
  afc_array d1 = afc_divide(afc_add(afc_log(afc_divide(spot, strike)), drift), spread);
  afc_array discounted = afc_multiply(strike, afc_exp(scaled(-rate, years)));
  out[0] = afc_subtract(afc_multiply(spot, normal_cdf(d1)),
                        afc_multiply(discounted, normal_cdf(afc_subtract(d1, spread))));
  out[1] = afc_add(afc_subtract(out[0], spot), discounted); /* put-call parity */
}

static void black_scholes_at(const input *in, const int64_t *at, double *out) {
  double spot = input_at(&in[0], at), strike = input_at(&in[1], at), years = input_at(&in[2], at);
  double spread = volatility * sqrt(years), discounted = strike * exp(-rate * years);
  double d1 = log(spot / discounted) / spread + spread / 2, d2 = d1 - spread;
  out[0] = (spot * erfc(-d1 / M_SQRT2) - discounted * erfc(-d2 / M_SQRT2)) / 2;
  out[1] = (discounted * erfc(d2 / M_SQRT2) - spot * erfc(d1 / M_SQRT2)) / 2;
}

static void adam(const afc_array *in, afc_array *out) {
  afc_array p = in[0], g = in[1];
  afc_array m = out[1] = afc_add(scaled(0.9, in[2]), scaled(0.1, g));
  afc_array v = out[2] = afc_add(scaled(0.999, in[3]), afc_multiply(scaled(0.001, g), g));
  out[0] = afc_subtract(p, afc_divide(scaled(0.001, m), plus(afc_sqrt(v), 1e-8)));
}

static void adam_at(const input *in, const int64_t *at, double *out) {
  double g = input_at(&in[1], at);
  double m = out[1] = 0.9 * input_at(&in[2], at) + 0.1 * g;
  double v = out[2] = 0.999 * input_at(&in[3], at) + 0.001 * g * g;
  out[0] = input_at(&in[0], at) - 0.001 * m / (sqrt(v) + 1e-8);
}

static void dot(const afc_array *in, afc_array *out) {
  *out = afc_sum(afc_multiply(in[0], in[1]), AFC_ALL_AXES, false);
}

/* Both vectors repeat with one period, so each product is counted as often as it comes up. */
static void dot_at(const input *in, const int64_t *at, double *out) {
  (void)at;
  long double sum = 0;
  for (int64_t i = 0; i < extent(in, 0) && i < INPUT_PERIOD; i++) {
    int64_t times = (extent(in, 0) - 1 - i) / INPUT_PERIOD + 1;
    sum += times * INPUT_AT(in[0], i) * INPUT_AT(in[1], i);
  }
  *out = sum;
}

static void column_sum(const afc_array *in, afc_array *out) {
  *out = afc_sum(afc_multiply(in[0], in[1]), AFC_DIMS(0), false);
}

static void column_sum_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int64_t i = 0; i < extent(in, 0); i++)
    *out += INPUT_AT(in[0], i, at[0]) * INPUT_AT(in[1], i, at[0]);
}

static void softmax(const afc_array *in, afc_array *out) {
  afc_array e = afc_exp(afc_subtract(in[0], afc_max(in[0], AFC_DIMS(-1), true)));
  *out = afc_divide(e, afc_sum(e, AFC_DIMS(-1), true));
}

static void softmax_at(const input *in, const int64_t *at, double *out) {
  double sum = 0;
  for (int64_t j = 0; j < extent(in, 1); j++)
    sum += exp(INPUT_AT(*in, at[0], j));
  *out = exp(input_at(in, at)) / sum;
}

static void layernorm(const afc_array *in, afc_array *out) {
  afc_array d = afc_subtract(in[0], afc_mean(in[0], AFC_DIMS(-1), true));
  afc_array deviation = afc_sqrt(plus(afc_mean(afc_multiply(d, d), AFC_DIMS(-1), true), 1e-5));
  *out = afc_add(afc_multiply(afc_divide(d, deviation), in[1]), in[2]);
}

static void layernorm_at(const input *in, const int64_t *at, double *out) {
  double mean = 0, mean_square = 0;
  for (int64_t j = 0; j < extent(in, 1); j++) {
    double x = INPUT_AT(*in, at[0], j);
    mean += x / extent(in, 1);
    mean_square += x * x / extent(in, 1);
  }
  double normalized = (input_at(in, at) - mean) / sqrt(mean_square - mean * mean + 1e-5);
  *out = normalized * INPUT_AT(in[1], at[1]) + INPUT_AT(in[2], at[1]);
}

static void distances(const afc_array *in, afc_array *out) {
  afc_array d = afc_subtract(afc_expand_dims(in[0], 1), afc_expand_dims(in[1], 0));
  *out = afc_sqrt(afc_sum(afc_multiply(d, d), AFC_DIMS(-1), false));
}

static void distances_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int64_t k = 0; k < 3; k++)
    *out = hypot(*out, INPUT_AT(in[0], at[0], k) - INPUT_AT(in[1], at[1], k));
}

static void max_plus(const afc_array *in, afc_array *out) {
  *out = afc_max(afc_add(afc_expand_dims(in[0], 2), afc_expand_dims(in[1], 0)), AFC_DIMS(1), false);
}

static void max_plus_at(const input *in, const int64_t *at, double *out) {
  *out = -INFINITY;
  for (int64_t k = 0; k < extent(in, 1); k++)
    *out = fmax(*out, INPUT_AT(in[0], at[0], k) + INPUT_AT(in[1], k, at[1]));
}

static void small_chain(const afc_array *in, afc_array *out) {
  afc_array x = in[0], y = in[1];
  *out = afc_subtract(afc_multiply(afc_tanh(afc_add(scaled(2, x), y)), x), y);
}

static void small_chain_at(const input *in, const int64_t *at, double *out) {
  double x = input_at(&in[0], at), y = input_at(&in[1], at);
  *out = tanh(2 * x + y) * x - y;
}

#define FORMULA(name) name, name##_at
#define RANGED(shape, from, to) \
  { shape, from, to, false }
#define UNIT(shape) RANGED(shape, -1, 1)

/* Terms of long sums are positive, so that a relative tolerance is tight, and small enough for the
 * sums to fit in f16. */
// clang-format off
const workload workloads[WORKLOAD_COUNT] = {
    {"add", FORMULA(add), AFC_F32, {64, 2048, 2048},
     {UNIT("a,b,c"), UNIT("a,b,c")}, "a,b,c", .scale = 1},
    {"bcast_add", FORMULA(add), AFC_F32, {64, 2048, 2048},
     {UNIT("a,b,c"), UNIT("c")}, "a,b,c", .scale = 1},
    {"saxpy", FORMULA(saxpy), AFC_F32, {1 << 27},
     {UNIT("a"), UNIT("a")}, "a", .scale = 2},
    {"bcast_xyz", FORMULA(add), AFC_F32, {1 << 26},
     {UNIT("a,3"), UNIT("3")}, "a,3", .scale = 1},
    {"bcast_odd", FORMULA(add), AFC_F32, {257, 1021, 1023},
     {UNIT("a,b,c"), UNIT("b,1")}, "a,b,c", .scale = 1},
    {"tile_2d", tile_2d, add_at, AFC_F32, {128, 128, 125, 125},
     {UNIT("a*c,b*d"), UNIT("c,d")}, "a*c,b*d", .scale = 1},
    {"huge_bcast", FORMULA(add), AFC_BF16, {1100, 2048, 2048},
     {UNIT("a,b,c"), UNIT("c")}, "a,b,c", .scale = 1, .gpu_only = true},
    {"transpose_add", FORMULA(transpose_add), AFC_F32, {16384, 16384},
     {UNIT("a,b"), UNIT("b,a")}, "a,b", .scale = 1, .cpu_extents = {4096, 8192}},
    {"image_norm", FORMULA(image_norm), AFC_F32, {256, 512, 512},
     {{"a,b,c,3", 0, 256, true}, RANGED("3", 100, 130), RANGED("3", 0.01, 0.02)}, "a,3,b,c",
     .scale = 1},
    {"stencil", FORMULA(stencil), AFC_F32, {16384, 16384},
     {UNIT("a,b")}, "a-2,b-2", .scale = 1, .cpu_extents = {4096, 8192}},
    {"bias_gelu", FORMULA(bias_gelu), AFC_BF16, {32768, 8192},
     {RANGED("a,b", -2, 2), UNIT("b")}, "a,b", .scale = 1},
    {"black_scholes", FORMULA(black_scholes), AFC_F32, {1 << 26},
     {RANGED("a", 10, 50), RANGED("a", 10, 50), RANGED("a", 0.25, 10)}, "a",
     .extra_outputs = 1, .scale = 50},
    {"adam", FORMULA(adam), AFC_F32, {1 << 26},
     {UNIT("a"), UNIT("a"), UNIT("a"), RANGED("a", 0.01, 1)}, "a",
     .extra_outputs = 2, .scale = 0.1},
    {"dot", FORMULA(dot), AFC_F32, {1 << 28},
     {RANGED("a", 0, 1.0 / 64), RANGED("a", 0, 1.0 / 64)}, "", .reduces = true},
    {"column_sum", FORMULA(column_sum), AFC_F32, {16384, 16384},
     {RANGED("a,b", 0, 1), RANGED("a,b", 0, 1)}, "b", .reduces = true, .cpu_extents = {4096, 8192}},
    {"softmax", FORMULA(softmax), AFC_F32, {65536, 4096},
     {RANGED("a,b", -2, 2)}, "a,b", .scale = 1e-4, .reduces = true},
    {"layernorm", FORMULA(layernorm), AFC_F32, {65536, 4096},
     {RANGED("a,b", -1, 3), UNIT("b"), UNIT("b")}, "a,b", .scale = 2, .reduces = true},
    {"distances", FORMULA(distances), AFC_F32, {16384, 16384},
     {UNIT("a,3"), UNIT("b,3")}, "a,b", .scale = 1, .reduces = true, .cpu_extents = {4096, 8192}},
    {"max_plus", FORMULA(max_plus), AFC_F32, {4096, 4096, 4096},
     {UNIT("a,b"), UNIT("b,c")}, "a,c", .bound = BOUND_ARITHMETIC, .reduces = true,
     .cpu_extents = {1024, 1024, 1024}},
    {"small_chain", FORMULA(small_chain), AFC_F32, {1024},
     {UNIT("a"), UNIT("a")}, "a", .scale = 1, .bound = BOUND_OVERHEAD, .cpu_extents = {1024}},
};

const workload bcast_4d =
    {"bcast_4d", FORMULA(add), AFC_F32, {64, 60, 250, 280},
     {UNIT("a,b,c,d"), UNIT("a,1,c,1")}, "a,b,c,d", .scale = 1};
// clang-format on

const workload *find_workload(const char *name) {
  for (int i = 0; i < WORKLOAD_COUNT; i++)
    if (strcmp(workloads[i].name, name) == 0)
      return &workloads[i];
  die("no workload is named %s", name);
}
