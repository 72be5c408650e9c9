/* Writes a kernel whose lanes are rows, as one loop along the rows for each stage. A softmax has
 * three: one finds the maximum, the next the sum, and the last stores the results.
 *
 * The skeleton declares the states r<id>[l], and the arrays that are listed here. It defines
 * FOR_STEPS, a loop with the counter `step`, and CARRY_STEPS_OF and ADD_TOTALS for the states. */
#ifndef AFC_KERNEL_EMIT_STAGES_H
#define AFC_KERNEL_EMIT_STAGES_H

#include "kernel/emit/emit.h"

typedef struct stages {
  int last;          /* the stage of the stores */
  value_set per_row; /* what a loop reads and does not change. Each waits in row<id>[l]. */
  value_set kept;    /* what a later loop reads again, at the same step */
  value_set tiles;   /* those of them that have an array tile<id>. The others take one over. */
  struct staged_value {
    uint8_t depth;      /* of the reductions under it, itself included */
    uint8_t first, end; /* the stages that need it */
    int16_t tile;
  } of[MAX_SHORT_ROWS_VALUES];
} stages;

/* Each of the `kept_stores` leaves its elements in a tile, for the skeleton to store. */
void find_stages(const kernel *k, value_set kept_stores, stages *found);

/* `place` is where a lane's element of this step lies in a tile. */
void emit_stages(emitter *e, const stages *s, const char *place, text *out);

#endif
