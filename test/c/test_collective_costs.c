/* What scans, scatters and sorts cost: launches, bytes and compiles. */
#include "support/expressions.h"

enum { COUNT = 1 << 17 };

static afc_array line(afc_dtype dtype, int64_t length) {
  return samples(dtype, 1, AFC_DIMS(length));
}

/* The bytes that evaluating `a` takes beside its own. */
static int64_t overhead(afc_array a, int most_launches) {
  cost spent = cost_of(a);
  assert_between(spent.launches, 1, most_launches);
  return spent.bytes - bytes_of(a);
}

/* ---- Fusion, and the bounds on memory ---- */

TEST_AT_BOTH_WIDTHS(a_scan_fuses_with_its_input_and_its_reader) {
  afc_array x = samples(AFC_F32, 1, AFC_DIMS(32, 256));
  afc_array y = afc_exp(cumsum(afc_divide(x, afc_int(4096)), 1));
  assert_fused(y);
  double sum = 0;
  assert_each_near(y, 1e-6, exp(sum = (i % 256 ? sum : 0) + sample(1, i) / 4096));
}

TEST(a_scan_adds_at_most_a_hundredth_to_its_input_and_output) {
  const afc_dims shapes[] = {{1, {8 * COUNT}}, {2, {COUNT / 8, 64}}, {2, {1024, 1024}}};
  FOR_EACH (shape, shapes) {
    afc_array x = samples(AFC_F32, 1, *shape), y = afc_sqrt(cumsum(plus(x, 1), 0));
    assert_between(overhead(y, shape->count), 0, (bytes_of(x) + bytes_of(y)) / 100);
  }
}

TEST(a_count_stores_no_indices) {
  afc_array x = line(AFC_F32, COUNT);
  afc_array counts = afc_bincount(afc_astype(afc_sqrt(x), AFC_I32), 12);
  assert_between(overhead(counts, 2), 0, COUNT / 16);
  assert_between(overhead(afc_histogram(afc_sqrt(x), 12, 0, 12), 2), 0, COUNT / 16);
  assert_i64(total(counts), COUNT);
}

static afc_array deposit(int64_t places, int64_t count) {
  afc_array i = line(AFC_I32, count), x = line(AFC_F32, count);
  return PUT(line(AFC_F32, places), times(i, 2), afc_square(x), ADD);
}

/* The CPU has more tables for more values, up to 64. */
TEST(a_put_stores_neither_indices_nor_values_and_its_workspace_goes_by_the_places) {
  enum { PLACES = 256 };
  assert_between(overhead(deposit(PLACES, COUNT), 3), 0, (on_gpu() ? 160 : 32) * PLACES);
  if (!on_standin())
    assert_between(overhead(deposit(PLACES, 64 * COUNT), 3), 0, (on_gpu() ? 160 : 64 * 8) * PLACES);
}

TEST(a_search_fuses_like_an_elementwise_operation) {
  afc_array edges = evaluated(afc_arange(context, 0, 1000, 10, AFC_F32));
  afc_array y = plus(afc_searchsorted(edges, times(line(AFC_F32, 5000), 3), true), -1);
  assert_fused(y);
  assert_each(y, floor(3 * sample(1, i) / 10));
}

TEST(a_sort_reads_through_views_and_expressions) {
  afc_array columns = samples(AFC_I32, 1, AFC_DIMS(100, 30));
  afc_array keys = afc_negative(afc_flip(afc_matrix_transpose(columns), AFC_DIMS(1)));
  afc_array sorted = afc_sort(keys, 1, false);
  assert_fused(sorted);
  const long double *largest = values_of(afc_max(columns, AFC_DIMS(0), false));
  assert_each(afc_index(sorted, 0, 1), -largest[i]);
}

