/* Flow past a cylinder, by the lattice Boltzmann method with nine velocities (D2Q9). A steady force
 * drives it round a periodic channel. Writes the velocity to lattice.npy, and a picture of the
 * vorticity to lattice.ppm. */
#include "picture.h"

static const char usage[] = "Usage: lattice [HEIGHT [HUNDREDS OF STEPS]]";

enum { WAYS = 9 };
static const float across[WAYS] = {0, 1, 0, -1, 0, 1, -1, -1, 1},
                   down[WAYS] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
static const float weights[WAYS] = {4. / 9,  1. / 9,  1. / 9,  1. / 9, 1. / 9,
                                    1. / 36, 1. / 36, 1. / 36, 1. / 36};
static const int opposite[WAYS] = {0, 3, 4, 1, 2, 7, 8, 5, 6};

typedef struct lattice {
  afc_array cx, cy, w; /* those three tables, of the shape (9, 1, 1) */
  afc_array solid;
} lattice;

static afc_array equilibrium(const lattice *l, afc_array density, afc_array ux, afc_array uy) {
  return afc_expr("cx, cy, w, density, ux, uy: s = 3 * (cx * ux + cy * uy);"
                  "w * density * (1 + s + 0.5 * s * s - 1.5 * (ux * ux + uy * uy))",
                  AFC_ARRAYS(l->cx, l->cy, l->w, density, ux, uy));
}

static afc_array velocity(afc_array f, afc_array c, afc_array density) {
  return afc_expr("f, c, density: sum(f * c, 0) / density", AFC_ARRAYS(f, c, density));
}

/* Each population moves to the next cell. There it relaxes, or bounces back if the cell is solid.
 */
static afc_array step(const lattice *l, afc_array f) {
  afc_array moved[WAYS], bounced[WAYS];
  for (int way = 0; way < WAYS; way++)
    moved[way] = bounced[opposite[way]] =
        afc_roll(afc_roll(afc_index(f, way, 0), (int64_t)down[way], 0), (int64_t)across[way], 1);
  f = afc_stack(WAYS, moved, 0);
  afc_array density = afc_sum(f, AFC_DIMS(0), false);
  afc_array ux = afc_add(velocity(f, l->cx, density), afc_float(1e-6));
  afc_array settled = equilibrium(l, density, ux, velocity(f, l->cy, density));
  return afc_expr("solid, bounced, f, settled: where(solid, bounced, f + 1.9 * (settled - f))",
                  AFC_ARRAYS(l->solid, afc_stack(WAYS, bounced, 0), f, settled));
}

static void write_results(afc_context *context, const lattice *l, afc_array f) {
  afc_array density = afc_sum(f, AFC_DIMS(0), false);
  afc_array ux = velocity(f, l->cx, density), uy = velocity(f, l->cy, density);
  afc_save(afc_stack(AFC_ARRAYS(ux, uy), 0), "lattice.npy");
  picture p = picture_of(afc_expr(
      "ux, uy, solid: curl = roll(uy, -1, 1) - roll(uy, 1, 1) - roll(ux, -1, 0) + roll(ux, 1, 0);"
      "c = curl * (4 * ux.shape[0] / 10);"
      "u8(255 * ~solid[..., None] * (1 - stack([maximum(-c, 0), abs(c), maximum(c, 0)], -1)))",
      AFC_ARRAYS(ux, uy, l->solid)));
  write_picture(context, p, "lattice.ppm");
  free(p.pixels);
}

int main(int argc, char **argv) {
  if (argc > 3)
    stop(usage);
  int64_t height = argument(argc, argv, 1, 128, 8, usage),
          rounds = argument(argc, argv, 2, 100, 1, usage);
  afc_context *context = start();
  stopwatch watch = {.start = milliseconds()};
  afc_dims table = AFC_DIMS(WAYS, 1, 1);
  afc_array x = afc_arange(context, 0, 4 * (double)height, 1, AFC_F32);
  lattice l = {afc_from_host(context, across, AFC_F32, table),
               afc_from_host(context, down, AFC_F32, table),
               afc_from_host(context, weights, AFC_F32, table),
               afc_expr("x, h: (x - h)**2 + (x[:h, None] - 0.47 * h)**2 < (h / 10)**2",
                        AFC_ARRAYS(x, afc_int(height)))};
  afc_array ones = afc_ones(context, AFC_F32, AFC_DIMS(height, 4 * height));
  afc_array f = equilibrium(&l, ones, afc_multiply(ones, afc_float(0.08)), afc_float(0));
  afc_array any_f = afc_placeholder(context, AFC_F32, afc_shape(f));
  afc_function advance = afc_compile(AFC_ARRAYS(any_f), AFC_ARRAYS(step(&l, any_f)));
  for (int64_t round = 1; round <= rounds; round++) {
    afc_scope scope = afc_scope_begin(context);
    afc_array later;
    afc_iterate(advance, (afc_loop){.steps = 100, .carried = 1}, 1, &later, AFC_ARRAYS(f));
    afc_replace(&f, later);
    printf("step %lld: mass %.7f a cell\n", 100 * (long long)round,
           item(afc_expr("f: 9 * mean(f)", AFC_ARRAYS(f))));
    end_round(&watch);
    afc_scope_end(scope);
  }
  write_results(context, &l, f);
  return finish(context, &watch, "100 steps");
}
