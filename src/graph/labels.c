#include "graph/labels.h"

#include <string.h>

#include "graph/views.h"

label_set labels_of(const factor *f) {
  label_set set = 0;
  for (int axis = 0; axis < f->labels.count; axis++)
    set |= (label_set)(f->array->words[axis] != 1) << f->labels.at[axis];
  return set;
}

void labels_append(labels *list, const labels *from, label_set set) {
  for (int i = 0; i < from->count; i++)
    if (has_label(set, from->at[i]) && !memchr(list->at, from->at[i], (size_t)list->count))
      list->at[list->count++] = from->at[i];
}

int labels_find(const labels *list, int label) {
  return (int)((const uint8_t *)memchr(list->at, label, (size_t)list->count) - list->at);
}

label_set labels_as_set(const labels *list) {
  label_set set = 0;
  for (int i = 0; i < list->count; i++)
    set |= (label_set)1 << list->at[i];
  return set;
}

afc_dims labels_shape(const labels *list, const int64_t *extents) {
  afc_dims shape = {.count = list->count};
  for (int axis = 0; axis < shape.count; axis++)
    shape.at[axis] = extents[list->at[axis]];
  return shape;
}

double labels_size(label_set set, const int64_t *extents) {
  double size = 1;
  for (; set; set &= set - 1)
    size *= (double)extents[__builtin_ctzll(set)];
  return size;
}

afc_status factor_arrange(graph *g, factor *f, const labels *to) {
  if (to->count == f->labels.count && memcmp(to->at, f->labels.at, (size_t)to->count) == 0)
    return AFC_OK;
  TRY(rank_check(to->count));
  view v = view_identity(f->array);
  v.shape.count = to->count;
  for (int axis = 0; axis < to->count; axis++)
    v.shape.at[axis] = 1;
  for (int axis = 0; axis < f->labels.count; axis++) {
    const uint8_t *place = memchr(to->at, f->labels.at[axis], (size_t)to->count);
    bool varies = f->array->words[axis] != 1;
    v.maps[axis].source = varies ? place - to->at : NO_AXIS;
    if (varies)
      v.shape.at[place - to->at] = f->array->words[axis];
  }
  *f = (factor){node_view(g, f->array, &v), *to};
  return f->array ? AFC_OK : g->status;
}
