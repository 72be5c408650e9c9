/* Orders a kernel's loops and chooses the axis of its lanes, for all the schedules. */
#include "jit/schedule/schedule.h"

/* Appends the axes, by falling stride of the access. Those that it ignores come first. */
static void append_sorted(const kernel *k, axis_set axes, const value *access, space *order) {
  space added = space_of(axes);
  int first = order->rank;
  uint64_t keys[MAX_AXES];
  for (int i = 0; i < added.rank; i++) {
    uint64_t key = access ? (uint64_t)access_stride(k, access, added.axes[i]) - 1 : 0;
    int at = order->rank++;
    for (; at > first && keys[at - 1] < key; at--) {
      keys[at] = keys[at - 1];
      order->axes[at] = order->axes[at - 1];
    }
    keys[at] = key;
    order->axes[at] = added.axes[i];
  }
}

void find_spaces(const kernel *k, schedule *s) {
  s->outputs = space_of(all_axes(k) & ~k->reduced);
  s->reduced = space_of(k->reduced);
  s->inner_axis = space_inner(&s->outputs);
}

void arrange(rewriter *w, const value *for_outputs, const value *for_reduced, schedule *s) {
  space order = {0};
  append_sorted(w->kernel, all_axes(w->kernel) & ~w->kernel->reduced, for_outputs, &order);
  append_sorted(w->kernel, w->kernel->reduced, for_reduced, &order);
  axes_arrange(w, &order);
  find_spaces(w->kernel, s);
}

int lane_axis_of(const target_costs *costs, const kernel *k, const schedule *s) {
  int best = space_inner(&s->outputs);
  if (is_tiny(k))
    return best;
  for (int i = s->outputs.rank - 2; i >= 0 && k->extents[best] < costs->min_lanes; i--)
    best = k->extents[s->outputs.axes[i]] > k->extents[best] ? s->outputs.axes[i] : best;
  return best;
}

void add_staged(const value *v, int id, schedule *s) {
  s->staged_bytes += set_has(&s->staged, id) ? 0 : dtype_bytes(v->dtype); /* an index has i64 */
  set_add(&s->staged, id);
}
