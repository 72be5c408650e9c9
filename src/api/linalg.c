/* Entry points of linear algebra: their shapes and dtypes, and the routines that each is made of.
 */
#include <inttypes.h>

#include "api/factoring.h"
#include "api/storing.h"
#include "core/error.h"
#include "core/integers.h"
#include "graph/elementwise.h"
#include "graph/generators.h"
#include "graph/reductions.h"
#include "graph/views.h"

enum { MIN_ELIMINATED_BATCH = 256 }; /* a smaller one is not worth compiling for */

#define HOLD(n) factoring_hold(f, n)

static afc_status check_dtype(const node *n, afc_dtype *dtype) {
  if (is_half(n->dtype))
    return fail(AFC_ERROR_DTYPE, "%s is not supported; cast the array to f32",
                afc_dtype_name(n->dtype));
  *dtype = promote_pair(*dtype, is_inexact(n->dtype) ? n->dtype : AFC_F64);
  return AFC_OK;
}

static afc_status check_matrices(const node *a, bool is_square) {
  if (a->rank < 2 || (is_square && rows_of(a) != columns_of(a)))
    return fail(AFC_ERROR_SHAPE, "needs %smatrices in the last two axes, not shape %s",
                is_square ? "square " : "", SHAPE_TEXT(a));
  return AFC_OK;
}

/* Gives the matrices, or NULL. */
static node *begin(factoring *f, call *c, afc_array array, bool is_square) {
  node *a = call_array(c, array);
  *f = (factoring){c, a ? graph_of(c->context) : NULL, .dtype = AFC_F32};
  return a && call_check(c, check_matrices(a, is_square)) &&
                 call_check(c, check_dtype(a, &f->dtype)) &&
                 call_check(c, context_check_not_capturing(c->context))
             ? a
             : NULL;
}

/* The results are borrowed. What they were made from is let go first, so that they may take it. */
static void finish(factoring *f, int count, node **results, afc_array *const *handles) {
  call *c = f->call;
  for (int i = 0; i < count; i++)
    results[i] = c->status == AFC_OK ? node_retain(results[i]) : NULL;
  factoring_end(f);
  if (c->status == AFC_OK)
    call_check(c, store_nodes(c->context, (size_t)count, results));
  call_results(c, count, results, handles);
}

static afc_array finish_one(factoring *f, node *result) {
  afc_array handle;
  finish(f, 1, &result, (afc_array *[]){&handle});
  return handle;
}

static node *transposed(factoring *f, node *n) {
  return n ? HOLD(node_matrix_transpose(f->graph, node_retain(n))) : NULL;
}

static bool check_info(factoring *f, const char *fault) {
  return factoring_require_none(f, node_retain(f->info), 1, fault);
}

/* ---- Solves ---- */

typedef struct equations {
  node *a, *b; /* b has the whole batch, and so has a, unless it is one matrix */
  bool is_vector;
} equations;

static afc_status check_sides(const node *a, const node *b, afc_dims *batch) {
  if (b->rank == 0 || (b->rank == 1 ? b->size : rows_of(b)) != rows_of(a))
    return fail(AFC_ERROR_SHAPE, "shape %s needs right sides of %" PRId64 " rows, not shape %s",
                SHAPE_TEXT(a), rows_of(a), SHAPE_TEXT(b));
  *batch = batch_shape(a, 0, 0, 0);
  if (b->rank > 2 && shape_broadcast(batch, b->rank - 2, b->words) != AFC_OK)
    return fail(AFC_ERROR_SHAPE,
                "the batches of shapes %s and %s do not broadcast; all axes but the last two must "
                "be equal or 1",
                SHAPE_TEXT(a), SHAPE_TEXT(b));
  return AFC_OK;
}

static node *in_batch(factoring *f, node *n, afc_dims shape, int64_t rows, int64_t columns) {
  shape.at[shape.count++] = rows;
  shape.at[shape.count++] = columns;
  return HOLD(node_broadcast_to(f->graph, node_cast(f->graph, n, f->dtype), &shape));
}

/* Takes over `b`. */
static bool pose(factoring *f, node *a, node *b, equations *s) {
  afc_dims batch;
  if (!HOLD(b) || !call_check(f->call, check_sides(a, b, &batch)) ||
      !call_check(f->call, check_dtype(b, &f->dtype)))
    return false;
  s->is_vector = b->rank == 1;
  s->b = in_batch(f, s->is_vector ? node_expand_dims(f->graph, node_retain(b), 1) : node_retain(b),
                  batch, rows_of(a), s->is_vector ? 1 : columns_of(b));
  bool is_one = a->size && a->size == rows_of(a) * columns_of(a);
  s->a = is_one ? a : in_batch(f, node_retain(a), batch, rows_of(a), columns_of(a));
  return s->a && s->b;
}

