/* A seeded random sequence of calls, valid and not, against a model of handles, scopes and values.
 *
 * Operands are evaluated before they are used, so that every kernel is one of a few. */
#include "support/expressions.h"

enum { STEPS = 20000, SLOTS = 12, CONTEXTS = 2, MAX_SCOPES = 4, MAX_LENGTH = 3 };

typedef struct slot {
  afc_array handle;
  afc_status status; /* what using it gives */
  int owner, depth;  /* its context, and its scope: 0 is the context itself */
  int length;
  uint32_t values[MAX_LENGTH];
} slot;

typedef struct owner {
  afc_context *context;
  int depth;
  afc_scope scopes[MAX_SCOPES], ended_scope;
} owner;

static slot slots[SLOTS];
static owner owners[CONTEXTS];
static int values_read;

static int pick(int count) {
  static unsigned short state[3] = {1, 2, 3};
  return (int)(nrand48(state) % count);
}

static slot *any_slot(void) { return &slots[pick(SLOTS)]; }
static int any_owner(void) { return pick(8) == 0; } /* mostly the first, so that operands match */
static bool is_live(const slot *s) { return s->status == AFC_OK; }
#define assert_status(call, expected) check_status(HERE, status_of(call), expected, "")

static void release_slot(slot *s) {
  assert_status(afc_release(s->handle), s->status);
  if (is_live(s))
    s->status = AFC_ERROR_HANDLE;
}

/* Puts a call's result, which the model says is `made`, in some slot. */
static void store(slot made, afc_array handle) {
  slot *s = any_slot();
  release_slot(s);
  *s = made;
  s->handle = handle;
}

static slot in_innermost_scope(slot s) {
  s.depth = owners[s.owner].depth;
  return s;
}

static void end_handles(int which, int from_depth) {
  FOR_EACH (s, slots)
    if (is_live(s) && s->owner == which && s->depth >= from_depth)
      s->status = AFC_ERROR_HANDLE;
}

/* ---- The calls ---- */

static void create(void) {
  slot made = in_innermost_scope((slot){.owner = any_owner(), .length = pick(MAX_LENGTH + 1)});
  FOR_EACH (value, made.values)
    *value = pick(100);
  store(made,
        afc_from_host(owners[made.owner].context, made.values, AFC_U32, AFC_DIMS(made.length)));
}

static void add(void) {
  const slot *a = any_slot(), *b = any_slot();
  assert_status(afc_eval(a->handle), a->status);
  assert_status(afc_eval(b->handle), b->status);
  slot sum = in_innermost_scope(*a);
  sum.length = a->length == 1 ? b->length : a->length;
  if (!is_live(a) || !is_live(b))
    sum.status = is_live(a) ? b->status : a->status;
  else if (a->owner != b->owner)
    sum.status = AFC_ERROR_ARGUMENT;
  else if (b->length != 1 && b->length != sum.length)
    sum.status = AFC_ERROR_SHAPE;
  for (int i = 0; i < sum.length; i++)
    sum.values[i] = a->values[a->length == 1 ? 0 : i] + b->values[b->length == 1 ? 0 : i];
  store(sum, afc_add(a->handle, b->handle));
}

static void flip(void) {
  const slot *a = any_slot();
  int axis = pick(8) == 0;
  assert_status(afc_eval(a->handle), a->status);
  slot flipped = in_innermost_scope(*a);
  if (is_live(a) && axis == 1)
    flipped.status = AFC_ERROR_ARGUMENT;
  for (int i = 0; i < a->length; i++)
    flipped.values[i] = a->values[a->length - 1 - i];
  store(flipped, afc_flip(a->handle, AFC_DIMS(axis)));
}

static void copy(void) {
  slot copied = *any_slot();
  copied.owner = any_owner();
  store(in_innermost_scope(copied), afc_copy(owners[copied.owner].context, copied.handle));
}

static void alias(void) {
  slot second = in_innermost_scope(*any_slot());
  store(second, afc_alias(second.handle));
}

static void keep(void) {
  slot second = *any_slot();
  second.depth = 0;
  store(second, afc_keep(second.handle));
}

static void release(void) { release_slot(any_slot()); }

static void replace(void) {
  slot *target = any_slot(), value = *any_slot();
  assert_status(afc_replace(&target->handle, value.handle), value.status);
  value.depth = is_live(target) && target->owner == value.owner ? target->depth : 0;
  value.handle = target->handle;
  *target = value;
}

static void begin_scope(void) {
  owner *o = &owners[any_owner()];
  if (o->depth < MAX_SCOPES)
    o->scopes[o->depth++] = afc_scope_begin(o->context);
}

static void end_scope(void) {
  int which = any_owner();
  owner *o = &owners[which];
  assert_status(afc_scope_end(o->ended_scope), AFC_ERROR_HANDLE);
  if (!o->depth)
    return;
  o->ended_scope = o->scopes[o->depth - 1];
  o->depth = pick(o->depth);
  slot result = *any_slot();
  bool returns = is_live(&result) && result.owner == which && result.depth > o->depth;
  end_handles(which, o->depth + 1);
  if (returns)
    store(in_innermost_scope(result), afc_scope_return(o->scopes[o->depth], result.handle));
  else
    assert_ok(afc_scope_end(o->scopes[o->depth]));
}

static void read_values(void) {
  const slot *s = any_slot();
  uint32_t values[MAX_LENGTH];
  assert_status(afc_to_host(s->handle, values, s->length * sizeof *values), s->status);
  if (is_live(s))
    assert_memory_equal(values, s->values, s->length * sizeof *values);
  values_read += is_live(s) ? s->length : 0;
}

static void trim_or_reopen(void) {
  int which = any_owner(), choice = pick(20);
  owner *o = &owners[which];
  if (choice == 0) {
    afc_close(o->context);
    end_handles(which, 0);
    *o = (owner){.context = afc_open(NULL), .ended_scope = o->scopes[0]};
  } else if (choice < 4) {
    assert_ok(afc_trim(o->context));
  }
}

static void compare_with_the_model(void) {
  int64_t handles[CONTEXTS] = {0};
  FOR_EACH (s, slots) {
    assert_status(s->handle, s->status);
    assert_int_equal(afc_size(s->handle), is_live(s) ? s->length : -1);
    handles[s->owner] += is_live(s);
  }
  for (int which = 0; which < CONTEXTS; which++) {
    assert_int_equal(afc_get_counter(owners[which].context, AFC_COUNTER_HANDLES), handles[which]);
    if (!handles[which])
      assert_int_equal(afc_get_counter(owners[which].context, AFC_COUNTER_BYTES_IN_USE), 0);
  }
}

TEST(random_calls_agree_with_the_model) {
  void (*const calls[])(void) = {
      create, create, create,  create,  create,      add,       add,         flip,          copy,
      alias,  keep,   release, replace, begin_scope, end_scope, read_values, trim_or_reopen};
  FOR_EACH (s, slots)
    s->status = AFC_ERROR_HANDLE;
  FOR_EACH (o, owners)
    o->context = afc_open(NULL);
  int steps = on_gpu() ? STEPS / 4 : STEPS;
  for (int step = 0; step < steps; step++) {
    int call = pick(COUNT_OF(calls));
    describe_case(format_text("step %d, call %d", step, call));
    calls[call]();
    compare_with_the_model();
  }
  assert_true(values_read > steps / 100);
  FOR_EACH (o, owners)
    afc_close(o->context);
}
