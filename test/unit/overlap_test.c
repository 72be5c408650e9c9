/* The overlap tests against brute force on small layouts, and on slices too large for that. */
#include "core/overlap.h"
#include "unit.h"

#include <string.h>

enum { MAX_RANK = 4, MEMORY_BYTES = 16384, TRIALS = 100000 };

static int64_t random_in(int64_t low, int64_t high) { return low + lrand48() % (high - low + 1); }

static region random_region(int64_t shape[MAX_RANK], int64_t strides[MAX_RANK]) {
  region r = {MEMORY_BYTES / 2 + random_in(-40, 40), 1 << random_in(0, 3),
              (int)random_in(0, MAX_RANK), shape, strides};
  int64_t largest = random_in(1, 40);
  for (int axis = 0; axis < r.rank; axis++) {
    shape[axis] = random_in(0, 30) ? random_in(1, r.rank < 3 ? 12 : 4) : 0;
    strides[axis] = random_in(-largest, largest);
  }
  return r;
}

/* Sets `bit` on each byte of the region, and returns the bits that any of them had before. */
static int mark(unsigned char *memory, const region *r, int axis, int64_t address, int bit) {
  int found = 0;
  if (axis < r->rank)
    for (int64_t i = 0; i < r->shape[axis]; i++)
      found |= mark(memory, r, axis + 1, address + i * r->strides[axis] * r->element_bytes, bit);
  else
    for (int64_t i = 0; i < r->element_bytes; i++) {
      found |= memory[address + i];
      memory[address + i] |= bit;
    }
  return found;
}

static void small_layouts_agree_with_brute_force(void **state) {
  (void)state;
  static unsigned char memory[MEMORY_BYTES];
  int overlapping = 0;
  srand48(1);
  for (int trial = 0; trial < TRIALS; trial++) {
    int64_t shapes[2][MAX_RANK], strides[2][MAX_RANK];
    region a = random_region(shapes[0], strides[0]), b = random_region(shapes[1], strides[1]);
    memset(memory, 0, sizeof memory);
    bool a_repeats = mark(memory, &a, 0, (int64_t)a.address, 1);
    bool shared = mark(memory, &b, 0, (int64_t)b.address, 2) & 1;
    assert_int_equal(region_overlaps_itself(&a), a_repeats);
    assert_int_equal(regions_overlap(&a, &b), shared);
    assert_int_equal(regions_overlap(&b, &a), shared);
    overlapping += shared;
  }
  assert_in_range(overlapping, TRIALS / 5, TRIALS * 4 / 5);
}

#define LIST(...) ((const int64_t[]){__VA_ARGS__})
#define FLOATS(first, shape, strides)                                                           \
  (&(region){((uintptr_t)1 << 60) + 4 * (uintptr_t)(first), 4, sizeof(shape) / sizeof(int64_t), \
             shape, strides})

static void large_slices_are_settled_exactly(void **state) {
  (void)state;
  const int64_t n = 10000000, w = 1000001; /* m has 6 n rows of w elements */
  /* v[::2] and v[1::2]; v[::4] and v[1::6]; v[::4] and v[2::6] */
  assert_false(regions_overlap(FLOATS(0, LIST(n), LIST(2)), FLOATS(1, LIST(n), LIST(2))));
  assert_false(regions_overlap(FLOATS(0, LIST(n), LIST(4)), FLOATS(1, LIST(n), LIST(6))));
  assert_true(regions_overlap(FLOATS(0, LIST(n), LIST(4)), FLOATS(2, LIST(n), LIST(6))));
  /* m[::2, :10] and m[::3, 10:], then m[::3, 9:] */
  const region *left = FLOATS(0, LIST(3 * n, 10), LIST(2 * w, 1));
  assert_false(regions_overlap(left, FLOATS(10, LIST(2 * n, w - 10), LIST(3 * w, 1))));
  assert_true(regions_overlap(left, FLOATS(9, LIST(2 * n, w - 9), LIST(3 * w, 1))));
  /* m[::2, ::2] and m[::3, 1::2] */
  assert_false(regions_overlap(FLOATS(0, LIST(3 * n, w / 2 + 1), LIST(2 * w, 2)),
                               FLOATS(1, LIST(2 * n, w / 2), LIST(3 * w, 2))));
  /* m[::-1, 0] and m[:, 1:].T */
  assert_false(regions_overlap(FLOATS((6 * n - 1) * w, LIST(6 * n), LIST(-w)),
                               FLOATS(1, LIST(w - 1, 6 * n), LIST(1, w))));
  /* m[::-3, ::2].T, and a sliding window */
  assert_false(region_overlaps_itself(FLOATS(0, LIST(w / 2, 2 * n), LIST(2, -3 * w))));
  assert_true(region_overlaps_itself(FLOATS(0, LIST(n, 3), LIST(2, 1))));
}

static void tangled_layouts_count_as_overlapping(void **state) {
  (void)state;
  /* Even offsets against odd ones, by strides with nothing else in common. */
  int64_t shape[16], strides[2][16];
  srand48(2);
  for (int axis = 0; axis < 16; axis++) {
    shape[axis] = 8;
    strides[0][axis] = 2 * random_in(1 << 29, 1 << 30);
    strides[1][axis] = 2 * random_in(1 << 29, 1 << 30);
  }
  region even = {0, 1, 16, shape, strides[0]}, odd = {40000000001, 1, 16, shape, strides[1]};
  assert_true(regions_overlap(&even, &odd));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(small_layouts_agree_with_brute_force),
      cmocka_unit_test(large_slices_are_settled_exactly),
      cmocka_unit_test(tangled_layouts_count_as_overlapping),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