static bool begin_system(factoring *f, call *c, afc_array a, afc_array b, bool is_square,
                         equations *s) {
  node *matrices = begin(f, c, a, is_square), *sides = call_array(c, b);
  return matrices && sides && pose(f, matrices, node_retain(sides), s);
}

static node *as_posed(factoring *f, const equations *s, node *x) {
  return x && s->is_vector ? HOLD(node_index(f->graph, node_retain(x), 0, -1)) : x;
}

/* All the right sides of one matrix lie together, so one matrix is factored once for a whole batch.
 */
static node *substitute(factoring *f, const equations *s, routine r) {
  factorization *own = &f->factorization;
  int64_t sides = f->a->size ? s->b->size / own->count / own->rows : 0;
  if (sides * own->rows > INT32_MAX)
    call_check(f->call, fail(AFC_ERROR_LIMIT,
                             "right sides of shape %s are past the limit of 2^31 - 1 "
                             "elements a matrix",
                             SHAPE_TEXT(s->b)));
  node *x = factoring_copy(f, s->b);
  own->b = x ? (void *)stored_address(x) : NULL;
  own->sides = (int)sides;
  return factoring_run(f, r) ? as_posed(f, s, transposed(f, x)) : NULL;
}

/* NULL leaves the system to the library, which also finds out what is wrong with it. */
static node *eliminate(factoring *f, const equations *s) {
  graph *g = f->graph;
  int64_t order = rows_of(s->a), first;
  int most =
      is_complex(f->dtype) ? MAX_ELIMINATED / 2 : MAX_ELIMINATED; /* more compile for seconds */
  if (!s->b->size || order > most || columns_of(s->b) > most ||
      s->a->size < MIN_ELIMINATED_BATCH * order * order)
    return NULL;
  node *x = factoring_store(f, as_posed(f, s, HOLD(node_eliminate(g, s->a, s->b))));
  return x && factoring_is_clear(f, NODE_OP(g, logical_not, NODE_OP(g, isfinite, node_retain(x))),
                                 &first)
             ? x
             : NULL;
}

static bool factor_lu(factoring *f, node *a, node **pivots) {
  return factoring_load(f, a, BOTH_TRIANGLES, ROUTINE_lu) &&
         (*pivots = factoring_blank(f, AFC_I32, 1, rows_of(a), 0, &f->factorization.pivots)) &&
         factoring_run(f, ROUTINE_lu);
}

static node *solve(factoring *f, const equations *s) {
  node *x = eliminate(f, s), *pivots;
  if (x || !factor_lu(f, s->a, &pivots))
    return x;
  x = substitute(f, s, ROUTINE_lu_solve);
  return x && check_info(f, "is singular") ? x : NULL;
}

afc_array afc_solve(afc_array a, afc_array b) {
  BEGIN_CALL(__func__);
  factoring f;
  equations s;
  return finish_one(&f, begin_system(&f, &c, a, b, true, &s) ? solve(&f, &s) : NULL);
}

afc_array afc_inv(afc_array a) {
  BEGIN_CALL(__func__);
  factoring f;
  equations s;
  node *m = begin(&f, &c, a, true);
  bool is_posed = m && pose(&f, m, node_eye(f.graph, rows_of(m), rows_of(m), f.dtype), &s);
  return finish_one(&f, is_posed ? solve(&f, &s) : NULL);
}

static node *solve_triangular(factoring *f, const equations *s, bool lower) {
  graph *g = f->graph;
  routine r = lower ? ROUTINE_lower_solve : ROUTINE_upper_solve;
  if (!factoring_load(f, s->a, lower ? LOWER_TRIANGLE : UPPER_TRIANGLE, r))
    return NULL;
  node *is_zero =
      NODE_OP(g, equal, node_diagonal(g, node_retain(f->a), 0), node_integer(g, f->dtype, 0));
  return factoring_require_none(f, is_zero, rows_of(f->a), "is singular") ? substitute(f, s, r)
                                                                          : NULL;
}

afc_array afc_solve_triangular(afc_array a, afc_array b, bool lower) {
  BEGIN_CALL(__func__);
  factoring f;
  equations s;
  return finish_one(&f,
                    begin_system(&f, &c, a, b, true, &s) ? solve_triangular(&f, &s, lower) : NULL);
}

/* ---- Determinants ---- */

static void find_determinants(factoring *f, node *a, node *results[3]) {
  node *pivots;
  if (!a || !factor_lu(f, a, &pivots))
    return;
  node_determinants(f->graph, f->a, pivots, f->info, results);
  for (int i = 0; i < 3; i++)
    HOLD(results[i]);
}

afc_array afc_det(afc_array a) {
  BEGIN_CALL(__func__);
  factoring f;
  node *results[3] = {NULL};
  find_determinants(&f, begin(&f, &c, a, true), results);
  return finish_one(&f, results[0]);
}

