/* The descriptors of cuDNN's stand-in. Each is a bag of attributes. */
#ifndef AFC_TEST_STANDIN_CUDNN_H
#define AFC_TEST_STANDIN_CUDNN_H

#include "numbers.h"

enum { GRAPH_OPS = 801, PACK_IDS = 1000, PACK_POINTERS };
enum { ALIGNMENT = 900, DATA_TYPE, DIMENSIONS, STRIDES, UNIQUE_ID = 906, IS_VIRTUAL, IS_BY_VALUE };
enum { MAX_ATTRIBUTES = 12, MAX_VALUES = 64 };

typedef struct attribute {
  int name;
  int64_t count;
  union {
    int number;
    int64_t integers[MAX_VALUES];
    void *pointers[MAX_VALUES];
  };
} attribute;

typedef struct descriptor {
  int type, count;
  bool is_final;
  const struct engine *engine; /* of a configuration, or of an engine */
  const struct descriptor *graph;
  attribute attributes[MAX_ATTRIBUTES];
} descriptor;

static inline const attribute *get(const descriptor *d, int name) {
  for (int i = 0; i < d->count; i++)
    if (d->attributes[i].name == name)
      return &d->attributes[i];
  standin_abort("a cuDNN descriptor of type %d lacks attribute %d", d->type, name);
}

static inline const descriptor *follow(const descriptor *d, int name) {
  const descriptor *to = get(d, name)->pointers[0];
  if (!to->is_final)
    standin_abort("attribute %d names a cuDNN descriptor that is not final", name);
  return to;
}

bool is_attention(const descriptor *graph);
int queue_attention(CUstream stream, const descriptor *graph, const descriptor *pack);

#endif
