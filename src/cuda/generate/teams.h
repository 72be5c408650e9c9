/* What the skeletons with teams of threads share. */
#ifndef AFC_CUDA_GENERATE_TEAMS_H
#define AFC_CUDA_GENERATE_TEAMS_H

#include "kernel/emit/states.h"

extern const char embedded_cuda_teams[];

/* The shared memory through which teams merge their states. */
static inline int team_shared_bytes(int threads, state_sizes states) {
  return 2 * threads * states.widest_bytes;
}

static inline void define_team_states(source *src, summation how) {
  define_states(src, how);
  source_constant(src, "STATE_BYTES", measure_states(src->kernel, src->schedule, how).widest_bytes);
}

/* Declares both spaces, and gives the number of results. */
static inline int64_t size_spaces(sizes *s) {
  int64_t outputs = sizes_space(s, "outputs", &s->schedule->outputs, s->extents);
  sizes_index(s, "output_count", outputs);
  sizes_index(s, "reduced_count", sizes_space(s, "reduced", &s->schedule->reduced, s->extents));
  return outputs;
}

#endif
