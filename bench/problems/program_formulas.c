/* Formulas as programs have them: joins, borders, gathers, narrow inputs and nested reductions. */
#include <math.h>

#include "problems/formulas.h"

static afc_array square(afc_array a) { return afc_multiply(a, a); }

static int64_t clamped(int64_t i, int64_t length) {
  return i < 0 ? 0 : i < length ? i : length - 1;
}

static double clamped_at(const input *in, int64_t y, int64_t x) {
  return INPUT_AT(*in, clamped(y, extent(in, 0)), clamped(x, extent(in, 1)));
}

/* ---- Joins ---- */

static const int lattice_x[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
static const int lattice_y[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
static double lattice_weight(int i) { return i == 0 ? 4.0 / 9 : i < 5 ? 1.0 / 9 : 1.0 / 36; }

void lattice_record(const afc_array *in, afc_array *out) {
  afc_array f[9], density = afc_float(0), x = density, y = density;
  for (int i = 0; i < 9; i++) {
    f[i] = afc_roll(afc_roll(afc_index(in[0], i, 0), lattice_y[i], 0), lattice_x[i], 1);
    density = afc_add(density, f[i]);
    x = lattice_x[i] ? afc_add(x, scaled(lattice_x[i], f[i])) : x;
    y = lattice_y[i] ? afc_add(y, scaled(lattice_y[i], f[i])) : y;
  }
  x = afc_divide(x, density);
  y = afc_divide(y, density);
  afc_array rest = plus(scaled(-1.5, afc_add(square(x), square(y))), 1);
  for (int i = 0; i < 9; i++) {
    afc_array along = afc_add(scaled(3 * lattice_x[i], x), scaled(3 * lattice_y[i], y));
    afc_array shape = afc_add(afc_add(rest, along), scaled(0.5, square(along)));
    afc_array settled = afc_multiply(scaled(lattice_weight(i), density), shape);
    f[i] = afc_add(f[i], scaled(1.2, afc_subtract(settled, f[i])));
  }
  *out = afc_stack(9, f, 0);
}

void lattice_at(const input *in, const int64_t *at, double *out) {
  double f[9], density = 0, x = 0, y = 0;
  for (int i = 0; i < 9; i++) {
    f[i] = INPUT_AT(*in, i, (at[1] - lattice_y[i] + extent(in, 1)) % extent(in, 1),
                    (at[2] - lattice_x[i] + extent(in, 2)) % extent(in, 2));
    density += f[i];
    x += lattice_x[i] * f[i];
    y += lattice_y[i] * f[i];
  }
  int i = (int)at[0];
  double along = 3 * (lattice_x[i] * x + lattice_y[i] * y) / density;
  double shape = 1 - 1.5 * (x * x + y * y) / (density * density) + along + along * along / 2;
  *out = f[i] + 1.2 * (lattice_weight(i) * density * shape - f[i]);
}

void rope_record(const afc_array *in, afc_array *out) {
  int64_t half = afc_shape(in[1]).at[1];
  afc_array a = afc_slice(in[0], AFC_RANGES(AFC_WHOLE, AFC_WHOLE, AFC_WHOLE, {0, half, 1}));
  afc_array b = afc_slice(in[0], AFC_RANGES(AFC_WHOLE, AFC_WHOLE, AFC_WHOLE, {half, AFC_OMIT, 1}));
  *out = afc_concat(AFC_ARRAYS(afc_subtract(afc_multiply(a, in[1]), afc_multiply(b, in[2])),
                               afc_add(afc_multiply(b, in[1]), afc_multiply(a, in[2]))),
                    -1);
}

void rope_at(const input *in, const int64_t *at, double *out) {
  int64_t half = extent(&in[1], 1), i = at[3] % half;
  double a = INPUT_AT(*in, at[0], at[1], at[2], i),
         b = INPUT_AT(*in, at[0], at[1], at[2], half + i);
  double c = INPUT_AT(in[1], at[2], i), s = INPUT_AT(in[2], at[2], i);
  *out = at[3] < half ? a * c - b * s : b * c + a * s;
}

void join_record(const afc_array *in, afc_array *out) { *out = afc_concat(JOINED_PIECES, in, 0); }

void join_at(const input *in, const int64_t *at, double *out) {
  *out = INPUT_AT(in[at[0] / extent(in, 0)], at[0] % extent(in, 0));
}

/* ---- Stencils ---- */

void blur_record(const afc_array *in, afc_array *out) {
  afc_array across = afc_correlate(in[0], in[1], AFC_BORDER_CLAMP);
  *out = afc_correlate(across, afc_expand_dims(in[1], 1), AFC_BORDER_CLAMP);
}

void blur_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int i = 0; i < 9; i++)
    for (int j = 0; j < 9; j++)
      *out +=
          INPUT_AT(in[1], i) * INPUT_AT(in[1], j) * clamped_at(in, at[0] + i - 4, at[1] + j - 4);
}

