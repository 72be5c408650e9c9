/* What the skeletons of stencil loops share on both devices. kernel/stencil.h explains them. */
#ifndef AFC_KERNEL_EMIT_STENCILS_H
#define AFC_KERNEL_EMIT_STENCILS_H

#include "kernel/emit/emit.h"

/* Counts the tiles as blocks. For each axis it adds the grid's extent, the tiles, their side, and
 * the start and the end of the interior. */
void size_stencil(sizes *s);

/* Defines the depth, the reach and the halo, and FIELDS(X), which has a row for each field:
 * X(number, type, input, output, reads, writes, row reach, column reach, side plane, corners). */
void define_stencil(source *src);

/* Fills the holes "step" and "interior" with one step, at these true coordinates, of which those in
 * the set vary. It reads TAP(field, plane, row, column), and assigns to NEXT(field). The hole
 * "open" loads what is the same at all points. */
void emit_stencil_steps(emitter *e, const char *const coordinates[GRID_AXES], unsigned varying,
                        int interior_copies);

#endif
