/* Solves -laplacian(u) = f in a periodic cube, by conjugate gradients and by Fourier transforms,
 * for a few f whose u is known. Writes the last u to poisson.npy. */
#include <math.h>

#include "program.h"

static const char usage[] = "Usage: poisson [SIDE [PROBLEMS]]";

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

/* Both solve 6 u - neighbours(u) = b, for the u whose mean is 0. */
static afc_array by_gradients(afc_array b, int *steps) {
  afc_context *context = afc_context_of(b);
  afc_scope solving = afc_scope_begin(context);
  afc_array u = afc_zeros(context, AFC_F64, afc_shape(b)), r = afc_alias(b), p = precondition(r);
  double size = item(dot(r, p));
  for (double goal = 1e-16 * size; size > goal; ++*steps) {
    afc_scope step = afc_scope_begin(context);
    afc_array q = afc_expr("p, n: 6 * p - n", AFC_ARRAYS(p, neighbours(p)));
    afc_array length = afc_divide(afc_float(size), dot(p, q));
    afc_replace(&u, afc_expr("u, length, p: u + length * p", AFC_ARRAYS(u, length, p)));
    afc_replace(&r, afc_expr("r, length, q: r - length * q", AFC_ARRAYS(r, length, q)));
    afc_array z = precondition(r);
    double next = item(dot(r, z));
    afc_replace(&p,
                afc_expr("z, ratio, p: z + ratio * p", AFC_ARRAYS(z, afc_float(next / size), p)));
    size = next;
    afc_scope_end(step);
  }
  return afc_scope_return(solving, u);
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
    afc_array u = by_gradients(b, &steps), v = by_transforms(b, angles);
    const char *error = "u, exact: max(abs(u - (exact - mean(exact))))";
    printf("error %.3e after %d steps, and %.3e by transforms\n",
           item(afc_expr(error, AFC_ARRAYS(u, exact))), steps,
           item(afc_expr(error, AFC_ARRAYS(v, exact))));
    end_round(&watch);
    if (problem == problems)
      afc_save(u, "poisson.npy");
    afc_scope_end(scope);
  }
  return finish(context, &watch, "A problem");
}