void correlate_record(const afc_array *in, afc_array *out) {
  *out = afc_correlate(in[0], in[1], AFC_BORDER_ZERO);
}

void correlate_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int64_t y = at[0] - 3; y <= at[0] + 3; y++)
    for (int64_t x = at[1] - 3; x <= at[1] + 3; x++)
      if (y == clamped(y, extent(in, 0)) && x == clamped(x, extent(in, 1)))
        *out += INPUT_AT(in[1], y - at[0] + 3, x - at[1] + 3) * INPUT_AT(*in, y, x);
}

void stencil_3d_record(const afc_array *in, afc_array *out) {
  *out = scaled(-6, in[0]);
  for (int axis = 0; axis < 3; axis++)
    *out = afc_add(*out, afc_add(afc_roll(in[0], 1, axis), afc_roll(in[0], -1, axis)));
}

void stencil_3d_at(const input *in, const int64_t *at, double *out) {
  *out = -6 * input_at(in, at);
  for (int side = 0; side < 6; side++) {
    int64_t near[AFC_MAX_DIMS] = {at[0], at[1], at[2]}, length = extent(in, side / 2);
    near[side / 2] = (near[side / 2] + length + (side % 2 ? 1 : -1)) % length;
    *out += input_at(in, near);
  }
}

static void neighbours(afc_array image, afc_array near[9]) {
  afc_dims shape = afc_shape(image);
  afc_array padded = afc_pad_border(image, AFC_DIMS(1, 1), AFC_DIMS(1, 1), AFC_BORDER_CLAMP);
  for (int i = 0; i < 9; i++)
    near[i] = afc_slice(
        padded, AFC_RANGES({i / 3, i / 3 + shape.at[0], 1}, {i % 3, i % 3 + shape.at[1], 1}));
}

static int binomial_weight(int i) { return (i / 3 == 1 ? 2 : 1) * (i % 3 == 1 ? 2 : 1); }

void byte_filter_record(const afc_array *in, afc_array *out) {
  afc_array near[9], sum = afc_int(8);
  neighbours(afc_astype(in[0], AFC_I32), near);
  for (int i = 0; i < 9; i++)
    sum = afc_add(sum, afc_multiply(near[i], afc_int(binomial_weight(i))));
  *out = afc_astype(afc_bitwise_right_shift(sum, afc_int(4)), AFC_U8);
}

void byte_filter_at(const input *in, const int64_t *at, double *out) {
  double sum = 8;
  for (int i = 0; i < 9; i++)
    sum += binomial_weight(i) * clamped_at(in, at[0] + i / 3 - 1, at[1] + i % 3 - 1);
  *out = floor(sum / 16);
}

/* Sorts each three, then takes the middle of the highest low, the middle middle and the lowest
 * high.
 */
static afc_array middle(afc_array a, afc_array b, afc_array c) {
  return afc_maximum(afc_minimum(a, b), afc_minimum(afc_maximum(a, b), c));
}

