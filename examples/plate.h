/* A square plate on which heat spreads: what heat.c and heat_mpi.c have in common. */
#ifndef PLATE_H
#define PLATE_H

#include <afc/afc.h>

enum { SIDE = 256, STEPS = 500 };

/* At first a ring is hot and the rest is cold. */
static afc_array initial_plate(afc_context *context) {
  afc_array offset = afc_subtract(afc_arange(context, 0, SIDE, 1, AFC_I32), afc_int(SIDE / 2));
  afc_array radius_squared = afc_add(afc_expand_dims(afc_square(offset), 1), afc_square(offset));
  afc_array ring = afc_logical_and(afc_greater(radius_squared, afc_int(50 * 50)),
                                   afc_less(radius_squared, afc_int(90 * 90)));
  return afc_astype(ring, AFC_F32);
}

/* Each inner cell becomes the mean of its four neighbours. The border keeps its temperature. */
static afc_array diffuse(afc_array u) {
  afc_array up = afc_slice(u, AFC_RANGES({0, -2, 1}, {1, -1, 1}));
  afc_array down = afc_slice(u, AFC_RANGES({2, AFC_OMIT, 1}, {1, -1, 1}));
  afc_array left = afc_slice(u, AFC_RANGES({1, -1, 1}, {0, -2, 1}));
  afc_array right = afc_slice(u, AFC_RANGES({1, -1, 1}, {2, AFC_OMIT, 1}));
  afc_array mean = afc_multiply(afc_float(0.25), afc_add(afc_add(up, down), afc_add(left, right)));
  return afc_with_slice(u, AFC_RANGES({1, -1, 1}, {1, -1, 1}), mean);
}

#endif
