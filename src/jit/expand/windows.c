#include "jit/expand/windows.h"

#include "core/integers.h"

enum { MAX_VIEWS = 32 }; /* so that expanding stays linear */

void windows_range(const windows *w, int axis, int64_t *low, int64_t *high) {
  *low = *high = w->offsets[axis];
  for (const label_part *p = w->parts; p < w->parts + w->part_count; p++)
    if (p->axis == axis)
      *(p->step < 0 ? low : high) += p->step * (p->extent - 1);
}

bool windows_are_spread(const windows *w) {
  for (int axis = 0; axis < w->array->rank; axis++)
    if (w->spacings[axis] > 1)
      return true;
  return false;
}

static bool stays_inside(const windows *w) {
  for (int axis = 0; axis < w->array->rank; axis++) {
    int64_t low, high;
    windows_range(w, axis, &low, &high);
    if (low < 0 || high >= w->array->words[axis])
      return false;
  }
  return true;
}

static const axis_map *maps_of(const node *view) { return (const axis_map *)node_parameters(view); }

static bool has_windows(const node *n) {
  for (int axis = 0; n->kind == NODE_VIEW && axis < n->inputs[0]->rank; axis++)
    if (maps_of(n)[axis].window != NO_AXIS)
      return true;
  return false;
}

static bool is_plain_cast(const node *n) {
  return n->kind == NODE_OP && n->op == OP_cast && n->rank == n->inputs[0]->rank &&
         n->size == n->inputs[0]->size;
}

static bool lies_over_zeros(const node *n) {
  const node *base = n->inputs[0];
  return n->kind == NODE_OVERLAY && base->kind == NODE_CONSTANT && !base->is_symbolic &&
         !base->bits;
}

/* Each of these three moves from a node to its input, or gives false. */
static bool pass_view(const windows *from, windows *to) {
  const axis_map *maps = maps_of(from->array);
  int moved[MAX_PARTS] = {0};
  for (int axis = 0; axis < to->array->rank; axis++) {
    const axis_map *m = &maps[axis];
    if (m->divisor != 1)
      return false;
    to->offsets[axis] = m->offset +
                        (m->source == NO_AXIS ? 0 : m->step * from->offsets[m->source]) +
                        (m->window == NO_AXIS ? 0 : from->offsets[m->window]);
    for (int i = 0; i < from->part_count; i++) {
      const label_part *p = &from->parts[i];
      if (p->axis != m->source && p->axis != m->window)
        continue;
      moved[i]++;
      to->parts[i].axis = axis;
      to->parts[i].step *= p->axis == m->source ? m->step : 1;
      to->parts[i].slides |= m->window != NO_AXIS;
    }
  }
  for (int i = 0; i < from->part_count; i++)
    if (moved[i] != 1) /* a broadcast or a diagonal */
      return false;
  return stays_inside(to);
}

/* Places a part, whose step counts elements of the flat array. What would pass the end of its axis
 * becomes a new part. */
static bool place_part(windows *w, label_part *p, const int64_t *strides) {
  int axis = 0;
  while (axis < w->array->rank && strides[axis] > abs64(p->step))
    axis++;
  if (axis == w->array->rank || p->step % strides[axis])
    return false;
  label_part whole = *p;
  p->axis = axis;
  p->step /= strides[axis];
  int64_t length = w->array->words[axis], step = abs64(p->step);
  if (step * (p->extent - 1) < length)
    return true;
  p->extent = length / step;
  if (length % step || p->extent < 2 || whole.extent % p->extent || w->part_count == MAX_PARTS)
    return false;
  whole.unit *= p->extent;
  whole.step *= p->extent;
  whole.extent /= p->extent;
  w->parts[w->part_count++] = whole;
  return true;
}

static bool pass_reshape(const windows *from, windows *to) {
  int64_t above[AFC_MAX_DIMS], below[AFC_MAX_DIMS], offset = 0;
  dense_strides(from->array->rank, from->array->words, above);
  dense_strides(to->array->rank, to->array->words, below);
  for (int axis = 0; axis < from->array->rank; axis++)
    offset += from->offsets[axis] * above[axis];
  for (int axis = 0; axis < to->array->rank; axis++)
    to->offsets[axis] = offset / below[axis] % to->array->words[axis];
  for (label_part *p = to->parts; p < to->parts + to->part_count; p++)
    p->step *= above[p->axis];
  for (label_part *p = to->parts; p < to->parts + to->part_count; p++)
    if (!place_part(to, p, below))
      return false;
  return stays_inside(to);
}

static void pass_zeros(windows *w) {
  const placement *places = (const placement *)node_parameters(w->array);
  w->array = w->array->inputs[1];
  for (int axis = 0; axis < w->array->rank; axis++) {
    w->offsets[axis] -= places[axis].start;
    w->spacings[axis] = w->array->words[axis] > 1 ? places[axis].step : 1;
  }
}

/* The caller casts the array straight to the factor's dtype, so only one cast may change it. */
static bool pass_node(windows *w, afc_dtype dtype) {
  const windows from = *w;
  const node *n = w->array;
  w->array = n->inputs[0];
  if (is_plain_cast(n))
    return n->dtype == dtype || n->dtype == w->array->dtype;
  return n->kind == NODE_VIEW ? pass_view(&from, w)
                              : n->kind == NODE_RESHAPE && pass_reshape(&from, w);
}

static bool is_over_windows(const node *n) {
  for (int i = 0; i < MAX_VIEWS && (node_kinds[n->kind].is_view || is_plain_cast(n)); i++) {
    if (has_windows(n))
      return true;
    n = n->inputs[0];
  }
  return false;
}

bool find_windows(const factor *f, bool sees_zeros, windows *found) {
  if (!is_over_windows(f->array))
    return false;
  windows w = {.array = f->array};
  for (int axis = 0; axis < AFC_MAX_DIMS; axis++)
    w.spacings[axis] = 1;
  for (int axis = 0; axis < f->array->rank; axis++)
    if (f->array->words[axis] > 1)
      w.parts[w.part_count++] =
          (label_part){f->labels.at[axis], axis, 1, f->array->words[axis], 1, false};
  if (w.part_count > __builtin_popcountll(labels_of(f))) /* a diagonal */
    return false;
  bool is_found = false;
  for (int i = 0; i < MAX_VIEWS; i++) {
    if (is_found && sees_zeros && lies_over_zeros(w.array)) {
      pass_zeros(&w);
      *found = w;
      break;
    }
    bool slides = has_windows(w.array);
    if (!pass_node(&w, f->array->dtype))
      break;
    if (slides)
      *found = w;
    is_found |= slides;
  }
  /* A copy of a view hides how the elements lie. */
  const node *n = is_found ? found->array : NULL;
  if (n && is_plain_cast(n) && n->dtype == n->inputs[0]->dtype && n->inputs[0]->kind == NODE_VIEW)
    found->array = n->inputs[0];
  return is_found;
}
