/* DLPack from C: layouts, who owns what, and when deleters run. */
#include "support/expressions.h"
#include "support/gpu.h"

#include <pthread.h>

enum { DEVICE_CPU = 1, DEVICE_CUDA = 2, CODE_INT = 0, CODE_BFLOAT = 4, CODE_COMPLEX = 5 };
enum { FLAG_READ_ONLY = 1 };

/* The layout of DLPack 1.x, with its inner structs written out. */
typedef struct DLManagedTensorVersioned {
  uint32_t major, minor;
  void *manager;
  void (*deleter)(struct DLManagedTensorVersioned *);
  uint64_t flags;
  void *data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} tensor;

static int deletions;

static void count_deletion(tensor *t) {
  (void)t;
  deletions++;
}

/* A vector of i32 over the first `length` of 1 2 3 4 5 6. */
static tensor *new_tensor(int64_t length) {
  tensor *t = temporary(sizeof *t);
  *t = (tensor){.major = 1,
                .deleter = count_deletion,
                .data = (void *)afc_data(guarded(I32(1, 2, 3, 4, 5, 6))),
                .device_type = on_gpu() ? DEVICE_CUDA : DEVICE_CPU,
                .device_id = on_gpu() ? (int32_t)strtol(afc_device(context) + 5, NULL, 10) : 0,
                .rank = 1,
                .code = CODE_INT,
                .bits = 32,
                .lanes = 1,
                .shape = memcpy(temporary(sizeof length), &length, sizeof length)};
  deletions = 0;
  return t;
}

static int deletions_after_sync(void) {
  assert_ok(afc_sync(context));
  return deletions;
}

/* ---- Import ---- */

TEST_AT_BOTH_WIDTHS(an_import_honours_offsets_and_strides) {
  tensor *dense = new_tensor(0), *offset = new_tensor(3), *backwards = new_tensor(3);
  dense->rank = 2;
  dense->shape = (int64_t[]){2, 3};
  offset->byte_offset = 12;
  backwards->byte_offset = 20;
  backwards->strides = (int64_t[]){-2};
  assert_i32(afc_index(afc_from_dlpack(context, dense), 1, 1), 2, 5);
  assert_i32(afc_from_dlpack(context, offset), 4, 5, 6);
  assert_i32(afc_from_dlpack(context, backwards), 6, 4, 2);
}

TEST(a_stride_that_overflows_is_refused_unless_it_is_a_negative_one_of_cupy) {
  tensor *t = new_tensor(3);
  t->strides = (int64_t[]){(int64_t)1 << 62};
  assert_fails(afc_check(afc_from_dlpack(context, t)), LIMIT, "overflows");
  t = new_tensor(3);
  t->byte_offset = 20;
  t->strides = (int64_t[]){((int64_t)1 << 62) - 2};
  if (on_gpu())
    assert_i32(afc_from_dlpack(context, t), 6, 4, 2);
  else
    assert_fails(afc_check(afc_from_dlpack(context, t)), LIMIT, "overflows");
}

TEST(an_import_is_a_window_unless_read_only) {
  tensor *t = new_tensor(3);
  afc_array window = afc_from_dlpack(context, t);
  assert_ptr_equal(afc_data(window), t->data);
  assert_ok(afc_eval_into(window, I32(7, 8, 9)));
  assert_i32(window, 7, 8, 9);
  t = new_tensor(3);
  t->flags = FLAG_READ_ONLY;
  assert_fails(afc_eval_into(afc_from_dlpack(context, t), afc_int(0)), ARGUMENT, "read-only");
}

#define assert_refused(change, status, cause)                 \
  do {                                                        \
    tensor *t = new_tensor(3);                                \
    t->change;                                                \
    assert_fails(afc_from_dlpack(context, t), status, cause); \
    assert_int_equal(deletions_after_sync(), 1);              \
  } while (0)

TEST(a_refused_import_is_deleted) {
  assert_refused(major = 2, ARGUMENT, "version");
  assert_refused(code = CODE_COMPLEX, DTYPE, "");
  assert_refused(lanes = 4, DTYPE, "");
  assert_refused(device_type = on_gpu() ? DEVICE_CPU : DEVICE_CUDA, ARGUMENT, "device");
  assert_refused(rank = 17, LIMIT, "16");
  assert_refused(rank = -1, ARGUMENT, "");
  assert_refused(shape = NULL, ARGUMENT, "NULL");
  assert_refused(shape[0] = -3, SHAPE, "negative");
  assert_refused(byte_offset = 2, ARGUMENT, "align");
  assert_fails(afc_from_dlpack(NULL, new_tensor(3)), ARGUMENT, "NULL");
  assert_int_equal(deletions, 1);
}

