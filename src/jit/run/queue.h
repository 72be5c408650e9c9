/* Gives commands to the device, and counts, logs and times them. */
#ifndef AFC_JIT_RUN_QUEUE_H
#define AFC_JIT_RUN_QUEUE_H

#include "jit/plan/plan.h"

struct engine;

/* The run of a plan that some commands come from. */
typedef struct origin {
  plan *plan;
  const int64_t *parameters;
} origin;

typedef struct job {
  struct engine *engine;
  buffer *workspace; /* of the library calls, which may replace it with a larger one; or NULL */
  int step;          /* of the last command that was begun */
} job;

/* Whether commands may go to the device in batches, unseen by the log and the profile. */
bool may_replay(const struct engine *e);

/* `*kept` is what the device keeps between runs of these commands, and starts as NULL. */
afc_status queue_commands(job *j, const command_list *list, replay **kept);

void count_command(struct engine *e, const command *c);

/* ---- Launches of the mover ---- */

/* The engine's mover, which compile_plans must load before it runs. NULL if there is none such. */
mover *mover_of(struct engine *e, mover_kind kind);

/* Adds a move to the list's last command if that can take it, and else to a new one. */
afc_status add_move(struct engine *e, command_list *list, move m);

/* Adds a command that has no moves yet. */
afc_status add_mover(struct engine *e, command_list *list, mover_kind kind);

#endif