void median_record(const afc_array *in, afc_array *out) {
  afc_array near[9], low[3], mid[3], high[3];
  neighbours(in[0], near);
  for (int i = 0; i < 3; i++) {
    low[i] = afc_minimum(afc_minimum(near[i], near[i + 3]), near[i + 6]);
    high[i] = afc_maximum(afc_maximum(near[i], near[i + 3]), near[i + 6]);
    mid[i] = middle(near[i], near[i + 3], near[i + 6]);
  }
  *out = middle(afc_maximum(afc_maximum(low[0], low[1]), low[2]), middle(mid[0], mid[1], mid[2]),
                afc_minimum(afc_minimum(high[0], high[1]), high[2]));
}

void median_at(const input *in, const int64_t *at, double *out) {
  *out = INFINITY;
  for (int i = 0; i < 9; i++) {
    double x = clamped_at(in, at[0] + i / 3 - 1, at[1] + i % 3 - 1);
    int not_above = 0;
    for (int j = 0; j < 9; j++)
      not_above += clamped_at(in, at[0] + j / 3 - 1, at[1] + j % 3 - 1) <= x;
    *out = not_above >= 5 ? fmin(*out, x) : *out;
  }
}

void conv3_record(const afc_array *in, afc_array *out) {
  int64_t side = afc_shape(in[0]).at[2] - 2;
  for (int i = 0; i < 9; i++) {
    int64_t y = i / 3, x = i % 3;
    afc_array part =
        afc_slice(in[0], AFC_RANGES(AFC_WHOLE, AFC_WHOLE, {y, y + side, 1}, {x, x + side, 1}));
    afc_array weights =
        afc_slice(in[1], AFC_RANGES(AFC_WHOLE, AFC_WHOLE, {y, y + 1, 1}, {x, x + 1, 1}));
    afc_array sum = afc_sum(afc_multiply(afc_expand_dims(part, 1), weights), AFC_DIMS(2), false);
    *out = i ? afc_add(*out, sum) : sum;
  }
}

void conv3_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int64_t channel = 0; channel < extent(in, 1); channel++)
    for (int i = 0; i < 9; i++)
      *out += INPUT_AT(in[0], at[0], channel, at[2] + i / 3, at[3] + i % 3) *
              INPUT_AT(in[1], at[1], channel, i / 3, i % 3);
}

/* ---- Gathers and long arithmetic ---- */

/* A coordinate, split into the two places around it and the share of the second. */
typedef struct between {
  afc_array place[2], share;
} between;

static between split(afc_array shift, int axis) {
  int64_t length = afc_shape(shift).at[axis];
  afc_array own = afc_arange(afc_context_of(shift), 0, (double)length, 1, AFC_I32);
  afc_array whole = afc_floor(shift);
  afc_array first = afc_add(afc_expand_dims(own, 1 - axis), afc_astype(whole, AFC_I32));
  between b = {.share = afc_subtract(shift, whole)};
  for (int i = 0; i < 2; i++)
    b.place[i] = afc_clip(afc_add(first, afc_int(i)), afc_int(0), afc_int(length - 1));
  return b;
}

static afc_array blend(const afc_array pair[2], afc_array share) {
  return afc_add(pair[0], afc_multiply(afc_subtract(pair[1], pair[0]), share));
}

void warp_record(const afc_array *in, afc_array *out) {
  between y = split(in[1], 0), x = split(in[2], 1);
  afc_array flat = afc_reshape(in[0], AFC_DIMS(-1)), rows[2], pair[2];
  for (int i = 0; i < 2; i++) {
    afc_array row = afc_multiply(y.place[i], afc_int(afc_shape(in[0]).at[1]));
    for (int j = 0; j < 2; j++)
      pair[j] = afc_take(flat, afc_add(row, x.place[j]), 0, AFC_BORDER_CLAMP);
    rows[i] = blend(pair, x.share);
  }
  *out = blend(rows, y.share);
}

