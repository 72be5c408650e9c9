/* Writes the phases of a batched kernel, for both devices. */
#ifndef AFC_KERNEL_EMIT_BATCHED_H
#define AFC_KERNEL_EMIT_BATCHED_H

#include "kernel/emit/emit.h"

/* A pass over the points of some axes, which fills tiles or makes stores. Its loops are those axes,
 * with neighbours merged. The counter of a loop stands in for that of its innermost axis. */
typedef struct tile_pass {
  uint32_t tiles;
  value_set stores, needed;
  int64_t points;
  int loop_count;
  struct pass_loop {
    int axis;
    int64_t extent;
    int64_t instance_points; /* of each instance, in the loop that has the instances of a pass that
                                stores */
  } loops[MAX_TILE_RANK];
} tile_pass;

/* A back end's code for a pass and for any other way to fill a tile, and its line between two
 * phases. */
typedef struct batched_methods {
  void (*write_pass)(emitter *, const tile_pass *, text *);
  void (*write_tile)(emitter *, const tile *, text *);
  const char *barrier;
} batched_methods;

/* Counts the blocks, and adds the arguments `outputs` and `batch`. */
void size_batched(sizes *s);

/* Fills the hole "body". The skeleton has the batch's coordinates in `at`, and the tiles' memory in
 * `on_chip`. */
void emit_batched(emitter *e, const batched_methods *methods);

/* Has the next pass make the stores, and where `condition` holds, fill the tiles at this position.
 */
void request_tile_pass(emitter *e, const tile_pass *pass, const char *condition,
                       const char *position);

/* Writes the routine of a solved tile, for so many threads, of which this one is `thread`. */
void write_solved(emitter *e, const tile *t, const char *thread, int threads, text *out);

/* Code for where `counter`, which counts the points of the loops, lies in a factor or a result. */
void write_tile_offset(const tile_loops *loops, int operand, const char *counter, text *out);

#endif
