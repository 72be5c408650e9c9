/* Linear algebra, by cuSOLVER or LAPACK. Leading axes are batches, and broadcast. Bools and
 * integers give f64, and halves are refused. Each function evaluates its arguments and waits, so
 * none can be captured in a CUDA graph. On placeholders they only record, and the errors below come
 * at the next wait for the function's results. LU is then always in f64.
 *
 * A matrix gives AFC_ERROR_VALUE, with its place in the batch, if it is singular, for the solves
 * and afc_inv, or not positive definite, for afc_cholesky. Singular means that its determinant is
 * exactly 0, or that LU in f64 meets a pivot of exactly 0. The answer is the same in any batch and
 * on any device. Past a side of 512 only the pivots count, and the library's rounding decides them.
 *
 * A matrix that holds a NaN or an infinity gives NaN throughout its own result. For afc_lstsq,
 * afc_svd and afc_eigh it is AFC_ERROR_VALUE. A failure is in every member of a result. */
#ifndef AFC_LINALG_H
#define AFC_LINALG_H

#include <afc/array.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The x of a @ x = b. A `b` with one axis is a vector, here and in the next two. */
afc_array afc_solve(afc_array a, afc_array b);

/* The same for the lower or the upper triangle of `a`. The other is not read. */
afc_array afc_solve_triangular(afc_array a, afc_array b, bool lower);

/* Of the x that bring a @ x closest to b, the one of least norm. It is found in f64, where a
 * singular value counts as 0 below the largest times 2^-52 times the longer side. */
afc_array afc_lstsq(afc_array a, afc_array b);

afc_array afc_inv(afc_array a);

/* The lower triangular l of a = l @ conj(l).T, from the lower triangle of `a`. */
afc_array afc_cholesky(afc_array a);

afc_array afc_det(afc_array a);

/* The determinant is sign * exp(log_abs). A singular matrix gives 0 and -infinity. */
typedef struct afc_signed_log {
  afc_array sign, log_abs;
} afc_signed_log;
afc_signed_log afc_slogdet(afc_array a);

/* With k the shorter side of an (m, n) matrix: q is (m, k), and r is (k, n). */
typedef struct afc_qr_factors {
  afc_array q, r;
} afc_qr_factors;
afc_qr_factors afc_qr(afc_array a);

/* u is (m, k), s has the k singular values in descending order, and vh is (k, n). */
typedef struct afc_svd_factors {
  afc_array u, s, vh;
} afc_svd_factors;
afc_svd_factors afc_svd(afc_array a);

/* Of the Hermitian matrix that has the lower triangle of `a`: the values in ascending order, and a
 * column of `vectors` for each. */
typedef struct afc_eigen {
  afc_array values, vectors;
} afc_eigen;
afc_eigen afc_eigh(afc_array a);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
