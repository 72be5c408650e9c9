/* The emitter that both devices share.
 *
 * A skeleton's holes are filled by passes. A pass computes some values at several points at once,
 * its lanes: on a GPU those of one thread, on a CPU a stretch of one loop. What is the same in all
 * lanes is computed once. The rest goes into loops over the lanes, which break wherever an
 * operation takes whole arrays of lanes: a vector load, a packed or vectorized function, a fold. */
#ifndef AFC_KERNEL_EMIT_EMIT_H
#define AFC_KERNEL_EMIT_EMIT_H

#include "kernel/emit/expression.h"

/* All code here may use the lane number, l. */
typedef struct lanes {
  const char *count;
  axis_set varying;
  snippet coordinates[MAX_AXES];
  const char *owner; /* whether to store a value that all lanes share, or NULL to */

  /* A GPU's lanes come in runs of successive points of `run_space`; elsewhere the width is 0. */
  int width;
  space run_space;
  const char *alive;      /* whether this run stores */
  const char *filled;     /* how many lanes of this run lie inside the space; NULL for all */
  const char *all_filled; /* whether every run is full */
} lanes;

typedef struct wish {
  int values[2];
  snippet statement;
} wish;

typedef struct emitter {
  source source;
  bool (*takes_lanes)(const value *op); /* whether <function>_lanes exists and is better */
  lanes lanes;                          /* of the next pass */
  int first_array, array_count;         /* numbers the lane arrays, for devices that place them */
  VECTOR(wish) wishes;
  value_set stores;
  text provisions;
  struct placed_value {
    size_t provided; /* where its code starts in `provisions`, plus one; or 0 */
    bool provided_varies, needed, varies, is_array, is_splat, marked;
    uint8_t form;
    int time, first_use, last_use;
  } values[MAX_VALUES];
} emitter;

/* NULL when out of memory. */
emitter *emit_begin(const kernel *k, const schedule *s, program *p,
                    bool (*takes_lanes)(const value *));
afc_status emit_finish(emitter *e, const char *prelude, const skeleton *parts);

/* Sets the coordinates of the space's axes to `code`, in which $0 is the axis's place in the space.
 */
void emit_coordinates(emitter *e, const space *s, const char *code, bool varying);
void emit_coordinate(emitter *e, int axis, const char *code, bool varying);

/* From now on each of the values is `code`, in which $0 is its id; with NULL it is computed again.
 */
void emit_provide(emitter *e, int id, const char *code, bool varies);
void emit_provide_all(emitter *e, const value_set *values, const char *code, bool varies);

/* What the next pass does in each lane. In a statement, $0 and $1 are the two values. */
void emit_wish(emitter *e, int first, int second, snippet statement);
void emit_wish_stores(emitter *e);

/* For every reduction, with $0 for its id: steps `state` where `condition` holds, if not NULL;
 * and from now on reads its result with `code`. */
void emit_wish_steps(emitter *e, const char *state, const char *condition);
void emit_provide_results(emitter *e, const char *code, bool varies);

void emit_pass(emitter *e, text *out);

/* A pass for the first lane alone. */
void emit_first_lane(emitter *e, text *out);

#endif
