/* Products, transforms, solves and complex numbers. */
#include <complex.h>
#include <math.h>

#include "harness/check.h"
#include "problems/formulas.h"

/* ---- Products ---- */

/* Of `count` elements of each input, from those places on and along those axes. It steps through
 * the tables itself, since the depth can be in the millions. */
static double dot_along(const input *a, const int64_t *a_at, int a_axis, const input *b,
                        const int64_t *b_at, int b_axis) {
  uint64_t i = input_place(a, a_at) % a->period, j = input_place(b, b_at) % b->period;
  uint64_t a_step = a->strides[a_axis] % a->period, b_step = b->strides[b_axis] % b->period;
  double sum = 0;
  for (int64_t k = extent(a, a_axis); k > 0; k--) {
    sum += (double)a->table[i] * b->table[j];
    i += a_step - (i + a_step < a->period ? 0 : a->period);
    j += b_step - (j + b_step < b->period ? 0 : b->period);
  }
  return sum;
}

void matmul_record(const afc_array *in, afc_array *out) { *out = afc_matmul(in[0], in[1]); }

void matmul_at(const input *in, const int64_t *at, double *out) {
  *out = dot_along(&in[0], (int64_t[]){at[0], 0}, 1, &in[1], (int64_t[]){0, at[1]}, 0);
}

void tiny_products_record(const afc_array *in, afc_array *out) { matmul_record(in, out); }

void tiny_products_at(const input *in, const int64_t *at, double *out) {
  *out =
      dot_along(&in[0], (int64_t[]){at[0], at[1], 0}, 2, &in[1], (int64_t[]){at[0], 0, at[2]}, 1);
}

void gram_record(const afc_array *in, afc_array *out) {
  *out = afc_matmul(afc_matrix_transpose(in[0]), in[0]);
}

void gram_at(const input *in, const int64_t *at, double *out) {
  *out = dot_along(in, (int64_t[]){0, at[0]}, 0, in, (int64_t[]){0, at[1]}, 0);
}

void dense_gelu_record(const afc_array *in, afc_array *out) {
  bias_gelu_record((afc_array[]){afc_matmul(in[0], in[1]), in[2]}, out);
}

void dense_gelu_at(const input *in, const int64_t *at, double *out) {
  matmul_at(in, at, out);
  double x = *out + input_at(&in[2], &at[1]);
  *out = 0.5 * x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

/* ---- Solves. Each has a known answer, since a reference would take as long as the work. ---- */

void solve_record(const afc_array *in, afc_array *out) {
  *out = afc_solve(in[0], afc_matmul(in[0], in[1]));
}

void solve_at(const input *in, const int64_t *at, double *out) { *out = input_at(&in[1], at); }

enum { DOMINANCE = 5 };

static afc_array made_regular(afc_array a) {
  int64_t order = afc_shape(a).at[1];
  return afc_add(a, scaled(DOMINANCE, afc_eye(afc_context_of(a), order, order, afc_dtype_of(a))));
}

/* By Gauss-Seidel sweeps, which converge since the diagonal dominates. */
static double tiny_solution(const input *a, const int64_t *at, const double *side) {
  double x[4] = {0};
  for (int sweep = 0; sweep < 200; sweep++)
    for (int i = 0; i < extent(a, 1); i++) {
      double rest = side[i];
      for (int j = 0; j < extent(a, 1); j++)
        rest -= j == i ? 0 : INPUT_AT(*a, at[0], i, j) * x[j];
      x[i] = rest / (INPUT_AT(*a, at[0], i, i) + DOMINANCE);
    }
  return x[at[1]];
}

void tiny_solves_record(const afc_array *in, afc_array *out) {
  *out = afc_solve(made_regular(in[0]), in[1]);
}

void tiny_solves_at(const input *in, const int64_t *at, double *out) {
  double side[4] = {0};
  for (int i = 0; i < extent(in, 1); i++)
    side[i] = INPUT_AT(in[1], at[0], i, at[2]);
  *out = tiny_solution(in, at, side);
}

void tiny_inverses_record(const afc_array *in, afc_array *out) {
  *out = afc_inv(made_regular(in[0]));
}

void tiny_inverses_at(const input *in, const int64_t *at, double *out) {
  double side[4] = {0};
  side[at[2]] = 1;
  *out = tiny_solution(in, at, side);
}

/* ---- Complex numbers and transforms ---- */

static double complex complex_at(const input *in, const int64_t *at) {
  uint64_t place = input_place(in, at);
  return in->table[place % in->period] + I * in->table[(place + 1) % in->period];
}

void fft_record(const afc_array *in, afc_array *out) { *out = afc_fft(in[0], AFC_DIMS(1)); }

void fft_at(const input *in, const int64_t *at, double *out) {
  int64_t length = extent(in, 1);
  double complex sum = 0;
  for (int64_t j = 0; j < length; j++)
    sum += complex_at(in, (int64_t[]){at[0], j}) *
           cexp(-2 * M_PI * I * (double)(j * at[1] % length) / (double)length);
  *out = creal(sum) + IMAGINARY_WEIGHT * cimag(sum);
}

void spectral_record(const afc_array *in, afc_array *out) {
  *out = afc_irfft(afc_multiply(afc_rfft(in[0], AFC_ALL_AXES), in[1]), AFC_ALL_AXES,
                   afc_shape(in[0]).at[1]);
}

/* The filter is the same at each frequency. */
void spectral_at(const input *in, const int64_t *at, double *out) {
  *out = input_at(in, at) * in[1].table[0];
}

void complex_chain_record(const afc_array *in, afc_array *out) {
  afc_array energy = afc_add(in[1], afc_square(afc_abs(in[0])));
  *out = afc_multiply(in[0], afc_exp(afc_multiply(afc_imaginary(-0.01), energy)));
}

void complex_chain_at(const input *in, const int64_t *at, double *out) {
  double complex z = complex_at(in, at);
  z *= cexp(-0.01 * I * (input_at(&in[1], at) + cabs(z) * cabs(z)));
  *out = creal(z) + IMAGINARY_WEIGHT * cimag(z);
}
