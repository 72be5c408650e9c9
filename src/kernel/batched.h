/* The work of a batched kernel, which takes many small matrices through several products.
 *
 * A block takes a few matrices of the batch, its instances. Their factors and products lie in tiles
 * on the chip. The work goes in phases, each of which reads only the tiles of earlier ones. */
#ifndef AFC_KERNEL_BATCHED_H
#define AFC_KERNEL_BATCHED_H

#include "kernel/access.h"
#include "kernel/small_matrices.h"

enum {
  MAX_TILES = 32,
  MAX_TILE_RANK = 7,
  MAX_BATCHED_STEPS = 8, /* of a plan, that become one kernel */
  MAX_BATCHED_SIDE = 64,
  MIN_BATCHED_TERMS = 1 << 18, /* fewer are not worth a kernel for each shape of matrix */
};

/* Some of the kernel's axes, outermost first. */
typedef struct tile_axes {
  uint8_t rank, at[MAX_TILE_RANK];
} tile_axes;

/* A tile as a product reads it, with one of the product's own axes along each of the tile's. */
typedef struct tile_view {
  int tile;
  tile_axes axes;
} tile_view;

typedef enum tile_kind {
  TILE_COMPUTED,   /* from a value, at each point */
  TILE_PRODUCT,    /* of its two factors */
  TILE_TRANSPOSED, /* its first factor, with the axes in another order */
  TILE_SOLVED,     /* by a routine on the matrices of its first factor, along `depth` */
} tile_kind;

/* VALUE_TILE counts a tile's elements in row-major order, whatever the padding. */
typedef struct tile {
  tile_kind kind;
  tile_axes axes;
  uint8_t dtype, phase, last_phase; /* that writes it, and that reads it */
  bool is_fused;                    /* the terms of a product are added without being rounded */
  int value;                        /* that it is computed from */
  tile_view factors[2];             /* the second has no axes if there is none */
  tile_axes depth;
  const small_call *routine;
  bool is_read_by_instance; /* a thread takes a whole matrix, so those count as its rows */
  int row, padding;         /* the elements in a row, and those after it */
  int offset;               /* in bytes */
} tile;

/* The stores among a range of the kernel's values, which loop over the same axes. */
typedef struct store_range {
  tile_axes axes;
  int phase, first, end;
} store_range;

typedef struct batched {
  int instance_axis; /* adds to the schedule's inner axis; NO_LOOP_AXIS if a block has one instance
                      */
  int tile_count, range_count, phases, bytes;
  tile tiles[MAX_TILES];
  store_range ranges[MAX_BATCHED_STEPS];
} batched;

#define FOR_TILES(t, b) for (const tile *t = (b)->tiles; (t) < (b)->tiles + (b)->tile_count; (t)++)

bool tile_axes_equal(tile_axes a, tile_axes b);
int64_t tile_points(const kernel *k, tile_axes axes);

/* Gives each tile its place, which a later one may take over. With `pads`, a row gets an odd
 * number of the widest runs that divide it. */
void lay_out_tiles(const kernel *k, bool pads, batched *b);

/* Whether the indices among the values step through two axes as if they were one. */
bool step_as_one(const kernel *k, const value_set *among, int outer, int inner);

/* ---- The loops of a product ---- */

enum { OF_LEFT, OF_RIGHT, OF_RESULT };

typedef struct tile_loop {
  int64_t extent, strides[3];
} tile_loop;

/* Outermost first. Neighbours that step as one are merged. */
typedef struct tile_loops {
  int count;
  tile_loop at[MAX_TILE_RANK + 3];
} tile_loops;

tile_loop product_loop(const kernel *k, const batched *b, const tile *product, int axis);
tile_loops product_loops(const kernel *k, const batched *b, const tile *product, tile_axes axes);
int64_t loops_points(const tile_loops *loops);

/* The longest loop along which the factor does not vary. If there is none, this adds one of a
 * single step. It never gives `taken`. */
int loop_without(tile_loops *loops, int factor, int taken);

#endif
