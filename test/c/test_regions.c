/* Joins, borders and shared work: how many kernels, launches and bytes they take. */
#include "support/expressions.h"

enum { MANY = 2000 };

static afc_array stack_of(int count, int64_t length) {
  static afc_array pieces[MANY];
  for (int i = 0; i < count; i++)
    pieces[i] = samples(AFC_I32, i, AFC_DIMS(length));
  return afc_stack((size_t)count, pieces, 0);
}

TEST(stacks_of_every_count_share_a_few_kernels) {
  forget_disk_cache();
  for (int count = 1; count <= 40; count++)
    assert_each(stack_of(count, 101), sample((int)(i / 101), i % 101));
  assert_between(counter(COMPILES), 1, 6);
  assert_counter(LAUNCHES, 40);
}

TEST(a_stack_of_thousands_takes_a_few_kernels) {
  forget_disk_cache();
  assert_each(stack_of(MANY, 100), sample((int)(i / 100), i % 100));
  assert_between(counter(COMPILES), 0, 3);
  assert_between(counter(LAUNCHES), 1, MANY / 10);
}

TEST(many_pieces_fuse_with_their_consumer) {
  enum { LENGTH = 40000 };
  afc_array result = plus(stack_of(32, LENGTH), 1);
  assert_each(result, sample((int)(i / LENGTH), i % LENGTH) + 1);
  assert_counter(LAUNCHES, 1);
  assert_between(counter(BYTES_PEAK), 0, 2 * 32 * (LENGTH * 4 + 512));
}

TEST(a_padded_stencil_is_one_launch_and_stores_nothing_else) {
  enum { SIDE = 1024 };
  afc_array weights = afc_ones(context, AFC_I32, AFC_DIMS(3, 3));
  afc_array image = afc_ones(context, AFC_I32, AFC_DIMS(SIDE, SIDE));
  assert_ok(afc_eval(image));
  assert_each(afc_correlate(image, weights, AFC_BORDER_ZERO),
              (i / SIDE % (SIDE - 1) ? 3 : 2) * (i % SIDE % (SIDE - 1) ? 3 : 2));
  assert_counter(LAUNCHES, 2);
  assert_counter(BYTES_PEAK, 2 * SIDE * SIDE * 4);
}

TEST(forces_between_pairs_store_nothing_for_each_pair) {
  enum { BODIES = 3000 };
  afc_array p = samples(AFC_F32, 1, AFC_DIMS(BODIES, 3));
  afc_array d = afc_subtract(afc_expand_dims(p, 0), afc_expand_dims(p, 1));
  afc_array r = afc_rsqrt(plus(afc_sum(afc_multiply(d, d), AFC_DIMS(-1), true), 1));
  afc_array pull = afc_multiply(afc_multiply(r, r), r);
  assert_ok(afc_eval(afc_sum(afc_multiply(d, pull), AFC_DIMS(1), false)));
  assert_between(counter(LAUNCHES), 1, 2);
  assert_between(counter(BYTES_PEAK), 0, BODIES * BODIES);
}

TEST(a_thousand_small_outputs_take_a_few_small_kernels) {
  enum { OUTPUTS = 1000 };
  static afc_array outputs[OUTPUTS];
  forget_disk_cache();
  for (int k = 0; k < OUTPUTS; k++)
    outputs[k] = plus(samples(AFC_I32, k, AFC_DIMS(7)), k);
  assert_ok(afc_eval_many(OUTPUTS, outputs));
  assert_between(counter(COMPILES), 1, 3);
  for (int k = 0; k < OUTPUTS; k++)
    assert_each(outputs[k], sample(k, i) + k);
}
