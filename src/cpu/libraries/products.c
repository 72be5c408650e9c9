/* Products by OpenBLAS. Each of afc's threads calls it on a part, so its own threads stay idle. */
#include <math.h>
#include <string.h>

#include "core/error.h"
#include "core/integers.h"
#include "cpu/libraries/openblas.h"
#include "kernel/product.h"

/* Fortran's gemm is column-major, so it is asked for the transpose: right^T left^T. */
typedef void gemm(const char *transposes_a, const char *transposes_b, const int *m, const int *n,
                  const int *k, const void *alpha, const void *a, const int *lda, const void *b,
                  const int *ldb, const void *beta, void *c, const int *ldc);
typedef void syrk(const char *triangle, const char *transposes, const int *n, const int *k,
                  const void *alpha, const void *a, const int *lda, const void *beta, void *c,
                  const int *ldc);

static struct {
  gemm *gemm[BLAS_DTYPES];
  syrk *syrk[BLAS_DTYPES];
} blas;
static library openblas = OPENBLAS_LIBRARY(blas, BLAS_NAMES("gemm"), BLAS_NAMES("syrk"));

enum {
  TASK_TERMS = 1 << 18,       /* fewer are not worth waking a thread */
  MAX_SPLIT_RESULT = 1 << 20, /* elements, up to which the depth is divided too */
  PART_MULTIPLE = 16,
  MIRROR_TILE = 32,
};
enum { ROWS, COLUMNS, DEPTH };

typedef struct job {
  const product *product;
  const call_memory *memory;
  char *partial_sums; /* for each part of the depth but the first */
  int64_t parts[3], tasks;
  bool is_symmetric; /* x^T x, of which only the lower triangle is computed */
} job;

/* A lack of memory is an error, since a generated kernel would give other bits. */
static afc_status open_library(device *d, bool *is_present) {
  (void)d;
  *is_present = library_is_present(&openblas) || openblas.state != LIBRARY_MISSING;
  return *is_present ? library_open(&openblas) : AFC_OK;
}

static int64_t batch_count(const product *p) { return p->batches[0] * p->batches[1]; }
static int64_t result_size(const product *p) { return batch_count(p) * p->rows * p->columns; }

static char *element_of(const job *j, int input, int64_t batch, int64_t row, int64_t column) {
  const product *p = j->product;
  const matrices *m = input ? &p->right : &p->left;
  return element_at(j->memory->inputs[input], p->dtype,
                    m->offset + batch / p->batches[1] * m->batch_strides[0] +
                        batch % p->batches[1] * m->batch_strides[1] +
                        (m->is_transposed ? column * m->leading + row : row * m->leading + column));
}

/* Strips of a triangle have equal areas. */
static int64_t part_start(const job *j, int axis, int64_t part) {
  int64_t extent = (int64_t[]){j->product->rows, j->product->columns, j->product->depth}[axis];
  double share = (double)part / (double)j->parts[axis];
  share = j->is_symmetric && axis == ROWS ? sqrt(share) : share;
  return min64(round_up((int64_t)(share * (double)extent), PART_MULTIPLE), extent);
}

static inline void mirror(char *matrix, int64_t order, int64_t first, int64_t end, size_t bytes) {
  for (int64_t tile = 0; tile < end; tile += MIRROR_TILE)
    for (int64_t row = max64(first, tile); row < end; row++)
      for (int64_t column = tile; column < min64(tile + MIRROR_TILE, row); column++)
        memcpy(matrix + (column * order + row) * bytes, matrix + (row * order + column) * bytes,
               bytes);
}

static void multiply_part(const job *j, int64_t batch, int64_t part) {
  const product *p = j->product;
  int64_t first[3];
  int lengths[3], split = (int)(part / (j->parts[ROWS] * j->parts[COLUMNS]));
  for (int axis = ROWS; axis <= DEPTH; part /= j->parts[axis++]) {
    first[axis] = part_start(j, axis, part % j->parts[axis]);
    lengths[axis] = (int)(part_start(j, axis, part % j->parts[axis] + 1) - first[axis]);
  }
  char *result =
      element_at(split ? j->partial_sums : j->memory->outputs[0], p->dtype,
                 (split ? split - 1 : 0) * result_size(p) + batch * p->rows * p->columns);
  char *corner = element_at(result, p->dtype, first[ROWS] * p->columns + first[COLUMNS]);
  const char *left = element_of(j, 0, batch, first[ROWS], first[DEPTH]);
  const char *right = element_of(j, 1, batch, first[DEPTH], first[COLUMNS]);
  const char *left_way = p->left.is_transposed ? "T" : "N";
  const char *right_way = p->right.is_transposed ? "T" : "N";
  const void *one = scalar_one(p->dtype), *zero = scalar_zero();
  int leading[] = {(int)p->left.leading, (int)p->right.leading, (int)p->columns};
  int columns = j->is_symmetric ? (int)first[ROWS] : lengths[COLUMNS];
  blas.gemm[blas_index(p->dtype)](right_way, left_way, &columns, &lengths[ROWS], &lengths[DEPTH],
                                  one, right, &leading[1], left, &leading[0], zero, corner,
                                  &leading[2]);
  if (!j->is_symmetric)
    return;
  blas.syrk[blas_index(p->dtype)]("U", right_way, &lengths[ROWS], &lengths[DEPTH], one, left,
                                  &leading[0], zero, element_at(corner, p->dtype, first[ROWS]),
                                  &leading[2]);
  int64_t end = first[ROWS] + lengths[ROWS];
  if (p->dtype == AFC_F32)
    mirror(result, p->rows, first[ROWS], end, sizeof(float));
  else
    mirror(result, p->rows, first[ROWS], end, sizeof(double));
}

