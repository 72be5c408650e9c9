/* Describes the nodes of a walk as a formula. */
#ifndef AFC_JIT_FORMULA_DESCRIBE_H
#define AFC_JIT_FORMULA_DESCRIBE_H

#include "graph/walk.h"
#include "jit/formula/formula.h"

/* What describing a node notes about it. */
typedef struct node_note {
  int64_t outside_references;
  int32_t last_slice;    /* of the slices and updates of this node, or NO_TERM */
  int32_t earlier_slice; /* of the same input */
  bool is_sliced;        /* by more than updates */
  bool has_guards;       /* it selects between arrays, or something under it does */
  bool has_scan;         /* it is a scan, or elementwise work on one */
} node_note;

/* It is kept between evaluations, so that a repeated one allocates nothing. */
typedef struct description {
  walk walk; /* its nodes are numbered as the terms are */
  formula formula;
  VECTOR(int64_t) values; /* of the formula's parameters */
  VECTOR(node_note) notes;
} description;

/* Describes the walk's nodes. The caller then gives the roots their roles. */
afc_status describe_formula(description *c, code_options options, bool has_parameters);

/* Its last stage, which turns the offsets and extents of slices into parameters. */
afc_status describe_slices(description *c);

void description_free(description *c);

static inline node *described_node(const description *c, int id) { return c->walk.order.at[id]; }

#endif