void warp_at(const input *in, const int64_t *at, double *out) {
  double down = input_at(&in[1], at), across = input_at(&in[2], at);
  int64_t y = at[0] + (int64_t)floor(down), x = at[1] + (int64_t)floor(across);
  down -= floor(down);
  across -= floor(across);
  *out = 0;
  for (int i = 0; i < 4; i++)
    *out += clamped_at(in, y + i / 2, x + i % 2) * (i / 2 ? down : 1 - down) *
            (i % 2 ? across : 1 - across);
}

enum { MANDELBROT_STEPS = 32 };

void mandelbrot_record(const afc_array *in, afc_array *out) {
  afc_array x = in[0], y = in[1], steps = scaled(0, x);
  for (int i = 0; i < MANDELBROT_STEPS; i++) {
    afc_array xx = square(x), yy = square(y), stays = afc_less(afc_add(xx, yy), afc_float(4));
    y = afc_where(stays, afc_add(afc_multiply(scaled(2, x), y), in[1]), y);
    x = afc_where(stays, afc_add(afc_subtract(xx, yy), in[0]), x);
    steps = afc_where(stays, plus(steps, 1), steps);
  }
  *out = steps;
}

/* The orbit is chaotic, so this rounds as the dtype does. */
static double rounded(const input *in, double x) {
  return in->spec.dtype == AFC_F32 ? (float)x : x;
}

void mandelbrot_at(const input *in, const int64_t *at, double *out) {
  double x = input_at(&in[0], at), y = input_at(&in[1], at);
  int steps = 0;
  for (; steps < MANDELBROT_STEPS; steps++) {
    double xx = rounded(in, x * x), yy = rounded(in, y * y);
    if (rounded(in, xx + yy) >= 4)
      break;
    y = rounded(in, rounded(in, 2 * x * y) + input_at(&in[1], at));
    x = rounded(in, rounded(in, xx - yy) + input_at(&in[0], at));
  }
  *out = steps;
}

void floor_divide_record(const afc_array *in, afc_array *out) {
  *out = afc_floor_divide(in[0], afc_int(7));
}

void floor_divide_at(const input *in, const int64_t *at, double *out) {
  *out = floor(input_at(in, at) / 7);
}

void masked_exp_record(const afc_array *in, afc_array *out) { *out = afc_exp(in[0]); }
void masked_exp_at(const input *in, const int64_t *at, double *out) {
  *out = exp(input_at(in, at));
}

void row_power_record(const afc_array *in, afc_array *out) {
  *out = afc_add(in[0], afc_pow(in[1], afc_float(1.7)));
}

void row_power_at(const input *in, const int64_t *at, double *out) {
  *out = input_at(in, at) + pow(INPUT_AT(in[1], at[1]), 1.7);
}

/* ---- Reductions ---- */

static afc_array weighted_rows(const afc_array *in) {
  return afc_sum(afc_multiply(afc_astype(in[0], afc_dtype_of(in[1])), in[1]), AFC_DIMS(-1), false);
}

void gray_record(const afc_array *in, afc_array *out) {
  *out = afc_astype(scaled(0.2, weighted_rows(in)), AFC_U8);
}

void gray_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int i = 0; i < 3; i++)
    *out += 0.2 * INPUT_AT(in[0], at[0], at[1], i) * INPUT_AT(in[1], i);
  *out = floor(*out);
}

void matvec_i8_record(const afc_array *in, afc_array *out) { *out = weighted_rows(in); }

void matvec_i8_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int64_t j = 0; j < extent(in, 1); j++)
    *out += INPUT_AT(in[0], at[0], j) * INPUT_AT(in[1], j);
}

void variance_record(const afc_array *in, afc_array *out) {
  *out = afc_var(in[0], AFC_DIMS(0), false, 0);
}