static void multiply_task(const uint64_t *arguments, int64_t task, char *scratch) {
  (void)scratch;
  const job *j = (const job *)arguments;
  int64_t parts = j->parts[ROWS] * j->parts[COLUMNS] * j->parts[DEPTH];
  int64_t items = batch_count(j->product) * parts;
  for (int64_t item = items * task / j->tasks; item < items * (task + 1) / j->tasks; item++)
    multiply_part(j, item / parts, item % parts);
}

#define ADD_PARTIAL_SUMS(real)                               \
  for (int64_t part = 0; part < j->parts[DEPTH] - 1; part++) \
    for (int64_t i = count * task / j->tasks; i < end; i++)  \
  ((real *)j->memory->outputs[0])[i] += ((const real *)j->partial_sums)[part * count + i]

static void add_task(const uint64_t *arguments, int64_t task, char *scratch) {
  (void)scratch;
  const job *j = (const job *)arguments;
  int64_t count = result_size(j->product) * (1 + is_complex(j->product->dtype));
  int64_t end = count * (task + 1) / j->tasks;
  if (part_dtype(j->product->dtype) == AFC_F32)
    ADD_PARTIAL_SUMS(float);
  else
    ADD_PARTIAL_SUMS(double);
}

static bool is_symmetric(const product *p, const call_memory *m) {
  matrices transposed = p->right;
  transposed.is_transposed = !transposed.is_transposed;
  return m->inputs[0] == m->inputs[1] && p->rows == p->columns && !is_complex(p->dtype) &&
         memcmp(&p->left, &transposed, sizeof transposed) == 0;
}

/* Cuts each product into enough parts for the tasks: each prime factor cuts the longest side. */
static void divide(job *j) {
  const product *p = j->product;
  int64_t parts = batch_count(p) >= 8 * j->tasks ? 1 : j->tasks / gcd64(j->tasks, batch_count(p));
  int64_t sides[] = {p->rows, j->is_symmetric ? 0 : p->columns,
                     p->rows * p->columns <= MAX_SPLIT_RESULT ? p->depth / 4 : 0};
  for (int64_t factor = 2; parts > 1; factor++)
    for (; parts % factor == 0; parts /= factor) {
      int longest = sides[COLUMNS] > sides[ROWS];
      longest = sides[DEPTH] > sides[longest] ? DEPTH : longest;
      j->parts[longest] *= factor;
      sides[longest] /= factor;
    }
}

static afc_status multiply(device *d, const void *settings, call_memory *m) {
  const product *p = settings;
  double worthwhile = 1 + product_terms(p) * (double)batch_count(p) / TASK_TERMS;
  job j = {p,
           m,
           NULL,
           {1, 1, 1},
           (int64_t)fmin(worthwhile, (double)min64(device_threads(d), MAX_OPENBLAS_CALLERS)),
           is_symmetric(p, m)};
  divide(&j);
  TRY(call_workspace(m, (j.parts[DEPTH] - 1) * result_size(p) * dtype_bytes(p->dtype),
                     (void **)&j.partial_sums));
  TRY(openblas_run(d, multiply_task, &j, j.tasks, 1));
  return j.partial_sums ? cpu_run(d, add_task, &j, j.tasks, 0) : AFC_OK;
}

/* Measured on an AMD EPYC with AVX-512. */
const product_methods openblas_products = {{"OpenBLAS product", .run = multiply},
                                           open_library,
                                           .most = INT32_MAX,
                                           .few_terms = 8 * 8 * 8,
                                           .few_rows = 1,
                                           .small_sides = {[AFC_F16] = 48, 48, 40, 40, 16, 16},
                                           .few_rows_to_store = 32};
