/* The GPU's table of limits and costs. */
#ifndef AFC_CUDA_GENERATE_COSTS_H
#define AFC_CUDA_GENERATE_COSTS_H

#include "kernel/target.h"

/* Limits that hold from sm_50 on. More shared memory has to be asked for at each launch. */
enum {
  WARP_THREADS = 32,
  VECTOR_BYTES = 16,
  SECTOR_BYTES = 32,
  MAX_BLOCK_THREADS = 1024,
  MAX_SHARED_BYTES = 48 << 10,
  MULTIPROCESSOR_REGISTERS = 65536,
};

/* How work is cut up. Each figure was chosen on an H200, with the workloads and the sweep. */
enum {
  BLOCK_THREADS = 256,
  BLOCKED_THREADS = 128,
  MAX_BLOCKED_ROWS = 8,
  MAX_UNROLLED_WORK = 4096,       /* of all of a thread's lanes */
  HEAVY_RUN_WORK = 192,           /* a thread with this much leaves memory idle while it computes */
  BLOCKS_PER_MULTIPROCESSOR = 16, /* enough waves that the last, partly empty one costs little */
  MIN_SPLIT_ELEMENTS = 1 << 14,   /* for a block: fewer do not pay for the second launch */
  MIN_SPLIT_DEPTH = 256,          /* the same for a contraction */
  UNSPLIT_LENGTH = 32,            /* a thread reduces so many in less time than a second launch */
  THREAD_STATE_BYTES = 256,
  RESIDENT_THREADS = 512,
  RESIDENT_LANES = 32,
  RESIDENT_PART_THREADS = 256,   /* four such blocks share a multiprocessor, so some always load */
  MIN_RESIDENT_COLUMNS = 8,      /* a sector's worth */
  PREFETCH_LEAD_BYTES = 3 << 20, /* 1.5 to 4 MiB helps, and 10 MiB is worse than none */
  SLAB_LEAD_BYTES = 2 << 20,
  MIN_PREFETCH_BYTES = 256,
};

/* Of the code for all of a thread's lanes, which leaves some room for the skeleton's own. */
enum { MAX_LANES_SIZE = 3 * MAX_CODE_SIZE / 4 };

/* Checked on an H100, with the workloads alone. */
enum {
  MAX_LOADED_WORDS = 64, /* in one step of a reduction */
  FEW_THREADS_RUNS = 8,
  SHORT_ROW = 128,
  SHORT_ROW_LANES = 10, /* with more, one load of a warp touches too many lines */
  SHORT_NARROW_ROW_LANES = 12,
  MIN_UNALIGNED_POINTS = 1 << 20, /* fewer do not pay for the code that widens unaligned accesses */
};

/* Of scans, scatters and sorts. Chosen on an H100 and an H200, with the workloads and their
 * variants. */
enum {
  SCAN_WORDS = 32, /* of operands, in a thread's registers */
  SCAN_BLOCKS_PER_MULTIPROCESSOR = 4,
  SCATTER_SPAN = 1 << 15,       /* the values that share a block's cache, if it holds some places */
  SCATTER_FEW_VALUES = 1 << 17, /* so few are done soonest with a thread for each */
  SCATTER_CACHE_ENTRIES = 1 << 11,
  SCATTER_COPIED_BYTES = 72 << 10, /* of a cache that has all the places, several times */
  MAX_MERGED_ROW = 256,
  MAX_BLOCK_SORT = 8192,
  SWEEP_THREADS = 384,
  SWEEP_LANES = 24, /* of 4 bytes */
};

/* Of a kernel with a loop inside. Estimated from the latency of memory and the registers of a
 * thread. Lanes are few if they leave a multiprocessor too few warps to hide that latency. */
enum {
  LOOP_THREADS = 128,
  FEW_LOOP_LANES = 512, /* for each multiprocessor */
  MAX_LOOP_DEPTH = 16,  /* the steps whose rows a thread loads at once */
  FEW_LANES_WORDS = 64, /* of those rows, in the registers of a thread */
  MANY_LANES_WORDS = 16,
  MAX_LOOP_UNROLLED_WORK = 640,
  LIGHT_STEP_WORK = 48, /* beside which the counting of the steps matters */
  LIGHT_STEP_COPIES = 4,
  MAX_INVARIANT_WORDS = 48, /* that are computed before the first step */
};

typedef struct gpu_target {
  target target;
  int multiprocessors;
  int cluster_blocks;     /* the most that can share their memory; 1 before sm_90 */
  int dynamic_bytes;      /* of shared memory, that a launch may ask for */
  bool multiplies_halves; /* its tensor cores take fragments of 16 by 16, in f16 and bf16 */
} gpu_target;

void gpu_set_costs(gpu_target *t, int architecture, int multiprocessors, bool has_clusters);

#endif
