/* The planner on its own: small printed plans, made with no compiler and no device. */
#include "api/entry.h"
#include "core/error.h"
#include "cpu/generate/generate.h"
#include "graph/calls.h"
#include "jit/evaluate.h"
#include "unit.h"

#ifdef AFC_HAVE_CUDA
#include "cuda/generate/generate.h"
#endif

#define SLICE(a, ...) afc_slice(a, AFC_RANGES(__VA_ARGS__))

static afc_context *public;
static target cpu;
static plan *last_plan;

static int set_up(void **state) {
  (void)state;
  public = afc_open("cpu");
  cpu_target_init(&cpu);
  return public ? 0 : -1;
}

static int tear_down(void **state) {
  (void)state;
  plan_release(last_plan);
  last_plan = NULL;
  afc_close(public);
  return 0;
}

static afc_array zeros(afc_dims shape) {
  void *data = calloc((size_t)(shape.at[0] * (shape.count > 1 ? shape.at[1] : 1)), sizeof(float));
  afc_array a = afc_from_host(public, data, AFC_F32, shape);
  free(data);
  return a;
}

static plan *plan_for(const target *t, size_t count, const afc_array *roots) {
  entry c = entry_begin(__func__);
  node **nodes = entry_arrays(&c, count, roots);
  assert_non_null(nodes);
  engine *e = &c.context->engine;
  walk_begin(&e->description.walk, &e->graph);
  for (size_t i = 0; i < count; i++)
    assert_int_equal(walk_add(&e->description.walk, &e->graph, nodes[i], true), AFC_OK);
  assert_int_equal(describe_formula(&e->description, e->options, true), AFC_OK);
  for (size_t i = 0; i < count; i++)
    e->description.formula.terms.at[nodes[i]->slot].role = ROLE_RESULT;
  plan_release(last_plan);
  last_plan = NULL;
  assert_int_equal(pipeline_plan(&e->description.formula, t, &last_plan), AFC_OK);
  return last_plan;
}

static void assert_printed(const plan *p, const char *expected) {
  text out = {0};
  plan_print(p, &out);
  assert_string_equal(text_string(&out), expected);
  text_free(&out);
}

#define assert_plan(a, expected) assert_printed(plan_for(&cpu, AFC_ARRAYS(a)), expected)

static afc_array centred(afc_array x, int axis) {
  return afc_subtract(x, afc_max(x, AFC_DIMS(axis), true));
}

/* ---- Plans ---- */

static void a_result_overwrites_a_dead_input(void **state) {
  (void)state;
  afc_array x = zeros(AFC_DIMS(100)), y = afc_exp(x);
  assert_plan(y, "  1. elementwise kernel: reads t0; writes t1\n");
  afc_release(x);
  assert_plan(y, "  1. elementwise kernel: reads t0; writes t1 over t0\n");
}

static void the_merge_of_a_split_reduction_is_a_step(void **state) {
  (void)state;
  assert_plan(afc_sum(zeros(AFC_DIMS(1 << 18)), AFC_ALL_AXES, false),
              "  1. rows kernel: reads t0; writes t1; 24 bytes of workspace\n"
              "  2. merge: reads t0; writes t1\n");
}

static void a_row_that_is_too_long_to_hold_is_read_again(void **state) {
  (void)state;
  assert_plan(centred(zeros(AFC_DIMS(2, 16384)), 1), "  1. resident kernel: reads t0; writes t2\n");
  assert_plan(centred(zeros(AFC_DIMS(2, 16385)), 1),
              "  1. rows kernel: reads t0; writes t1\n"
              "  2. elementwise kernel: reads t0, t1; writes t2; frees t1\n");
}

static void stores_of_one_kernel_have_their_own_regions(void **state) {
  (void)state;
  afc_array y = afc_exp(zeros(AFC_DIMS(20, 300))), sums = afc_sum(y, AFC_DIMS(0), false);
  assert_printed(plan_for(&cpu, AFC_ARRAYS(sums, y)),
                 "  1. columns kernel: reads t0; writes t1, t2\n");
}

