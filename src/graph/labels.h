/* Arrays whose axes have labels, as in Einstein's notation. */
#ifndef AFC_GRAPH_LABELS_H
#define AFC_GRAPH_LABELS_H

#include "graph/node.h"

enum { MAX_LABELS = 64 };
typedef uint64_t label_set;

typedef struct labels {
  int count;
  uint8_t at[MAX_LABELS];
} labels;

/* An array with a label on each axis, whose extent is the label's or 1. A repeat is a diagonal. */
typedef struct factor {
  node *array;
  labels labels;
} factor;

static inline bool has_label(label_set set, int label) { return set >> label & 1; }

/* The labels along which the factor varies. */
label_set labels_of(const factor *f);

/* Appends those of `from` that are in the set and not yet in the list. */
void labels_append(labels *list, const labels *from, label_set set);

/* The place of a label that is in the list. */
int labels_find(const labels *list, int label);

label_set labels_as_set(const labels *list);
afc_dims labels_shape(const labels *list, const int64_t *extents);
double labels_size(label_set set, const int64_t *extents);

/* A view with an axis for each label of `to`, of extent 1 where the factor does not vary. */
afc_status factor_arrange(graph *g, factor *f, const labels *to);

#endif