TEST(an_import_is_deleted_once_nothing_reads_it) {
  afc_array whole = afc_from_dlpack(context, new_tensor(6));
  afc_array part = SLICE(whole, {0, 3, 1}), pending = plus(part, 1);
  assert_ok(afc_release(whole));
  assert_ok(afc_release(part));
  assert_int_equal(deletions_after_sync(), 0);
  assert_i32(pending, 2, 3, 4);
  assert_int_equal(deletions_after_sync(), 1);
  open_context(NULL);
  assert_int_equal(deletions, 1);
}

TEST(closing_deletes_imports_and_a_deleter_is_optional) {
  tensor *unmanaged = new_tensor(3);
  unmanaged->deleter = NULL;
  assert_ok(afc_from_dlpack(context, unmanaged));
  assert_ok(afc_from_dlpack(context, new_tensor(0)));
  assert_ok(afc_from_dlpack(context, new_tensor(3)));
  open_context(NULL);
  assert_int_equal(deletions, 2);
}

TEST(an_import_outlives_the_queued_work_that_reads_it) {
  require_gpu();
  tensor *t = new_tensor(3);
  afc_array input = afc_from_dlpack(context, t);
  assert_ok(afc_release(evaluated(plus(input, 1))));
  close_gate(afc_stream(context));
  afc_array result = evaluated(plus(input, 1));
  assert_ok(afc_release(input));
  assert_ok(afc_eval(result));
  assert_int_equal(deletions, 0);
  open_gate();
  assert_int_equal(deletions_after_sync(), 1);
  assert_i32(result, 2, 3, 4);
}

/* ---- Export ---- */

static tensor *exported(afc_array a) {
  tensor *t = afc_to_dlpack(a);
  if (!t)
    fail_at(HERE, "%s", afc_last_error());
  return t;
}

static void assert_holds_2_3_4(const tensor *t) {
  int32_t values[3];
  copy_memory(values, (char *)t->data + t->byte_offset, sizeof values);
  assert_memory_equal(values, ((int32_t[]){2, 3, 4}), sizeof values);
}

TEST(an_export_describes_the_array_without_a_copy) {
  afc_array a = samples(AFC_BF16, 1, AFC_DIMS(2, 3));
  tensor *t = exported(a);
  assert_true(t->major == 1 && t->flags == FLAG_READ_ONLY);
  assert_int_equal(t->device_type, on_gpu() ? DEVICE_CUDA : DEVICE_CPU);
  assert_true(t->code == CODE_BFLOAT && t->bits == 16 && t->lanes == 1);
  assert_true(t->rank == 2 && t->shape[0] == 2 && t->shape[1] == 3);
  assert_true(t->strides[0] == 3 && t->strides[1] == 1);
  assert_ptr_equal((char *)t->data + t->byte_offset, afc_data(a));
  t->deleter(t);
  assert_each(a, sample(1, i));
}

TEST(every_dtype_is_imported_as_it_was_exported) {
  for (afc_dtype dtype = AFC_BOOL; dtype <= AFC_F64; dtype++)
    assert_array(afc_from_dlpack(context, exported(ARRAY(dtype, 1, 0))), dtype, 1, 0);
  assert_shape(afc_from_dlpack(context, exported(samples(AFC_F32, 1, AFC_DIMS(0, 3)))), 0, 3);
}

TEST(exported_memory_is_neither_reused_nor_overwritten) {
  afc_array a = plus(I32(1, 2, 3), 1), next = plus(a, 1);
  tensor *t = exported(a);
  assert_ok(afc_release(a));
  assert_i32(next, 3, 4, 5);
  assert_i32(I32(7, 8, 9), 7, 8, 9);
  assert_holds_2_3_4(t);
  t->deleter(t);
}

static void *delete_tensor(void *t) {
  ((tensor *)t)->deleter(t);
  return NULL;
}

TEST(an_export_outlives_its_context_and_is_deleted_on_any_thread) {
  tensor *t = exported(plus(I32(1, 2, 3), 1));
  open_context(NULL);
  assert_holds_2_3_4(t);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, delete_tensor, t), 0);
  pthread_join(thread, NULL);
}

TEST(an_exported_import_keeps_the_first_owner_waiting) {
  tensor *t = exported(SLICE(afc_from_dlpack(context, new_tensor(6)), {1, 4, 1}));
  open_context(NULL);
  assert_holds_2_3_4(t);
  assert_int_equal(deletions, 0);
  t->deleter(t);
  assert_int_equal(deletions, 1);
}
