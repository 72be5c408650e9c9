/* What the skeletons that stage tiles in shared memory share. */
#ifndef AFC_CUDA_GENERATE_TILES_H
#define AFC_CUDA_GENERATE_TILES_H

#include "cuda/generate/lanes.h"

extern const char embedded_cuda_tiles[];

/* The shared memory for a tile of so many elements for each staged value. */
int tile_shared_bytes(const kernel *k, const schedule *s, int elements);
void declare_tiles(source *src, const value_set *values, bool is_shared, const char *shape);

/* The widest runs along the axis that divide its extent, for the accesses behind these values. */
int tile_width(const source *src, int axis, const value_set *values, int limit);

/* The lanes of the skeleton's `runs`, whose width is the constant of this name. */
void use_tile_runs(gpu_emitter *g, const char *count, const char *width_name, int width, int along,
                   int across);

/* Stages the values into their tiles, where runs lie along the rows or down the columns. */
void stage_tiles(emitter *e, const value_set *values, const char *width_name, bool along_rows,
                 const char *hole);

/* Stages an operand of a contraction, `lanes` to a thread, along whichever of its two axes memory
 * runs. It defines <side>_WIDTH and <side>_ALONG_DEPTH. */
void stage_operand(gpu_emitter *g, const value_set *values, int free_axis, const char *count,
                   int lanes, const char *side, const char *hole);

#endif