static void an_update_starts_from_a_copy_while_the_old_array_lives(void **state) {
  (void)state;
  afc_array a = zeros(AFC_DIMS(100, 1000));
  afc_scope scope = afc_scope_begin(public);
  afc_array row = afc_add(SLICE(a, {7, 8, 1}), afc_int(1));
  afc_array next = afc_scope_return(scope, afc_with_slice(a, AFC_RANGES({7, 8, 1}), row));
  assert_plan(next, "  1. copy: reads t0; writes t5\n"
                    "  2. elementwise kernel: reads t0; writes part of t5 by add\n");
  afc_release(a);
  assert_plan(next, "  1. elementwise kernel: reads t0; writes part of t5 by add over t0\n");
}

static void a_scatter_starts_from_zeros_and_has_a_step_for_each_phase(void **state) {
  (void)state;
  afc_array x = zeros(AFC_DIMS(1000)), places = afc_astype(x, AFC_I32);
  afc_array sums = afc_put(afc_zeros(public, AFC_F32, AFC_DIMS(64)), places, afc_exp(x), 0,
                           AFC_BORDER_WRAP, AFC_COMBINE_ADD);
  assert_plan(
      sums,
      "  1. clear: writes t8\n"
      "  2. scatter kernel: reads t0; writes part of t8; phase 1 of 2; 512 bytes of workspace\n"
      "  3. scatter kernel: reads t0; writes part of t8; phase 2 of 2\n");
}

static void scans_share_a_kernel_and_a_sort_writes_its_own_result(void **state) {
  (void)state;
  afc_array once = afc_cumulative_sum(afc_exp(zeros(AFC_DIMS(4, 100))), 1, false);
  assert_plan(afc_negative(afc_sort(afc_cumulative_max(afc_sqrt(once), 1), 1, false)),
              "  1. chunked_scan kernel: reads t0; writes t4\n"
              "  2. sort kernel: reads t4; writes t5; frees t4\n"
              "  3. elementwise kernel: reads t5; writes t6 over t5\n");
}

#ifdef AFC_HAVE_CUDA
static void the_target_decides_what_fits(void **state) {
  (void)state;
  gpu_target ampere = {0}, hopper = {0};
  gpu_target_init(&ampere, 80, 108, true);
  gpu_target_init(&hopper, 90, 132, true);
  afc_array x = centred(zeros(AFC_DIMS(2, 20000)), 1);
  assert_printed(plan_for(&hopper.target, AFC_ARRAYS(x)),
                 "  1. resident kernel: reads t0; writes t2\n");
  assert_int_equal(plan_for(&ampere.target, AFC_ARRAYS(x))->steps.count, 2);
}
#endif

static bool refuse_tiles(const target *t, const kernel *k, schedule *s) {
  (void)t;
  return s->kind != SCHEDULE_TRANSPOSED && s->kind != SCHEDULE_CONTRACTION &&
         s->kind != SCHEDULE_RESIDENT && cpu.fit(&cpu, k, s);
}

static void a_schedule_past_the_hardware_gives_way_to_one_that_fits(void **state) {
  (void)state;
  target small = cpu;
  small.fit = refuse_tiles;
  afc_array x = zeros(AFC_DIMS(64, 64)), turned = afc_matrix_transpose(x);
  afc_array product = afc_sum(afc_multiply(afc_expand_dims(x, 2), x), AFC_DIMS(1), false);
  assert_plan(turned, "  1. transposed kernel: reads t0; writes t1\n");
  assert_printed(plan_for(&small, AFC_ARRAYS(turned)),
                 "  1. elementwise kernel: reads t0; writes t1\n");
  assert_plan(product, "  1. contraction kernel: reads t0; writes t3\n");
  assert_int_not_equal(plan_for(&small, AFC_ARRAYS(product))->steps.at[0].kernel->schedule.kind,
                       SCHEDULE_CONTRACTION);
  assert_int_equal(plan_for(&small, AFC_ARRAYS(centred(x, 1)))->steps.count, 2);
}

