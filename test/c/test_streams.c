/* The caller's streams, CUDA context, host memory and CUDA graphs. */
#include "support/expressions.h"
#include "support/gpu.h"

#include <pthread.h>

static void *use_new_stream(void) {
  require_gpu();
  void *stream = new_stream();
  assert_ok(afc_set_stream(context, stream));
  return stream;
}

/* ---- Streams ---- */

TEST(the_cpu_has_no_streams) {
  open_context("cpu");
  assert_null(afc_stream(context));
  assert_fails(afc_set_stream(context, NULL), DEVICE, "afc_set_stream");
}

TEST(a_context_starts_on_its_own_stream_and_takes_any_other) {
  require_gpu();
  assert_non_null(afc_stream(context));
  afc_array a = evaluated(plus(I32(1, 2, 3), 1));
  void *streams[] = {new_stream(), NULL, new_stream()};
  FOR_EACH (stream, streams) {
    assert_ok(afc_set_stream(context, *stream));
    assert_ptr_equal(afc_stream(context), *stream);
    a = evaluated(plus(a, 1));
  }
  assert_i32(a, 5, 6, 7);
}

TEST(work_is_ordered_between_the_callers_own_copies) {
  void *stream = use_new_stream();
  afc_array fresh = guarded(I32(4, 5, 6)), x = guarded(I32(1, 2, 3)), y = written(plus(x, 1));
  afc_array out = guarded(I32(0, 0, 0));
  void *x_data = (void *)afc_data(x), *out_data = (void *)afc_data(out);
  const void *fresh_data = afc_data(fresh), *y_data = afc_data(y);
  close_gate(stream);
  CUDA(cuMemcpyAsync(x_data, fresh_data, 12, stream));
  assert_ok(afc_eval_into(y, plus(x, 1)));
  CUDA(cuMemcpyAsync(out_data, y_data, 12, stream));
  open_gate();
  CUDA(cuStreamSynchronize(stream));
  assert_i32(out, 5, 6, 7);
}

/* Evaluations with a result, scratch memory, a cut and a staged write. */
static void queue_work(afc_array x, afc_array window) {
  afc_scope scope = afc_scope_begin(context);
  assert_non_null(afc_data(afc_subtract(x, afc_max(x, AFC_ALL_AXES, false))));
  assert_ok(afc_eval_into(window, afc_flip(window, AFC_ALL_AXES)));
  assert_ok(afc_scope_end(scope));
}

TEST(evaluating_and_changing_streams_never_wait) {
  void *first = use_new_stream(), *second = new_stream();
  afc_array x = samples(AFC_I32, 1, AFC_DIMS(100000)), window = guarded(I32(1, 2, 3));
  queue_work(x, window);
  close_gate(first);
  queue_work(x, window);
  assert_ok(afc_set_stream(context, second));
  queue_work(x, window);
  open_gate();
  assert_i32(window, 3, 2, 1);
}

TEST_AT_BOTH_WIDTHS(a_released_input_is_not_reused_too_early_on_another_stream) {
  enum { LENGTH = 100000 };
  void *b = use_new_stream(), *a = new_stream();
  for (int round = 0; round < 2; round++) { /* the first warms up */
    afc_scope scope = afc_scope_begin(context);
    assert_ok(afc_set_stream(context, b));
    afc_array input = evaluated(afc_ones(context, AFC_I32, AFC_DIMS(LENGTH)));
    assert_ok(afc_sync(context));
    if (round)
      close_gate(b);
    afc_array sum = evaluated(total(input));
    assert_ok(afc_release(input));
    assert_ok(afc_set_stream(context, a));
    evaluated(afc_zeros(context, AFC_I32, AFC_DIMS(LENGTH)));
    if (round)
      open_gate();
    CUDA(cuStreamSynchronize(a));
    assert_i64(sum, LENGTH);
    assert_ok(afc_scope_end(scope));
  }
}

