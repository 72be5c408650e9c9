/* Two beams of electrons pass through each other, and a ripple between them grows: the two-stream
 * instability, by particles in cells. Time is in units of the inverse plasma frequency, and length
 * in cells. Writes the last electric field to plasma.npy. */
#include <math.h>

#include "program.h"

static const char usage[] = "Usage: plasma [PARTICLES A CELL [CELLS [TIME]]]";

enum { STEPS_IN_A_UNIT = 10, GROWTH_FROM = 16, GROWTH_UNTIL = 26 };

/* The state: the particles' places and velocities, and the field that last pushed them. */
enum { X, V, FIELD, CARRIED };

/* Each particle's charge is shared between the two nearest cells, and Gauss's law is solved by a
 * transform. `k` has the wave numbers. */
static afc_array field_of(afc_array x, afc_array k, int64_t cells) {
  return afc_expr("x, k, cells: left = floor(x); part = x - left; i = i32(left);"
                  "count = put(full(cells, 0.0), stack([i, i + 1]), stack([1 - part, part]),"
                  "            mode='wrap', combine='add');"
                  "irfft(rfft(count) * 1j * where(k > 0, cells / x.shape[0] / k, 0), cells)",
                  AFC_ARRAYS(x, k, afc_int(cells)));
}

static afc_function compile_step(afc_context *context, int64_t particles, int64_t cells) {
  afc_array k = afc_multiply(afc_rfftfreq(context, cells, 1, AFC_F64), afc_float(2 * M_PI));
  afc_array x = afc_placeholder(context, AFC_F64, AFC_DIMS(particles)),
            v = afc_placeholder(context, AFC_F64, AFC_DIMS(particles)),
            old_field = afc_placeholder(context, AFC_F64, AFC_DIMS(cells));
  afc_array field = field_of(x, k, cells), dt = afc_float(1.0 / STEPS_IN_A_UNIT);
  afc_array new_v = afc_expr("x, v, e, dt: left = floor(x); part = x - left; i = i32(left);"
                             "here = take(e, i, mode='wrap'); next = take(e, i + 1, mode='wrap');"
                             "v - dt * (here * (1 - part) + next * part)",
                             AFC_ARRAYS(x, v, field, dt));
  afc_array new_x = afc_expr("x, v, dt: x + dt * v", AFC_ARRAYS(x, new_v, dt));
  return afc_compile(AFC_ARRAYS(x, v, old_field), AFC_ARRAYS(new_x, new_v, field));
}

int main(int argc, char **argv) {
  if (argc > 4)
    stop(usage);
  int64_t density = argument(argc, argv, 1, 256, 2, usage),
          cells = argument(argc, argv, 2, 256, 16, usage);
  int64_t end = argument(argc, argv, 3, 30, 1, usage), pairs = density * cells / 2;
  afc_context *context = start();
  stopwatch watch = {.start = milliseconds()};
  afc_function step = compile_step(context, 2 * pairs, cells);

  /* At this speed the longest wave grows fastest, at a rate of sqrt(1 / 8). */
  double speed = sqrt(3.0 / 8) * (double)cells / (2 * M_PI);
  afc_array turns = afc_divide(afc_arange(context, 0.5, (double)pairs, 1, AFC_F64), afc_int(pairs));
  afc_array state[CARRIED] = {
      [X] = afc_expr("t, cells: tile(cells * (t + 1e-6 * sin(2 * pi * t)), 2)",
                     AFC_ARRAYS(turns, afc_int(cells))),
      [V] = afc_expr("t, v: concat([full(t.shape, v), full(t.shape, -v)])",
                     AFC_ARRAYS(turns, afc_float(speed))),
      [FIELD] = afc_zeros(context, AFC_F64, AFC_DIMS(cells))};
  double early = 0;
  for (int64_t time = 1; time <= end; time++) {
    afc_scope scope = afc_scope_begin(context);
    afc_array later[CARRIED];
    afc_iterate(step, (afc_loop){.steps = STEPS_IN_A_UNIT, .carried = CARRIED}, CARRIED, later,
                CARRIED, state);
    for (int i = 0; i < CARRIED; i++)
      afc_replace(&state[i], later[i]);
    double strength = item(afc_expr("e: sqrt(mean(e * e))", AFC_ARRAYS(state[FIELD])));
    afc_scope_end(scope);
    printf("time %lld: field %.6e\n", (long long)time, strength);
    end_round(&watch);
    early = time == GROWTH_FROM ? strength : early;
    if (time == GROWTH_UNTIL)
      printf("growth rate %.4f, against %.4f in theory\n",
             log(strength / early) / (GROWTH_UNTIL - GROWTH_FROM), sqrt(1.0 / 8));
  }
  afc_save(state[FIELD], "plasma.npy");
  return finish(context, &watch, "10 steps");
}