void variance_at(const input *in, const int64_t *at, double *out) {
  long double sum = 0, squares = 0, count = extent(in, 0);
  for (int64_t i = 0; i < extent(in, 0); i++) {
    sum += INPUT_AT(*in, i, at[0]);
    squares += INPUT_AT(*in, i, at[0]) * INPUT_AT(*in, i, at[0]);
  }
  *out = (double)(squares / count - sum * sum / (count * count));
}

void nbody_record(const afc_array *in, afc_array *out) {
  afc_array d = afc_subtract(afc_expand_dims(in[0], 0), afc_expand_dims(in[0], 1));
  afc_array r = afc_rsqrt(plus(afc_sum(square(d), AFC_DIMS(-1), true), 0.01));
  afc_array pull = afc_multiply(afc_multiply(square(r), r), afc_reshape(in[1], AFC_DIMS(1, -1, 1)));
  *out = afc_sum(afc_multiply(d, pull), AFC_DIMS(1), false);
}

void nbody_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int64_t j = 0; j < extent(in, 0); j++) {
    double d[3], squared = 0.01;
    for (int i = 0; i < 3; i++) {
      d[i] = INPUT_AT(*in, j, i) - INPUT_AT(*in, at[0], i);
      squared += d[i] * d[i];
    }
    *out += d[at[1]] * INPUT_AT(in[1], j) / (squared * sqrt(squared));
  }
}

void short_rows_record(const afc_array *in, afc_array *out) {
  *out = afc_sum(in[0], AFC_DIMS(1), false);
}

static double sum_of_powers(const input *in, int64_t row, int power) {
  double sum = 0;
  for (int64_t j = 0; j < extent(in, 1); j++)
    sum += pow(INPUT_AT(*in, row, j), power);
  return sum;
}

void short_rows_at(const input *in, const int64_t *at, double *out) {
  *out = sum_of_powers(in, at[0], 1);
}

void three_sums_record(const afc_array *in, afc_array *out) {
  afc_array power = in[0];
  for (int i = 0; i < 3; i++, power = afc_multiply(power, in[0]))
    out[i] = afc_sum(power, AFC_DIMS(1), false);
}

void three_sums_at(const input *in, const int64_t *at, double *out) {
  for (int i = 0; i < 3; i++)
    out[i] = sum_of_powers(in, at[0], i + 1);
}

void batch_norm_record(const afc_array *in, afc_array *out) {
  afc_array d = afc_subtract(in[0], afc_mean(in[0], AFC_DIMS(0, 2, 3), true));
  *out = afc_multiply(d, afc_rsqrt(plus(afc_mean(square(d), AFC_DIMS(0, 2, 3), true), 1e-5)));
}

void batch_norm_at(const input *in, const int64_t *at, double *out) {
  long double sum = 0, squares = 0, count = extent(in, 0) * extent(in, 2) * extent(in, 3);
  for (int64_t n = 0; n < extent(in, 0); n++)
    for (int64_t y = 0; y < extent(in, 2); y++)
      for (int64_t x = 0; x < extent(in, 3); x++) {
        double element = INPUT_AT(*in, n, at[1], y, x);
        sum += element;
        squares += element * element;
      }
  long double mean = sum / count;
  *out = (double)((input_at(in, at) - mean) / sqrtl(squares / count - mean * mean + 1e-5));
}

void argmax_record(const afc_array *in, afc_array *out) {
  *out = afc_argmax(in[0], AFC_DIMS(1), false);
}

void argmax_at(const input *in, const int64_t *at, double *out) {
  int64_t best = 0;
  for (int64_t j = 1; j < extent(in, 1); j++)
    best = INPUT_AT(*in, at[0], j) > INPUT_AT(*in, at[0], best) ? j : best;
  *out = (double)best;
}

void few_rows_record(const afc_array *in, afc_array *out) {
  *out = afc_sum(afc_multiply(afc_expand_dims(in[0], 2), in[1]), AFC_DIMS(1), false);
}

void few_rows_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int64_t k = 0; k < extent(in, 1); k++)
    *out += INPUT_AT(in[0], at[0], k) * INPUT_AT(in[1], k, at[1]);
}
