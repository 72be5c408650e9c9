/* The mover: a fixed kernel that makes several copies and fills in one launch. Functions use it for
 * their literals, their error words and their state, since a chain of kernels runs faster on a GPU
 * than one with copies in it. cuda/device/moves.cuh has the same structs. */
#ifndef AFC_KERNEL_MOVES_H
#define AFC_KERNEL_MOVES_H

#include "kernel/command.h"
#include "kernel/target.h"

enum { MAX_MOVES = 12 };

/* A copy; or with `from` 0, a fill with the 8 bytes of `pattern`. */
typedef struct move {
  uint64_t to, from, bytes, pattern;
} move;

/* The words of a launch. Its moves do not overlap each other. */
typedef struct moves {
  uint64_t backwards; /* as in every kernel of a GPU */
  uint64_t count, block_bytes;
  /* For the mover that ends a pass of a loop: the GPU's handle for that loop, the address of the
   * bool that stops it, and that of the count of passes that are left. */
  uint64_t condition, stop, passes_left;
  move at[MAX_MOVES];
} moves;

typedef enum mover_kind { MOVER_PLAIN, MOVER_ENDING_PASS, MOVER_KINDS } mover_kind;

typedef struct mover {
  int64_t block_bytes; /* that a block moves; 0 until the device has described it */
  tiling tiling;
  program program; /* that must be compiled, unless the device has given the module */
  module module;
  struct loaded_kernel *loaded;
} mover;

#endif