TEST(a_copy_waits_for_the_other_contexts_stream) {
  require_gpu();
  afc_context *other = afc_open(NULL);
  afc_array source = plus(afc_copy(other, I32(1, 2, 3)), 1), copy = afc_copy(context, source);
  assert_ok(afc_release(source));
  assert_ok(afc_from_host(other, (int32_t[]){7, 8, 9}, AFC_I32, AFC_DIMS(3)));
  afc_close(other);
  assert_i32(copy, 2, 3, 4);
}

/* ---- The caller's context and memory ---- */

static void *current_cuda_context(void) {
  void *current = &current;
  assert_int_equal(driver()->cuCtxGetCurrent(&current), 0);
  return current;
}

static void use_much_of_the_library(void) {
  open_context(NULL);
  assert_i64(total(plus(I32(1, 2, 3), 1)), 9);
  assert_fails(afc_eval(afc_ones(context, AFC_U8, AFC_DIMS(1LL << 40))), MEMORY, "");
  assert_ok(afc_trim(context));
}

TEST(the_current_cuda_context_is_left_as_it_was) {
  require_gpu();
  use_much_of_the_library();
  assert_null(current_cuda_context());
  enter_cuda();
  void *ours = current_cuda_context();
  use_much_of_the_library();
  assert_ptr_equal(current_cuda_context(), ours);
  leave_cuda(HERE, 0);
  assert_null(current_cuda_context());
}

static void free_pinned(void *memory) { CUDA(cuMemFreeHost(memory)); }

TEST(pinned_host_memory_is_wrapped_and_pageable_memory_refused) {
  require_gpu();
  int32_t pageable[] = {1, 2, 3};
  assert_fails(afc_wrap(context, pageable, AFC_I32, AFC_DIMS(3), NULL), ARGUMENT, "afc_wrap");
  void *pinned = NULL;
  CUDA(cuMemAllocHost_v2(&pinned, sizeof pageable));
  at_test_end(free_pinned, pinned);
  copy_memory(pinned, pageable, sizeof pageable);
  assert_i32(plus(afc_wrap(context, pinned, AFC_I32, AFC_DIMS(3), NULL), 1), 2, 3, 4);
}

/* ---- Graphs ---- */

static void destroy_executable(void *executable) { CUDA(cuGraphExecDestroy(executable)); }

static void begin_capture(void) {
  CUDA(cuStreamBeginCapture_v2(afc_stream(context), CAPTURE_MODE_GLOBAL));
}

static void *end_capture(void) {
  void *graph = NULL, *executable = NULL;
  CUDA(cuStreamEndCapture(afc_stream(context), &graph));
  CUDA(cuGraphInstantiateWithFlags(&executable, graph, 0));
  CUDA(cuGraphDestroy(graph));
  at_test_end(destroy_executable, executable);
  return executable;
}

static void replay(void *executable) { CUDA(cuGraphLaunch(executable, afc_stream(context))); }

TEST(a_write_is_captured_and_replayed) {
  use_new_stream();
  afc_array x = guarded(I32(1, 2, 3));
  assert_ok(afc_eval_into(x, plus(x, 1)));
  begin_capture();
  afc_status first = afc_eval_into(x, plus(x, 10)), second = afc_eval_into(x, plus(x, 100));
  void *graph = end_capture();
  assert_ok(first);
  assert_ok(second);
  assert_i32(x, 2, 3, 4);
  replay(graph);
  replay(graph);
  assert_i32(x, 222, 223, 224);
}

TEST(a_call_is_captured_and_a_loop_is_refused) {
  use_new_stream();
  afc_array x = guarded(I32(1, 2, 3)), given = afc_placeholder(context, AFC_I32, AFC_DIMS(3)), y, z;
  afc_function f = afc_compile(AFC_ARRAYS(given), AFC_ARRAYS(plus(given, 10)));
  assert_ok(afc_call(f, 1, &z, AFC_ARRAYS(I32(0, 0, 0))));
  begin_capture();
  afc_call(f, 1, &y, AFC_ARRAYS(x));
  afc_status called = afc_eval_into(x, y), pending = afc_eval_into(x, z);
  afc_status looped = afc_iterate(f, (afc_loop){2, .carried = 1}, 1, &y, AFC_ARRAYS(x));
  void *graph = end_capture();
  assert_ok(called);
  assert_int_equal(pending, AFC_ERROR_DEVICE);
  assert_fails(looped, DEVICE, "cannot be captured");
  replay(graph);
  replay(graph);
  assert_i32(x, 21, 22, 23);
  assert_i32(z, 10, 10, 10);
}