afc_signed_log afc_slogdet(afc_array a) {
  BEGIN_CALL(__func__);
  factoring f;
  node *results[3] = {NULL};
  afc_signed_log d;
  find_determinants(&f, begin(&f, &c, a, true), results);
  finish(&f, 2, results + 1, (afc_array *[]){&d.sign, &d.log_abs});
  return d;
}

/* ---- Factorizations ---- */

afc_array afc_cholesky(afc_array a) {
  BEGIN_CALL(__func__);
  factoring f;
  node *lower = NULL;
  if (factoring_load(&f, begin(&f, &c, a, true), LOWER_TRIANGLE, ROUTINE_cholesky) &&
      factoring_run(&f, ROUTINE_cholesky) && check_info(&f, "is not positive definite"))
    lower = factoring_hold(
        &f, node_triangle(f.graph, node_retain(transposed(&f, f.a)), LOWER_TRIANGLE, 0));
  return finish_one(&f, lower);
}

/* The first k rows or columns of what the library has made of the matrices. */
static node *leading_part(factoring *f, int axis_from_end) {
  node *whole = node_matrix_transpose(f->graph, node_retain(f->a));
  return node_part(f->graph, whole, f->a->rank - axis_from_end, 0, shorter_side(&f->factorization));
}

afc_qr_factors afc_qr(afc_array a) {
  BEGIN_CALL(__func__);
  factoring f;
  node *q = NULL, *r = NULL;
  if (factoring_load(&f, begin(&f, &c, a, false), BOTH_TRIANGLES, ROUTINE_qr) &&
      factoring_blank(&f, f.dtype, 1, shorter_side(&f.factorization), 0, &f.factorization.values) &&
      factoring_run(&f, ROUTINE_qr))
    r = factoring_store(
        &f, factoring_hold(&f, node_triangle(f.graph, leading_part(&f, 2), UPPER_TRIANGLE, 0)));
  if (r && factoring_run(&f, ROUTINE_q))
    q = factoring_hold(&f, leading_part(&f, 1));
  afc_qr_factors factors;
  finish(&f, 2, (node *[]){q, r}, (afc_array *[]){&factors.q, &factors.r});
  return factors;
}

/* A wide matrix is factored as its transpose, whose factors then change places. */
static bool find_svd(factoring *f, node *a, node *factors[3]) {
  bool is_wide = a && rows_of(a) < columns_of(a);
  if (!factoring_load(f, is_wide ? transposed(f, a) : a, BOTH_TRIANGLES, ROUTINE_svd))
    return false;
  factorization *own = &f->factorization;
  int k = own->sides = own->columns;
  node *u = factoring_blank(f, f->dtype, 2, k, own->rows, &own->b);
  node *vh = factoring_blank(f, f->dtype, 2, k, k, &own->vh);
  factors[1] = factoring_blank(f, part_dtype(f->dtype), 1, k, 0, &own->values);
  if (!factoring_run(f, ROUTINE_svd) || !check_info(f, "did not converge"))
    return false;
  vh = own->gave_v ? HOLD(node_adjoint(f->graph, node_retain(vh))) : vh;
  factors[0] = is_wide ? vh : transposed(f, u);
  factors[2] = is_wide ? u : transposed(f, vh);
  return factors[0] && factors[2];
}

afc_svd_factors afc_svd(afc_array a) {
  BEGIN_CALL(__func__);
  factoring f;
  node *results[3] = {NULL};
  afc_svd_factors factors;
  find_svd(&f, begin(&f, &c, a, false), results);
  finish(&f, 3, results, (afc_array *[]){&factors.u, &factors.s, &factors.vh});
  return factors;
}

afc_array afc_lstsq(afc_array a, afc_array b) {
  BEGIN_CALL(__func__);
  factoring f;
  equations s;
  node *svd[3], *x = NULL;
  if (begin_system(&f, &c, a, b, false, &s) && find_svd(&f, s.a, svd))
    x = as_posed(&f, &s, factoring_hold(&f, node_least_squares(f.graph, svd, node_retain(s.b))));
  return finish_one(&f, x);
}

afc_eigen afc_eigh(afc_array a) {
  BEGIN_CALL(__func__);
  factoring f;
  node *values = NULL, *vectors = NULL;
  if (factoring_load(&f, begin(&f, &c, a, true), LOWER_TRIANGLE, ROUTINE_eigh))
    values = factoring_blank(&f, part_dtype(f.dtype), 1, rows_of(f.a), 0, &f.factorization.values);
  if (values && factoring_run(&f, ROUTINE_eigh) && check_info(&f, "did not converge"))
    vectors = transposed(&f, f.a);
  afc_eigen e;
  finish(&f, 2, (node *[]){values, vectors}, (afc_array *[]){&e.values, &e.vectors});
  return e;
}