/* The counts of digits or buckets come on top. */
TEST(a_long_sort_adds_one_copy_of_its_keys_and_indices) {
  afc_array keys = afc_negative(afc_flip(line(AFC_F32, COUNT), AFC_ALL_AXES));
  assert_between(overhead(afc_sort(keys, 0, false), 5), 0, 4 * COUNT * 21 / 20);
  assert_between(overhead(afc_argsort(keys, 0, false), 5), 0, 12 * COUNT);
}

TEST(extracting_stores_no_positions_and_no_cheap_mask) {
  afc_array x = line(AFC_F32, COUNT);
  cost start = start_cost();
  afc_array chosen = afc_extract(afc_greater(x, afc_int(100)), x);
  cost spent = cost_since(start);
  assert_between(spent.launches, 2, 3);
  assert_between(spent.bytes - bytes_of(chosen), 0, COUNT / 16);
}

/* ---- Puts in place ---- */

static cost cost_of_small_put(int64_t size, afc_combine combine) {
  afc_array a = evaluated(afc_ones(context, AFC_F32, AFC_DIMS(size)));
  const void *address = afc_data(a);
  assert_ok(afc_replace(&a, afc_put(a, I32(-1, 5, -1), F32(2, 3, 4), 0, AFC_BORDER_WRAP, combine)));
  assert_null(strstr(explanation(a, NULL), " copy:"));
  cost spent = cost_of(a);
  assert_ptr_equal(afc_data(a), address);
  assert_f32(afc_index(a, -1, 0), combine == AFC_COMBINE_ADD ? 7 : 4);
  return spent;
}

TEST(a_small_put_is_made_in_place_and_costs_the_same_in_a_large_array) {
  const afc_combine combines[] = {AFC_COMBINE_REPLACE, AFC_COMBINE_ADD};
  FOR_EACH (combine, combines) {
    cost small = cost_of_small_put(1000, *combine), large = cost_of_small_put(MIB, *combine);
    assert_between(small.bytes, 0, 2 * KIB);
    assert_int_equal(large.bytes, small.bytes);
    assert_int_equal(large.launches, small.launches);
  }
}

TEST(another_handle_sees_the_values_from_before_a_put) {
  afc_array a = I32(1, 2, 3), old = afc_alias(a);
  assert_ok(afc_replace(&a, PUT(a, I32(1, 1), I32(10, 20), ADD)));
  assert_i32(a, 1, 32, 3);
  assert_i32(old, 1, 2, 3);
}

TEST(a_put_in_place_may_read_the_array_that_it_changes) {
  afc_array a = I32(2, 0, 1);
  assert_ok(afc_replace(&a, PUT(a, a, a, ADD)));
  assert_i32(a, 2, 1, 3);
}

/* ---- Loops ---- */

TEST(a_loop_of_puts_takes_few_kernels_and_constant_memory) {
  enum { PLACES = 10000, PASSES = 600 };
  forget_disk_cache();
  afc_array a = evaluated(afc_zeros(context, AFC_I64, AFC_DIMS(PLACES))), pair = I32(0, 1);
  cost start = start_cost();
  FOR_PASSES (i, PASSES)
    assert_ok(afc_replace(&a, PUT(a, plus(pair, i), afc_int(i), ADD)));
  assert_each(a, (i < PASSES ? i : 0) + (i > 0 && i <= PASSES ? i - 1 : 0));
  cost spent = cost_since(start);
  assert_between(spent.compiles, 0, 3);
  assert_between(spent.launches, 1, PASSES);
  assert_between(spent.bytes, 0, bytes_of(a) / 2);
}

/* Kernels differ by the alignment of a length, and a GPU's sorts by its size too. */
TEST(a_loop_over_lengths_compiles_a_few_kernels) {
  forget_disk_cache();
  FOR_PASSES (i, 60) {
    afc_array x = line(AFC_I32, 961 + i);
    assert_ok(
        afc_eval_many(AFC_ARRAYS(cumsum(x, 0), afc_sort(x, 0, false), afc_bincount(x, 100 + i))));
  }
  assert_between(counter(COMPILES), 0, 8);
}