TEST(a_graph_keeps_its_scratch_and_its_inputs_to_itself) {
  enum { LENGTH = 100000 };
  use_new_stream();
  afc_array ones = afc_ones(context, AFC_I64, AFC_DIMS(LENGTH)), x = guarded(ones);
  assert_ok(afc_release(ones));
  afc_scope scope = afc_scope_begin(context);
  afc_array value = afc_add(afc_add(afc_flip(x, AFC_ALL_AXES), total(x)), ARRAY(AFC_I64, 5));
  assert_ok(afc_eval_into(x, value));
  begin_capture();
  afc_status status = afc_eval_into(x, value);
  void *graph = end_capture();
  assert_ok(status);
  assert_ok(afc_scope_end(scope));

  assert_ok(afc_trim(context));
  assert_counter(BYTES_IN_USE, 0);
  assert_true(counter(BYTES_RESERVED) > 0);
  afc_array bystanders[] = {samples(AFC_I64, 1, AFC_DIMS(1)), samples(AFC_I64, 1, AFC_DIMS(32)),
                            samples(AFC_I64, 1, AFC_DIMS(LENGTH))};
  replay(graph);
  assert_each(x, (LENGTH + 6LL) * (LENGTH + 1) + 5);
  FOR_EACH (bystander, bystanders)
    assert_each(*bystander, sample(1, i));
}

TEST(a_graph_sees_the_old_values_of_an_array_that_is_updated) {
  use_new_stream();
  afc_array a = samples(AFC_I32, 1, AFC_DIMS(100)), copy = guarded(a);
  begin_capture();
  afc_status status = afc_eval_into(copy, a);
  void *graph = end_capture();
  assert_ok(status);
  assert_ok(afc_replace(&a, afc_with_slice(a, AFC_RANGES({5, 6, 1}), afc_int(-1))));
  assert_each(a, i == 5 ? -1 : sample(1, i));
  replay(graph);
  assert_each(copy, sample(1, i));
}

/* Each replay must clear the workspaces again. */
TEST(scans_puts_and_sorts_are_captured_and_replayed) {
  enum { LENGTH = 9000 };
  use_new_stream();
  afc_array x = guarded(afc_ones(context, AFC_F32, AFC_DIMS(LENGTH)));
  afc_array backwards = afc_argsort(cumsum(afc_astype(x, AFC_F64), 0), 0, true);
  afc_array value = PUT(x, backwards, count_to(LENGTH, AFC_F32), ADD);
  assert_ok(afc_eval_into(x, value));
  begin_capture();
  afc_status status = afc_eval_into(x, value);
  void *graph = end_capture();
  assert_ok(status);
  assert_each(x, 1 + (LENGTH - 1 - i));
  replay(graph);
  replay(graph);
  assert_each(x, 1 + 3 * (LENGTH - 1 - i));
}

TEST(selections_and_factorizations_say_that_they_wait_and_leave_the_capture_valid) {
  const char *cause = "this call may wait, so it cannot be captured";
  use_new_stream();
  afc_array x = guarded(I32(0, 1)), stored = I32(3, 0);
  assert_ok(afc_eval_into(x, plus(x, 1)));
  begin_capture();
  const afc_array inputs[] = {x, stored};
  FOR_EACH (a, inputs) {
    assert_fails(afc_flatnonzero(*a), DEVICE, cause);
    assert_fails(afc_extract(*a, *a), DEVICE, cause);
    assert_fails(afc_compress(*a, RESHAPE(*a, 2, 1), 0), DEVICE, cause);
    assert_fails(afc_unique(*a).values, DEVICE, cause);
    assert_fails(afc_qr(RESHAPE(*a, 2, 1)).r, DEVICE, cause);
  }
  assert_ok(afc_eval_into(x, plus(x, 1)));
  replay(end_capture());
  assert_i32(x, 2, 3);
}