/* ---- Calls ---- */

static afc_status reverse(device *d, const void *settings, call_memory *m) {
  int64_t length = *(const int64_t *)settings, bytes = length * (int64_t)sizeof(float);
  void *workspace;
  TRY(call_workspace(m, bytes, &workspace));
  for (int64_t i = 0; i < length; i++)
    ((float *)workspace)[i] = ((const float *)m->inputs[0])[length - 1 - i];
  return d->methods->queue_copy(d, m->outputs[0], workspace, (size_t)bytes);
}

static afc_array reversed_by_a_library(afc_array a) {
  static const library_call reversal = {"reverse", true, .run = reverse};
  afc_dims shape = afc_shape(a);
  RECORD(a,
         node_call(g, CALL_REQUEST(&reversal, shape.at[0], input), (array_type){AFC_F32, shape}));
}

static void a_library_call_is_a_step_between_kernels(void **state) {
  (void)state;
  float data[] = {1, 2, 3}, found[3];
  afc_scope scope = afc_scope_begin(public);
  afc_array window = afc_wrap(public, data, AFC_F32, AFC_DIMS(3), NULL);
  afc_array result = afc_scope_return(scope, afc_negative(reversed_by_a_library(afc_abs(window))));
  assert_plan(result, "  1. elementwise kernel: reads t0; writes t1\n"
                      "  2. reverse call: reads t1; writes t2 over t1\n"
                      "  3. elementwise kernel: reads t2; writes t3 over t2\n");
  assert_int_equal(afc_to_host(result, found, sizeof found), AFC_OK);
  assert_memory_equal(found, ((float[]){-3, -2, -1}), sizeof found);
  assert_int_equal(afc_get_counter(public, AFC_COUNTER_LAUNCHES), 3);
  assert_int_equal(afc_get_counter(public, AFC_COUNTER_BYTES_IN_USE), sizeof found);
}

/* ---- The verifiers ---- */

static void assert_refused(afc_status status, const char *cause) {
  assert_int_equal(status, AFC_ERROR_COMPILE);
  if (!strstr(afc_last_error(), cause))
    fail_msg("no \"%s\" in \"%s\"", cause, afc_last_error());
}

static void each_form_has_a_verifier(void **state) {
  (void)state;
  plan *p = plan_for(&cpu, AFC_ARRAYS(centred(zeros(AFC_DIMS(2, 16385)), 1)));
  output *result = &p->steps.at[1].writes.at[0];
  result->donor = 0;
  assert_refused(plan_verify(p), "step 2 of a plan overwrites");
  result->donor = NO_TERM;
  p->steps.at[0].reads.at[0] = 1;
  assert_refused(plan_verify(p), "step 1 of a plan reads");

  kernel *k = &p->steps.at[1].kernel->scheduled;
  k->values[k->value_count - 1].operands[1] = ZERO_INDEX;
  assert_refused(kernel_verify(k), "operand of the wrong kind");

  p->formula.terms.at[1].inputs[0] = 2;
  assert_refused(formula_verify(&p->formula), "term 1 has an input");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      CASE(a_result_overwrites_a_dead_input),
      CASE(the_merge_of_a_split_reduction_is_a_step),
      CASE(a_row_that_is_too_long_to_hold_is_read_again),
      CASE(stores_of_one_kernel_have_their_own_regions),
      CASE(an_update_starts_from_a_copy_while_the_old_array_lives),
      CASE(a_scatter_starts_from_zeros_and_has_a_step_for_each_phase),
      CASE(scans_share_a_kernel_and_a_sort_writes_its_own_result),
#ifdef AFC_HAVE_CUDA
      CASE(the_target_decides_what_fits),
#endif
      CASE(a_schedule_past_the_hardware_gives_way_to_one_that_fits),
      CASE(a_library_call_is_a_step_between_kernels),
      CASE(each_form_has_a_verifier),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
