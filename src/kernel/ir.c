#include "kernel/ir.h"

#include <string.h>

#include "core/integers.h"

value value_of_kind(value_kind kind, afc_dtype dtype, int64_t constant) {
  return (value){.kind = kind,
                 .dtype = dtype,
                 .operands = {NO_VALUE, NO_VALUE, NO_VALUE},
                 .constant = constant};
}

void kernel_reset(kernel *k) {
  k->axis_count = k->value_count = k->addend_count = 0;
  k->reduced = 0;
  k->overflowed = false;
  memset(k->lookup, 0, sizeof k->lookup);
  kernel_add(k, value_of_kind(VALUE_SUM, AFC_I64, 0), NULL);
}

int input_count(const value *v) {
  int count = v->addend_count;
  for (int i = 0; i < COUNT_OF(v->operands); i++)
    count += v->operands[i] != NO_VALUE;
  return count;
}

int input_at(const kernel *k, const value *v, int which) {
  return v->kind == VALUE_SUM ? k->addends[v->first_addend + which].atom : v->operands[which];
}

static uint64_t mix(uint64_t hash, int64_t word) {
  hash = (hash ^ (uint64_t)word) * 0x9e3779b97f4a7c15U;
  return hash ^ hash >> 32;
}

static uint64_t hash_value(const value *v, const addend *addends) {
  uint64_t hash = mix(mix(0, v->kind << 16 | v->op << 8 | v->dtype), v->constant);
  for (int i = 0; i < COUNT_OF(v->operands); i++)
    hash = mix(hash, v->operands[i]);
  for (int i = 0; i < v->addend_count; i++)
    hash = mix(mix(hash, addends[i].atom), addends[i].scale);
  return hash;
}

static bool is_same(const kernel *k, const value *known, const value *v, const addend *addends) {
  if (known->kind != v->kind || known->op != v->op || known->dtype != v->dtype ||
      known->constant != v->constant || known->addend_count != v->addend_count ||
      memcmp(known->operands, v->operands, sizeof v->operands) != 0)
    return false;
  const addend *theirs = &k->addends[known->first_addend];
  for (int i = 0; i < v->addend_count; i++)
    if (theirs[i].atom != addends[i].atom || theirs[i].scale != addends[i].scale)
      return false;
  return true;
}

static void derive_axes(const kernel *k, value *v) {
  v->axes = v->kind == VALUE_AXIS ? axis_bit((int)v->constant) : 0;
  FOR_INPUTS (input, k, v)
    v->axes |= k->values[input].axes;
  if (v->kind == VALUE_REDUCE)
    v->axes = all_axes(k) & ~k->reduced;
}

int kernel_add(kernel *k, value v, const addend *addends) {
  size_t at = hash_value(&v, addends) % COUNT_OF(k->lookup);
  for (; k->lookup[at]; at = (at + 1) % COUNT_OF(k->lookup))
    if (is_same(k, &k->values[k->lookup[at] - 1], &v, addends))
      return k->lookup[at] - 1;
  if (k->value_count == MAX_VALUES || k->addend_count + v.addend_count > MAX_ADDENDS) {
    k->overflowed = true;
    return ZERO_INDEX;
  }
  v.first_addend = k->addend_count;
  for (int i = 0; i < v.addend_count; i++)
    k->addends[k->addend_count++] = addends[i];
  derive_axes(k, &v);
  k->values[k->value_count++] = v;
  k->lookup[at] = (uint16_t)k->value_count;
  return k->value_count - 1;
}

bool set_is_empty(const value_set *s) { return memcmp(s, &(value_set){0}, sizeof *s) == 0; }

void set_add_inputs(const kernel *k, value_set *s) {
  for (int id = k->value_count - 1; id >= 0; id--)
    if (set_has(s, id))
      FOR_INPUTS (input, k, &k->values[id])
        set_add(s, input);
}

/* With no reduction left, the axes that only reductions ran along go. They are the last ones. */
static void drop_idle_axes(kernel *k) {
  axis_set idle = k->reduced;
  FOR_VALUES (v, k) {
    if (v->kind == VALUE_REDUCE)
      return;
    idle &= ~v->axes;
  }
  k->axis_count -= __builtin_popcountll(idle);
  k->reduced = 0;
}

void kernel_prune(kernel *k) {
  value_set needed = {0};
  set_add(&needed, ZERO_INDEX);
  FOR_VALUES (v, k) {
    if (v->kind == VALUE_STORE)
      set_add(&needed, id_of(k, v));
  }
  set_add_inputs(k, &needed);

  uint16_t *renumbered = k->lookup;
  int kept = 0;
  for (int id = 0; id < k->value_count; id++) {
    if (!set_has(&needed, id))
      continue;
    value v = k->values[id];
    for (int i = 0; i < input_count(&v); i++) {
      int *input = v.kind == VALUE_SUM ? &k->addends[v.first_addend + i].atom : &v.operands[i];
      *input = renumbered[*input];
    }
    renumbered[id] = (uint16_t)kept;
    k->values[kept++] = v;
  }
  k->value_count = kept;
  drop_idle_axes(k);
}

int64_t kernel_points(const kernel *k, axis_set axes) {
  int64_t points = 1;
  for (int axis = 0; axis < k->axis_count; axis++)
    if (axes & axis_bit(axis) && __builtin_mul_overflow(points, k->extents[axis], &points))
      return INT64_MAX;
  return points;
}

int64_t kernel_cost(const kernel *k) {
  int64_t cost = 0;
  FOR_VALUES (v, k) {
    cost += v->kind == VALUE_OP ? op_table[v->op].cost : v->kind >= VALUE_LOAD;
  }
  return cost;
}