static void *capture_write(afc_array target, afc_array value) {
  begin_capture();
  afc_status status = afc_eval_into(target, value);
  void *graph = NULL, *executable = NULL;
  CUDA(cuStreamEndCapture(afc_stream(context), &graph));
  assert_ok(status);
  CUDA(cuGraphInstantiateWithFlags(&executable, graph, 0));
  CUDA(cuGraphDestroy(graph));
  return executable;
}

TEST(a_captured_product_keeps_its_workspace) {
  use_new_stream();
  afc_array a = guarded(afc_ones(context, AFC_F32, AFC_DIMS(64, 64))), result = guarded(a);
  void *first = capture_write(result, afc_matmul(a, a)),
       *second = capture_write(result, afc_matmul(a, a));
  at_test_end(destroy_executable, second);
  destroy_executable(first);
  afc_array others[3];
  FOR_EACH (other, others)
    *other = evaluated(afc_ones(context, AFC_U8, AFC_DIMS(128 * KIB)));
  replay(second);
  assert_each(result, 64);
  FOR_EACH (other, others)
    assert_each(*other, 1);
}

TEST(a_captured_transform_keeps_its_plan) {
  use_new_stream();
  afc_array x = guarded(afc_ones(context, AFC_F64, AFC_DIMS(6, 10))), result = guarded(x);
  afc_array spectrum = times(afc_rfft(x, AFC_ALL_AXES), 3);
  void *graph = capture_write(result, afc_irfft(spectrum, AFC_ALL_AXES, 10));
  at_test_end(destroy_executable, graph);
  afc_array ones = evaluated(afc_ones(context, AFC_C64, AFC_DIMS(64)));
  FOR_PASSES (n, 40)
    assert_ok(afc_eval(afc_fft(SLICE(ones, {0, n + 2, 1}), AFC_ALL_AXES)));
  replay(graph);
  assert_each_near(result, 1e-14, 3);
}

TEST(a_transform_follows_a_change_of_stream) {
  require_gpu();
  afc_array ones = evaluated(afc_ones(context, AFC_C128, AFC_DIMS(on_standin() ? 101 : 10007)));
  afc_array results[2];
  FOR_EACH (result, results) {
    assert_ok(afc_set_stream(context, new_stream()));
    *result = evaluated(afc_fft(ones, AFC_ALL_AXES));
  }
  FOR_EACH (result, results)
    assert_each_near(afc_abs(*result), 1e-9, i ? 0 : afc_size(ones));
}

TEST(a_long_chain_stays_pending_during_a_capture) {
  use_new_stream();
  afc_array x = I32(0), result = guarded(x);
  begin_capture();
  for (int i = 0; i < 600; i++) {
    afc_scope scope = afc_scope_begin(context);
    afc_replace(&x, plus(x, 1));
    afc_scope_end(scope);
  }
  afc_status status = afc_eval_into(result, x);
  void *graph = end_capture();
  assert_ok(status);
  assert_i32(x, 600);
  replay(graph);
  assert_i32(result, 600);
}

TEST(calls_that_cannot_be_captured_say_so_and_leave_the_capture_valid) {
  use_new_stream();
  afc_array x = guarded(I32(1)), stored = I32(7), pending = plus(stored, 1);
  assert_ok(afc_eval_into(x, plus(x, 1)));
  double seconds;
  int32_t element = 0;
  begin_capture();
  assert_fails(afc_eval(pending), DEVICE, "capture");
  assert_fails(afc_sync(context), DEVICE, "capture");
  assert_fails(afc_trim(context), DEVICE, "capture");
  assert_fails(afc_to_host(stored, &element, sizeof element), DEVICE, "capture");
  assert_fails(afc_item(stored, &seconds), DEVICE, "capture");
  assert_fails(afc_from_host(context, &element, AFC_I32, AFC_NO_DIMS), DEVICE, "capture");
  assert_fails(afc_copy(context, stored), DEVICE, "capture");
  assert_fails(afc_timer_start(context), DEVICE, "capture");
  assert_ok(afc_eval_into(x, plus(x, 1)));
  replay(end_capture());
  assert_i32(x, 3);
  assert_i32(pending, 8);
}

