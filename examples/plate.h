/* A square plate on which heat spreads: what heat.c and heat_mpi.c have in common. */
#ifndef PLATE_H
#define PLATE_H

#include <afc/afc.h>

enum { SIDE = 256, STEPS = 500 };

/* At first a ring is hot and the rest is cold. */
static afc_array initial_plate(afc_context *context) {
  return afc_expr(
      "i: d = (i - i.shape[0] // 2)**2; r = d[:, None] + d; f32((r > 50**2) & (r < 90**2))",
      AFC_ARRAYS(afc_arange(context, 0, SIDE, 1, AFC_I32)));
}

/* Each inner cell becomes the mean of its four neighbours. The border keeps its temperature. */
static afc_array diffuse(afc_array u) {
  return afc_expr(
      "u: u[1:-1, 1:-1] = 0.25 * ((u[:-2, 1:-1] + u[2:, 1:-1]) + (u[1:-1, :-2] + u[1:-1, 2:])); u",
      AFC_ARRAYS(u));
}

#endif
