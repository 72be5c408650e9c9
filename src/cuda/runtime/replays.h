/* Runs the commands of a plan that keeps repeating as CUDA graphs, which the host launches in a
 * fraction of the time. */
#ifndef AFC_CUDA_RUNTIME_REPLAYS_H
#define AFC_CUDA_RUNTIME_REPLAYS_H

#include "cuda/runtime/device.h"

bool can_replay(const gpu *g);

/* The `replay` and the `replay_until` of stream_methods. */
bool cuda_replay(device *d, replay **kept, const command_list *list, replay_cursor *at);
bool cuda_replay_until(device *d, replay **kept, const command_list *list);

#endif
