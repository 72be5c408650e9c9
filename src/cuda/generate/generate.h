/* Fits a schedule to a GPU: chooses what each thread does, and fills that skeleton. */
#ifndef AFC_CUDA_GENERATE_GENERATE_H
#define AFC_CUDA_GENERATE_GENERATE_H

#include "kernel/emit/emit.h"

enum { BLOCK_THREADS = 256, WARP_THREADS = 32, VECTOR_BYTES = 16 };
enum { MULTIPROCESSOR_REGISTERS = 65536 };

/* A block holds at most 512 threads of 32 lanes each, of at least a sector's worth of columns. */
enum { RESIDENT_THREADS = 512, RESIDENT_LANES = 32, MIN_RESIDENT_COLUMNS = 8 };

/* What a schedule is fitted to. */
typedef struct gpu_size {
  int multiprocessors;
  int cluster_blocks; /* the most that can share their memory; 1 before sm_90 */
} gpu_size;

afc_status cuda_generate(const kernel *k, const schedule *s, gpu_size size, program *p);

/* Each fills the holes and the grids, and gives its skeleton. */
skeleton generate_elementwise(emitter *e);
skeleton generate_transposed(emitter *e);
skeleton generate_contraction(emitter *e, int multiprocessors);
skeleton generate_reduction(emitter *e, int multiprocessors);
skeleton generate_resident(emitter *e, int max_parts);

/* For a blocked kernel with one column a thread. */
void share_stencil_loads(emitter *e, int row_axis, int width, text *out);

/* How many lanes fill 16 bytes of the widest access that is contiguous along the axis. Only the
 * values in `among` count, unless it is NULL. */
int run_width(const emitter *e, int axis, const value_set *among);

/* Halves a number of lanes until the unrolled code is of a reasonable size. */
int affordable_lanes(const emitter *e, int lanes);

/* Whether runs of this width can cross the end of a row of the space, or of the space itself. */
bool is_ragged(const emitter *e, const space *s, int width);

/* Makes the next pass move runs of this width through the space. */
void use_runs(emitter *e, const char *count, const space *s, int width, bool ragged);

/* `min_blocks` must fit on a multiprocessor together, which limits a thread's registers. */
void use_grid(emitter *e, int64_t blocks, int threads, int min_blocks);

/* For teams of threads. The first gives the bytes of all the reductions' states. The second
 * declares both spaces, and gives how many blocks it takes to cover the results. */
int use_reductions(emitter *e, bool long_runs);
int64_t use_spaces(emitter *e, int64_t results_per_block);

/* For a kernel whose threads often have no load in flight. The grid must be known. */
void prefetch_inputs(emitter *e, text *out);

/* For a resident kernel whose blocks hold this many columns each. */
void prefetch_columns(emitter *e, int teams, text *out);

#endif
