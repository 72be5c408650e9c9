/* Loops whose lengths, shifts or counts change need few plans, and one cache serves a range of
 * shapes. */
#include "support/test.h"

enum { LENGTH = 300 };

#define EXPR(text, ...) afc_expr(text, AFC_ARRAYS(__VA_ARGS__))
#define FOR_CHANGES(k, end) \
  FOR_PASSES (k, end)       \
    if ((k) > 0)

static afc_array vector(int seed) { return samples(AFC_I32, seed, AFC_DIMS(LENGTH)); }

TEST(a_growing_flip_has_few_plans) {
  const char *texts[] = {"y, r, k: y[:k] += flip(r[:k]); y", "y, r, k: y[:k] += r[:k][::-1]; y",
                         "y, r, k: y[:k] += flip(2 * r[:k]) - flip(r[:k]); y"};
  FOR_EACH (text, texts) {
    describe_case(*text);
    afc_array y = vector(1), r = vector(2);
    int64_t before = counter(PLANS), sums[LENGTH] = {0};
    FOR_CHANGES (k, LENGTH) {
      assert_ok(afc_replace(&y, EXPR(*text, y, r, afc_int(k))));
      for (int64_t i = 0; i < k; i++)
        sums[i] += (int64_t)sample(2, k - 1 - i);
    }
    assert_each(y, sample(1, i) + sums[i]);
    assert_between(counter(PLANS) - before, 1, 20);
  }
}

TEST(a_growing_block_flips_along_both_axes) {
  afc_array m = samples(AFC_I32, 1, AFC_DIMS(70, 70));
  FOR_CHANGES (k, 70)
    assert_each(EXPR("m, k: flip(m[:k, :k]) + 1", m, afc_int(k)),
                sample(1, (k - 1 - i / k) * 70 + k - 1 - i % k) + 1);
  assert_between(counter(PLANS), 1, 20);
}

TEST(a_changing_shift_has_few_plans) {
  afc_array x = vector(1), m = samples(AFC_I32, 2, AFC_DIMS(LENGTH, 3));
  FOR_CHANGES (k, LENGTH) {
    assert_each(afc_roll(x, k, 0), sample(1, (i + LENGTH - k) % LENGTH));
    assert_each(EXPR("m, k: roll(m + 1, -k, 0) - roll(m, 7 * k, 0)", m, afc_int(k)),
                sample(2, (i + 3 * k) % (3 * LENGTH)) + 1 -
                    sample(2, (i + 21 * (LENGTH - k)) % (3 * LENGTH)));
  }
  assert_between(counter(PLANS), 1, 40);
}

TEST(a_count_that_a_mask_decides_has_few_plans) {
  afc_array x = evaluated(count_to(LENGTH, AFC_I64));
  FOR_CHANGES (k, LENGTH) {
    afc_array chosen = EXPR("x, k: x[x < k]", x, afc_int(k));
    afc_array doubled = evaluated(afc_add(chosen, chosen)); /* its length stays a count */
    assert_each(afc_flip(doubled, AFC_ALL_AXES), 2 * (k - 1 - i));
    assert_i64(afc_sum(doubled, AFC_ALL_AXES, false), k * (k - 1));
  }
  assert_between(counter(PLANS), 1, 4 * 16);
}

TEST(a_scan_or_a_sort_of_what_a_mask_chose_has_few_plans) {
  afc_array x = evaluated(count_to(LENGTH, AFC_I64));
  FOR_CHANGES (k, LENGTH) {
    afc_array chosen = evaluated(EXPR("x, k: x[x < k]", x, afc_int(k)));
    assert_each(afc_cumulative_sum(chosen, 0, false), 0.5 * (double)(i * (i + 1)));
    assert_each(afc_sort(afc_negative(chosen), 0, false), i + 1 - k);
  }
  assert_between(counter(PLANS), 1, 4 * 16);
}

TEST(rows_that_a_mask_chooses_have_few_plans) {
  afc_array x = evaluated(count_to(LENGTH, AFC_I32)), m = samples(AFC_I32, 1, AFC_DIMS(LENGTH, 5));
  FOR_CHANGES (k, LENGTH)
    assert_each(EXPR("m, x, k: m[x >= k] + 1", m, x, afc_int(k)), sample(1, 5 * k + i) + 1);
  assert_between(counter(PLANS), 1, 3 * 18);
}

/* ---- As docs/building.md says of a range of shapes ---- */

enum { LIMIT = 64 };

static void serve(int64_t length) {
  afc_scope request = afc_scope_begin(context);
  afc_array x = samples(AFC_F32, 1, AFC_DIMS(length, 16));
  assert_each_near(EXPR("x: e = exp(x / 128); sum(e / sum(e, 0), 0)", x), 1e-5, 1);
  afc_scope_end(request);
}

CHILD(warm_up) {
  open_context(NULL);
  for (int64_t power = 2; power <= LIMIT; power *= 2) {
    serve(power - 1);
    serve(power);
  }
}

CHILD(serve_every_length) {
  open_context(NULL);
  for (int64_t length = 1; length <= LIMIT; length++)
    serve(length);
  printf("%d compiles", (int)counter(COMPILES));
}

TEST(a_cache_warmed_at_powers_of_two_serves_every_length) {
  set_variable("AFC_CACHE_BYTES", NULL);
  set_variable("AFC_CACHE_DIR", scratch_path("kernels"));
  run_child(warm_up);
  set_variable("AFC_CC", "/no/such/cc");
  assert_string_equal(run_child(serve_every_length), "0 compiles");
}

TEST(the_profile_has_the_time_of_each_compile) {
  forget_disk_cache();
  assert_ok(afc_profile_start(context));
  evaluated(EXPR("x: x - max(x * 3) + sum(x ^ 5)", samples(AFC_I16, 1, AFC_DIMS(5000000))));
  FILE *out = fopen(scratch_path("profile"), "w");
  assert_ok(afc_profile_stop(context, out));
  fclose(out);
  assert_between(counter(COMPILES), 2, 4);
  assert_counter(COMPILES,
                 count_of_text(read_file(scratch_path("profile")), " ms to compile afc_"));
}
