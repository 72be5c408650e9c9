#include "jit/plan/traffic.h"

#include "core/integers.h"
#include "kernel/access.h"

/* A phase leaves out the arrays that it has no use for. */
static bool is_bound(const program *p, const value *access) {
  FOR_ITEMS (b, p->bindings)
    if (b->kind == BIND_ARRAY && b->number == access->array)
      return true;
  return false;
}

static int first_array_of(const kernel *k, int id) {
  int first = 0;
  while (k->arrays[first].buffer != id)
    first++;
  return first;
}

int64_t kernel_step_bytes(const capture *c, const kernel_step *code) {
  kernel k = code->scheduled;
  kernel_step_extents(code, c->values.at, k.extents);
  k = code->schedule.rim.value_count ? code->schedule.rim : k;
  int64_t total = 0;
  for (int array = 0; array < k.array_count; array++) {
    int id = k.arrays[array].buffer;
    if (first_array_of(&k, id) < array)
      continue;
    int64_t size = node_bytes(captured(c, id)), loaded = 0, stored = 0;
    FOR_VALUES (v, &k) {
      int64_t *bytes = v->kind == VALUE_LOAD ? &loaded : &stored;
      if (is_access(v) && k.arrays[v->array].buffer == id && is_bound(&code->program, v))
        *bytes = min64(*bytes + access_bytes(&k, v), size);
    }
    total = min64(total + loaded + stored, INT64_MAX / 2);
  }
  return total;
}

double kernel_step_points(const capture *c, const kernel_step *code) {
  int64_t extents[MAX_AXES];
  kernel_step_extents(code, c->values.at, extents);
  double points = 1;
  for (int axis = 0; axis < code->scheduled.axis_count; axis++)
    points *= (double)extents[axis];
  return points;
}
