/* Formulas of elementwise arithmetic, broadcasts and plain reductions. */
#include <math.h>

#include "problems/formulas.h"

void add_record(const afc_array *in, afc_array *out) { *out = afc_add(in[0], in[1]); }

/* Wrapping each index around the second operand covers both broadcasting and tiling. */
void add_at(const input *in, const int64_t *at, double *out) {
  int rank = in[1].spec.shape.count, skipped = in[0].spec.shape.count - rank;
  int64_t wrapped[AFC_MAX_DIMS] = {0};
  for (int axis = 0; axis < rank; axis++)
    wrapped[axis] = at[skipped + axis] % extent(&in[1], axis);
  *out = input_at(&in[0], at) + input_at(&in[1], wrapped);
}

void saxpy_record(const afc_array *in, afc_array *out) {
  *out = afc_add(scaled(3.1415, in[0]), in[1]);
}

void saxpy_at(const input *in, const int64_t *at, double *out) {
  *out = 3.1415 * input_at(&in[0], at) + input_at(&in[1], at);
}

void tile_2d_record(const afc_array *in, afc_array *out) {
  afc_dims whole = afc_shape(in[0]), tile = afc_shape(in[1]);
  afc_dims repetitions = AFC_DIMS(whole.at[0] / tile.at[0], whole.at[1] / tile.at[1]);
  *out = afc_add(in[0], afc_tile(in[1], repetitions));
}

void transpose_add_record(const afc_array *in, afc_array *out) {
  *out = afc_add(in[0], afc_matrix_transpose(in[1]));
}

void transpose_add_at(const input *in, const int64_t *at, double *out) {
  *out = input_at(&in[0], at) + INPUT_AT(in[1], at[1], at[0]);
}

void image_norm_record(const afc_array *in, afc_array *out) {
  afc_array centred = afc_subtract(afc_astype(in[0], afc_dtype_of(in[1])), in[1]);
  *out = afc_permute_dims(afc_multiply(centred, in[2]), AFC_DIMS(0, 3, 1, 2));
}

void image_norm_at(const input *in, const int64_t *at, double *out) {
  double pixel = INPUT_AT(in[0], at[0], at[2], at[3], at[1]);
  *out = (pixel - INPUT_AT(in[1], at[1])) * INPUT_AT(in[2], at[1]);
}

void stencil_record(const afc_array *in, afc_array *out) {
  afc_array up = afc_slice(in[0], AFC_RANGES({0, -2, 1}, {1, -1, 1}));
  afc_array down = afc_slice(in[0], AFC_RANGES({2, AFC_OMIT, 1}, {1, -1, 1}));
  afc_array left = afc_slice(in[0], AFC_RANGES({1, -1, 1}, {0, -2, 1}));
  afc_array right = afc_slice(in[0], AFC_RANGES({1, -1, 1}, {2, AFC_OMIT, 1}));
  *out = scaled(0.25, afc_add(afc_add(afc_add(up, down), left), right));
}

void stencil_at(const input *in, const int64_t *at, double *out) {
  int64_t i = at[0] + 1, j = at[1] + 1;
  *out = (INPUT_AT(*in, i - 1, j) + INPUT_AT(*in, i + 1, j) + INPUT_AT(*in, i, j - 1) +
          INPUT_AT(*in, i, j + 1)) /
         4;
}

void bias_gelu_record(const afc_array *in, afc_array *out) {
  afc_array h = afc_add(in[0], in[1]);
  afc_array cubic = afc_multiply(afc_multiply(scaled(0.044715, h), h), h);
  *out = afc_multiply(scaled(0.5, h), plus(afc_tanh(scaled(0.7978845608, afc_add(h, cubic))), 1));
}

void bias_gelu_at(const input *in, const int64_t *at, double *out) {
  double h = input_at(&in[0], at) + INPUT_AT(in[1], at[1]);
  *out = 0.5 * h * (1 + tanh(0.7978845608 * (h + 0.044715 * h * h * h)));
}

static const double rate = 0.02, volatility = 0.3;

static afc_array normal_cdf(afc_array x) {
  return scaled(0.5, plus(afc_erf(scaled(M_SQRT1_2, x)), 1));
}

void black_scholes_record(const afc_array *in, afc_array *out) {
  afc_array spot = in[0], strike = in[1], years = in[2];
  afc_array spread = scaled(volatility, afc_sqrt(years));
  afc_array drift = scaled(rate + volatility * volatility / 2, years);
  afc_array d1 = afc_divide(afc_add(afc_log(afc_divide(spot, strike)), drift), spread);
  afc_array discounted = afc_multiply(strike, afc_exp(scaled(-rate, years)));
  out[0] = afc_subtract(afc_multiply(spot, normal_cdf(d1)),
                        afc_multiply(discounted, normal_cdf(afc_subtract(d1, spread))));
  out[1] = afc_add(afc_subtract(out[0], spot), discounted); /* put-call parity */
}