TEST(a_capture_survives_a_write_that_was_not_warmed_up) {
  use_new_stream();
  afc_array x = guarded(ARRAY(AFC_U16, 1, 2, 3));
  begin_capture();
  afc_status status = afc_eval_into(x, afc_square(afc_flip(x, AFC_ALL_AXES)));
  replay(end_capture());
  if (status == AFC_OK)
    assert_array(x, AFC_U16, 9, 4, 1);
  else
    assert_fails(status, DEVICE, "capture");
}

TEST(a_profile_leaves_a_capture_alone) {
  require_gpu();
  assert_ok(afc_set_stream(context, new_stream()));
  afc_array window = guarded(I32(1)), next = plus(window, 1);
  assert_ok(afc_profile_start(context));
  assert_ok(afc_eval_into(window, next));
  begin_capture();
  assert_ok(afc_eval_into(window, next));
  assert_fails(afc_profile_stop(context, stdout), DEVICE, "captured");
  end_capture();
  FILE *file = fopen(scratch_path("profile"), "w");
  assert_ok(afc_profile_stop(context, file));
  fclose(file);
  assert_contains(read_file(scratch_path("profile")), ": 1 launches");
}

static void *add_one_in_place(void *array) {
  afc_array *a = array;
  *a = evaluated(plus(*a, 1));
  return NULL;
}

TEST(the_stream_of_each_thread_follows_the_context) {
  require_gpu();
  assert_ok(afc_set_stream(context, (void *)STREAM_PER_THREAD));
  afc_array a = evaluated(count_to(on_standin() ? 100 : 4 * MIB, AFC_I32));
  for (int turn = 0; turn < 3; turn++) {
    pthread_t thread;
    add_one_in_place(&a);
    assert_int_equal(pthread_create(&thread, NULL, add_one_in_place, &a), 0);
    pthread_join(thread, NULL);
  }
  assert_each(a, i + 6);
}

CHILD(use_a_stream_of_another_cuda_context) {
  open_context(NULL);
  int (*create)(void **, unsigned, int) = driver_symbol("cuCtxCreate_v2");
  void *other = NULL, *stream = NULL;
  assert_int_equal(create(&other, 0, 0), 0);
  assert_int_equal(driver()->cuStreamCreate(&stream, 0), 0);
  assert_fails(afc_set_stream(context, stream), ARGUMENT, "another GPU or CUDA context");
  assert_i32(plus(I32(1), 1), 2);
}

TEST(a_foreign_stream_is_refused) {
  if (!on_gpu() || on_standin()) /* which tries a second card instead */
    skip();
  run_child(use_a_stream_of_another_cuda_context);
}

CHILD(reset_the_device) {
  afc_context *old[2];
  FOR_EACH (each, old) {
    *each = context = afc_open("cuda:0");
    afc_array a = I32(1, 2);
    assert_i32(plus(a, 1), 2, 3);
    assert_each(afc_matmul(evaluated(afc_ones(context, AFC_F32, AFC_DIMS(64, 64))),
                           evaluated(afc_ones(context, AFC_F32, AFC_DIMS(64, 64)))),
                64);
    assert_int_equal(driver()->cuDevicePrimaryCtxReset_v2(0), 0);
    assert_fails(afc_eval(plus(a, 1)), DEVICE, "reset");
  }
  context = afc_open("cuda:0");
  FOR_EACH (each, old) {
    assert_fails(afc_sync(*each), DEVICE, "reset");
    afc_close(*each);
  }
  assert_i32(plus(I32(1, 2), 1), 2, 3);
}

TEST(after_a_reset_old_contexts_fail_and_new_ones_work) {
  require_gpu();
  /* The handles of a library cannot be destroyed once their CUDA context is gone. */
  setenv("LSAN_OPTIONS", "detect_leaks=0", true);
  run_child(reset_the_device);
  unsetenv("LSAN_OPTIONS");
}
