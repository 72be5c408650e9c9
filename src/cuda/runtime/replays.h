/* Turns a stretch of commands that keeps repeating into a CUDA graph, which the host launches in a
 * fraction of the time. */
#ifndef AFC_CUDA_RUNTIME_REPLAYS_H
#define AFC_CUDA_RUNTIME_REPLAYS_H

#include "cuda/runtime/commands.h"

bool can_replay(const gpu *g);
void replay_begin(device *d, replay **r);
afc_status replay_end(device *d, bool is_whole);

/* Queues the command, or holds it until the stretch ends. */
afc_status replay_submit(cuda_device *d, const command *c, uint64_t *arguments);

#endif
