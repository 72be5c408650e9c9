/* Solves -laplacian(u) = f in a periodic cube, by conjugate gradients and by Fourier transforms,
 * for a few f whose u is known. Writes the last u to poisson.npy. */
#include <math.h>

#include "program.h"

static const char usage[] = "Usage: poisson [SIDE [PROBLEMS]]";

enum { MAX_STEPS = 10000 };

static afc_array neighbours(afc_array u) {
  return afc_expr("u: (roll(u, 1, 0) + roll(u, -1, 0)) + (roll(u, 1, 1) + roll(u, -1, 1))"
                  "   + (roll(u, 1, 2) + roll(u, -1, 2))",
                  AFC_ARRAYS(u));
}

/* Two damped sweeps of Jacobi's method. */
static afc_array precondition(afc_array r) {
  return afc_expr("r, n: r + 0.15 * n", AFC_ARRAYS(r, neighbours(r)));
}

static afc_array dot(afc_array a, afc_array b) {
  return afc_expr("a, b: sum(a * b)", AFC_ARRAYS(a, b));
}

/* The state of conjugate gradients: the solution, its residual, the direction, the size of the
 * residual and a count of the steps. A step also says whether the size has reached its goal. */
enum { U, R, P, SIZE, STEPS, CARRIED };

static afc_function gradient_step(afc_context *context, afc_dims shape) {
  afc_array u = afc_placeholder(context, AFC_F64, shape),
            r = afc_placeholder(context, AFC_F64, shape),
            p = afc_placeholder(context, AFC_F64, shape),
            size = afc_placeholder(context, AFC_F64, AFC_NO_DIMS),
            steps = afc_placeholder(context, AFC_I32, AFC_NO_DIMS),
            goal = afc_placeholder(context, AFC_F64, AFC_NO_DIMS);
  afc_array q = afc_expr("p, n: 6 * p - n", AFC_ARRAYS(p, neighbours(p)));
  afc_array length = afc_divide(size, dot(p, q));
  afc_array new_u = afc_expr("u, length, p: u + length * p", AFC_ARRAYS(u, length, p));
  afc_array new_r = afc_expr("r, length, q: r - length * q", AFC_ARRAYS(r, length, q));
  afc_array z = precondition(new_r), new_size = dot(new_r, z);
  afc_array new_p = afc_expr("z, new, old, p: z + new / old * p", AFC_ARRAYS(z, new_size, size, p));
  return afc_compile(AFC_ARRAYS(u, r, p, size, steps, goal),
                     AFC_ARRAYS(new_u, new_r, new_p, new_size, afc_add(steps, afc_int(1)),
                                afc_less_equal(new_size, goal)));
}

/* Both solve 6 u - neighbours(u) = b, for the u whose mean is 0. */
static afc_array by_gradients(afc_function step, afc_array b, int *steps) {
  afc_context *context = afc_context_of(b);
  afc_scope solving = afc_scope_begin(context);
  afc_array p = precondition(b), size = dot(b, p), goal = afc_multiply(size, afc_float(1e-16));
  afc_array u = afc_zeros(context, AFC_F64, afc_shape(b)), last[CARRIED + 1];
  afc_loop loop = {.steps = MAX_STEPS, .carried = CARRIED, .until = true};
  afc_iterate(step, loop, CARRIED + 1, last, AFC_ARRAYS(u, b, p, size, afc_int(0), goal));
  afc_release(u); /* so that the loop may update these in place */
  afc_release(p);
  *steps = (int)item(last[STEPS]);
  return afc_scope_return(solving, last[U]);
}

static afc_array by_transforms(afc_array b, afc_array angles) {
  return afc_expr("b, a: n = b.shape[0]; e = 2 - 2 * cos(a);"
                  "e = e[:, None, None] + e[:, None] + e[:n // 2 + 1];"
                  "irfft(rfft(b, axis=None) * where(e > 0, 1 / e, 0), n, axis=None)",
                  AFC_ARRAYS(b, angles));
}

int main(int argc, char **argv) {
  if (argc > 3)
    stop(usage);
  int64_t side = argument(argc, argv, 1, 64, 4, usage),
          problems = argument(argc, argv, 2, 3, 1, usage);
  afc_context *context = start();
  stopwatch watch = {.start = milliseconds()};
  double spacing = 2 * M_PI / (double)side;
  afc_array angles =
      afc_multiply(afc_arange(context, 0, (double)side, 1, AFC_F64), afc_float(spacing));
  afc_function step = gradient_step(context, AFC_DIMS(side, side, side));
  for (int64_t problem = 1; problem <= problems; problem++) {
    afc_scope scope = afc_scope_begin(context);
    afc_array t = afc_add(angles, afc_int(problem));
    afc_array exact =
        afc_expr("t: e = exp(sin(t)); e[:, None, None] * e[:, None] * e", AFC_ARRAYS(t));
    afc_array b =
        afc_expr("u, t, h: g = sin(t) - cos(t)**2; f = u * (g[:, None, None] + g[:, None] + g);"
                 "h * h * (f - mean(f))",
                 AFC_ARRAYS(exact, t, afc_float(spacing)));
    int steps = 0;
    afc_array u = by_gradients(step, b, &steps), v = by_transforms(b, angles);
    double errors[2];
    afc_to_host(afc_expr("u, v, exact: e = exact - mean(exact);"
                         "stack([max(abs(u - e)), max(abs(v - e))])",
                         AFC_ARRAYS(u, v, exact)),
                errors, sizeof errors);
    printf("error %.3e after %d steps, and %.3e by transforms\n", errors[0], steps, errors[1]);
    end_round(&watch);
    if (problem == problems)
      afc_save(u, "poisson.npy");
    afc_scope_end(scope);
  }
  return finish(context, &watch, "A problem");
}
