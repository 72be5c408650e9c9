/* Scans, scatters and sorts. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "harness/die.h"
#include "problems/formulas.h"

enum { BYTE_VALUES = 256, BINS = 1000, FIRST_K = 50 };

/* ---- Scans ---- */

void scan_record(const afc_array *in, afc_array *out) {
  *out = afc_cumulative_sum(in[0], 0, false);
}

int64_t scan_solve(const input *in, double *out) {
  long double sum = 0;
  for (int64_t i = 0; i < extent(in, 0); i++)
    out[i] = (double)(sum += input_at(in, &i));
  return extent(in, 0);
}

void scan_fused_record(const afc_array *in, afc_array *out) {
  *out = afc_exp(afc_cumulative_sum(plus(scaled(0.01, in[0]), 0.001), 1, false));
}

void scan_fused_at(const input *in, const int64_t *at, double *out) {
  long double sum = 0;
  for (int64_t j = 0; j <= at[1]; j++)
    sum += 0.01 * INPUT_AT(*in, at[0], j) + 0.001;
  *out = exp((double)sum);
}

void scan_columns_record(const afc_array *in, afc_array *out) { scan_record(in, out); }

void scan_columns_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int64_t i = 0; i <= at[0]; i++)
    *out += INPUT_AT(*in, i, at[1]);
}

void extract_record(const afc_array *in, afc_array *out) {
  *out = afc_extract(afc_greater(in[0], afc_float(0.5)), in[0]);
}

int64_t extract_solve(const input *in, double *out) {
  int64_t count = 0;
  for (int64_t i = 0; i < extent(in, 0); i++) {
    out[count] = input_at(in, &i);
    count += out[count] > 0.5;
  }
  return count;
}

/* ---- Scatters ---- */

void bincount_record(const afc_array *in, afc_array *out) {
  *out = afc_bincount(in[0], BYTE_VALUES);
}

int64_t bincount_solve(const input *in, double *out) {
  for (int64_t i = 0; i < extent(in, 0); i++)
    out[(int)input_at(in, &i)]++;
  return BYTE_VALUES;
}

void histogram_record(const afc_array *in, afc_array *out) {
  *out = afc_histogram(in[0], BINS, 0, 1);
}

int64_t histogram_solve(const input *in, double *out) {
  double edges[BINS + 1];
  for (int i = 0; i <= BINS; i++)
    edges[i] = rounded_to(in->spec.dtype, i * (1.0 / BINS));
  for (int64_t i = 0; i < extent(in, 0); i++) {
    double x = input_at(in, &i);
    int bin = x * BINS < BINS - 2 ? (int)(x * BINS) + 1 : BINS - 1;
    while (x < edges[bin])
      bin--;
    out[bin]++;
  }
  return BINS;
}

void scatter_record(const afc_array *in, afc_array *out) {
  *out = afc_put(in[2], in[0], in[1], 0, AFC_BORDER_CLAMP, AFC_COMBINE_ADD);
}

int64_t scatter_solve(const input *in, double *out) {
  int64_t size = element_count(in[2].spec.shape), width = size / extent(&in[2], 0);
  for (int64_t at = 0; at < size; at++)
    out[at] = INPUT_AT(in[2], at / width, at % width);
  for (int64_t i = 0; i < extent(in, 0); i++)
    for (int64_t j = 0, row = (int64_t)input_at(in, &i); j < width; j++)
      out[row * width + j] += INPUT_AT(in[1], i, j);
  return size;
}

/* ---- Sorts ---- */

/* The positions that put a row in order, in the low halves of words from malloc. Every input holds
 * floats, so a key of 32 bits does. */
static uint64_t *order_of_row(const input *in, int64_t row) {
  enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
  int last = in->spec.shape.count - 1;
  int64_t length = extent(in, last), at[2] = {row};
  uint64_t *from = malloc(2 * length * sizeof *from), *to = from + length;
  if (!from)
    die("out of memory");
  for (at[last] = 0; at[last] < length; at[last]++) {
    float x = (float)input_at(in, at) + 0.0F;
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    from[at[last]] = (uint64_t)(x < 0 ? ~bits : bits | 1U << 31) << 32 | at[last];
  }
  for (int shift = 32; shift < 64; shift += DIGIT_BITS) {
    int64_t starts[DIGITS + 1] = {0};
    for (int64_t i = 0; i < length; i++)
      starts[(from[i] >> shift) % DIGITS + 1]++;
    for (int digit = 1; digit < DIGITS; digit++)
      starts[digit] += starts[digit - 1];
    for (int64_t i = 0; i < length; i++)
      to[starts[(from[i] >> shift) % DIGITS]++] = from[i];
    uint64_t *sorted = to;
    to = from;
    from = sorted;
  }
  return from;
}

static double ranked_in_row(const input *in, int64_t row, int64_t rank) {
  uint64_t *order = order_of_row(in, row);
  double x = INPUT_AT(*in, row, (uint32_t)order[rank]);
  free(order);
  return x;
}

void argsort_record(const afc_array *in, afc_array *out) { *out = afc_argsort(in[0], 0, false); }

int64_t argsort_solve(const input *in, double *out) {
  uint64_t *order = order_of_row(in, 0);
  for (int64_t i = 0; i < extent(in, 0); i++)
    out[i] = (uint32_t)order[i];
  free(order);
  return extent(in, 0);
}

void sort_record(const afc_array *in, afc_array *out) { *out = afc_sort(in[0], -1, false); }

int64_t sort_solve(const input *in, double *out) {
  int64_t length = argsort_solve(in, out);
  for (int64_t i = 0; i < length; i++)
    out[i] = INPUT_AT(*in, (int64_t)out[i]);
  return length;
}

void sort_rows_record(const afc_array *in, afc_array *out) { sort_record(in, out); }

void sort_rows_at(const input *in, const int64_t *at, double *out) {
  *out = ranked_in_row(in, at[0], at[1]);
}

void top_k_record(const afc_array *in, afc_array *out) {
  *out = afc_top_k(in[0], FIRST_K, 1, true).values;
}

void top_k_at(const input *in, const int64_t *at, double *out) {
  *out = ranked_in_row(in, at[0], extent(in, 1) - 1 - at[1]);
}

void long_median_record(const afc_array *in, afc_array *out) {
  *out = afc_median(in[0], AFC_ALL_AXES, false);
}

int64_t long_median_solve(const input *in, double *out) {
  uint64_t *order = order_of_row(in, 0);
  int64_t length = extent(in, 0);
  *out = (INPUT_AT(*in, (uint32_t)order[(length - 1) / 2]) +
          INPUT_AT(*in, (uint32_t)order[length / 2])) /
         2;
  free(order);
  return 1;
}

void searchsorted_record(const afc_array *in, afc_array *out) {
  *out = afc_searchsorted(in[1], in[0], false);
}

void searchsorted_at(const input *in, const int64_t *at, double *out) {
  *out = 0;
  for (int64_t i = 0; i < extent(&in[1], 0); i++)
    *out += input_at(&in[1], &i) < input_at(in, at);
}
