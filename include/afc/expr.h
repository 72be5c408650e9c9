/* Expressions as text. A text starts with a name for each array, and a colon. Arrays may be
 * literals; see AFC_ARRAYS. It has at most 65,536 bytes, and is not needed after the call. */
#ifndef AFC_EXPR_H
#define AFC_EXPR_H

#include <afc/function.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Records a formula in NumPy's notation, as the calls that it stands for would:
 *   afc_expr("a, x, y: a*x + y", AFC_ARRAYS(afc_float(2), x, y))
 *   afc_expr("x: e = exp(x - max(x, -1, keepdims=True)); e / sum(e, -1, keepdims=True)", ...)
 * Only the result gets a handle. An error quotes the text and points at the place. */
afc_array afc_expr(const char *text, size_t count, const afc_array *arrays);

/* afc_expr for a formula whose result is a tuple of `result_count`, or one array if that is 1:
 *   afc_array next[2];
 *   afc_expr_many("x, v, a: v += 0.1 * a; (x + 0.1 * v, v)", 2, next, AFC_ARRAYS(x, v, a));
 * If it fails, every result is a failed array. */
afc_status afc_expr_many(const char *text, size_t result_count, afc_array *results, size_t count,
                         const afc_array *arrays);

/* afc_compile for a formula, whose result may be a tuple. Only the dtypes and shapes of `like`
 * count, and one of them must be an array. A literal there makes an argument that takes numbers,
 * and promotes as that literal would, so this gives f32 for an f32 x:
 *   afc_compile_expr("x, dt: x + 0.5 * dt * x", AFC_ARRAYS(x, afc_float(0))) */
afc_function afc_compile_expr(const char *text, size_t count, const afc_array *like);

/* An elementwise operation of up to 64 arrays, which broadcast, from the body of a C function:
 *   afc_map("n: int steps = 0; for (; n > 1; steps++) n = n % 2 ? 3*n + 1 : n / 2; return steps;",
 *           AFC_I32, AFC_ARRAYS(numbers))
 * Each name has the C type of its array: float for f16 and bf16, and double or int64_t for a
 * literal. Complex dtypes are refused. The text is compiled and run as it is, so it must be
 * trusted. A mistake in it is AFC_ERROR_COMPILE, from the call that evaluates. */
afc_array afc_map(const char *text, afc_dtype result, size_t count, const afc_array *arrays);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
