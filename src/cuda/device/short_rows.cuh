/* A thread takes RUNS whole rows, and a warp's rows follow one another. See kernel/emit/stages.h.
 */
enum { PITCH = TILE_STEPS | 1 }; /* so that the threads of a warp meet in no bank */

#define START(r)                       \
  r##_state r[RUNS], r##_totals[RUNS]; \
  START_STATES(r, RUNS)
#define CARRY_STEPS_OF(r) CARRY_STATES(r, CARRY_IN_STEPS, RUNS)
#define ADD_TOTALS(r) ADD_TOTALS_TO_STATES(r, RUNS)

#define FOR_STEPS \
  _Pragma("unroll 1") for (index_t step = 0; step < (TILE_STEPS > 1 ? TILE_STEPS : a.steps); step++)

#define WARP_TILE(T, name)                              \
  __shared__ T name##_of_block[THREADS * RUNS * PITCH]; \
  T *const name = name##_of_block + (threadIdx.x - lane) * RUNS * PITCH

/* The warp stores its rows in the order of memory. */
template <class T> INLINE void store_rows(T *memory, const T *tile, int lane, index_t rows_left) {
  const int count = (int)SMALLER(rows_left, 32 * RUNS) * TILE_STEPS;
  _Pragma("unroll 8") for (int at = lane; at < count; at += 32) memory[at] =
      tile[at + (PITCH - TILE_STEPS) * ((u32)at / TILE_STEPS)];
}

KERNEL {
  const int lane = threadIdx.x % 32;
  const index_t first = (block * THREADS + (int)threadIdx.x - lane) * RUNS;
  if (first >= a.total)
    return;
  run<outputs_rank, 1> runs[RUNS];
  FOR_LANES (RUNS)
    place_run<false>(runs[l], first + l * 32 + lane, a.total, a.outputs);
  EACH_REDUCTION(START)
  HOLE(arrays);
  HOLE(body);
  __syncwarp();
  HOLE(stores);
}