void black_scholes_at(const input *in, const int64_t *at, double *out) {
  double spot = input_at(&in[0], at), strike = input_at(&in[1], at), years = input_at(&in[2], at);
  double spread = volatility * sqrt(years), discounted = strike * exp(-rate * years);
  double d1 = log(spot / discounted) / spread + spread / 2, d2 = d1 - spread;
  out[0] = (spot * erfc(-d1 / M_SQRT2) - discounted * erfc(-d2 / M_SQRT2)) / 2;
  out[1] = (discounted * erfc(d2 / M_SQRT2) - spot * erfc(d1 / M_SQRT2)) / 2;
}

void adam_record(const afc_array *in, afc_array *out) {
  afc_array p = in[0], g = in[1];
  afc_array m = out[1] = afc_add(scaled(0.9, in[2]), scaled(0.1, g));
  afc_array v = out[2] = afc_add(scaled(0.999, in[3]), afc_multiply(scaled(0.001, g), g));
  out[0] = afc_subtract(p, afc_divide(scaled(0.001, m), plus(afc_sqrt(v), 1e-8)));
}

void adam_at(const input *in, const int64_t *at, double *out) {
  double g = input_at(&in[1], at);
  double m = out[1] = 0.9 * input_at(&in[2], at) + 0.1 * g;
  double v = out[2] = 0.999 * input_at(&in[3], at) + 0.001 * g * g;
  out[0] = input_at(&in[0], at) - 0.001 * m / (sqrt(v) + 1e-8);
}

void dot_record(const afc_array *in, afc_array *out) {
  *out = afc_sum(afc_multiply(in[0], in[1]), AFC_ALL_AXES, false);
}

/* Both vectors repeat with one period, so each product is counted as often as it comes up. */
void dot_at(const input *in, const int64_t *at, double *out) {
  (void)at;
  long double sum = 0;
  for (int64_t i = 0; i < extent(in, 0) && i < INPUT_PERIOD; i++) {
    int64_t times = (extent(in, 0) - 1 - i) / INPUT_PERIOD + 1;
    sum += times * INPUT_AT(in[0], i) * INPUT_AT(in[1], i);
  }
  *out = sum;
}

void column_sum_record(const afc_array *in, afc_array *out) {
  *out = afc_sum(afc_multiply(in[0], in[1]), AFC_DIMS(0), false);
}

void column_sum_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int64_t i = 0; i < extent(in, 0); i++)
    *out += INPUT_AT(in[0], i, at[0]) * INPUT_AT(in[1], i, at[0]);
}

void softmax_record(const afc_array *in, afc_array *out) {
  afc_array e = afc_exp(afc_subtract(in[0], afc_max(in[0], AFC_DIMS(-1), true)));
  *out = afc_divide(e, afc_sum(e, AFC_DIMS(-1), true));
}

void softmax_at(const input *in, const int64_t *at, double *out) {
  double sum = 0;
  for (int64_t j = 0; j < extent(in, 1); j++)
    sum += exp(INPUT_AT(*in, at[0], j));
  *out = exp(input_at(in, at)) / sum;
}

void layernorm_record(const afc_array *in, afc_array *out) {
  afc_array d = afc_subtract(in[0], afc_mean(in[0], AFC_DIMS(-1), true));
  afc_array deviation = afc_sqrt(plus(afc_mean(afc_multiply(d, d), AFC_DIMS(-1), true), 1e-5));
  *out = afc_add(afc_multiply(afc_divide(d, deviation), in[1]), in[2]);
}

void layernorm_at(const input *in, const int64_t *at, double *out) {
  double mean = 0, mean_square = 0;
  for (int64_t j = 0; j < extent(in, 1); j++) {
    double x = INPUT_AT(*in, at[0], j);
    mean += x / extent(in, 1);
    mean_square += x * x / extent(in, 1);
  }
  double normalized = (input_at(in, at) - mean) / sqrt(mean_square - mean * mean + 1e-5);
  *out = normalized * INPUT_AT(in[1], at[1]) + INPUT_AT(in[2], at[1]);
}

void distances_record(const afc_array *in, afc_array *out) {
  afc_array d = afc_subtract(afc_expand_dims(in[0], 1), afc_expand_dims(in[1], 0));
  *out = afc_sqrt(afc_sum(afc_multiply(d, d), AFC_DIMS(-1), false));
}

void distances_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int64_t k = 0; k < 3; k++)
    *out = hypot(*out, INPUT_AT(in[0], at[0], k) - INPUT_AT(in[1], at[1], k));
}

void max_plus_record(const afc_array *in, afc_array *out) {
  *out = afc_max(afc_add(afc_expand_dims(in[0], 2), afc_expand_dims(in[1], 0)), AFC_DIMS(1), false);
}

void max_plus_at(const input *in, const int64_t *at, double *out) {
  *out = -INFINITY;
  for (int64_t k = 0; k < extent(in, 1); k++)
    *out = fmax(*out, INPUT_AT(in[0], at[0], k) + INPUT_AT(in[1], k, at[1]));
}

void small_chain_record(const afc_array *in, afc_array *out) {
  afc_array x = in[0], y = in[1];
  *out = afc_subtract(afc_multiply(afc_tanh(afc_add(scaled(2, x), y)), x), y);
}

void small_chain_at(const input *in, const int64_t *at, double *out) {
  double x = input_at(&in[0], at), y = input_at(&in[1], at);
  *out = tanh(2 * x + y) * x - y;
}
