/* k-means on a .npy file of n points by d coordinates. Prints the k centres, and saves the number
 * of each point's centre. */
#include <afc/afc.h>
#include <stdlib.h>

enum { MAX_ROUNDS = 300 };

/* The n x k x d differences fuse into the reductions, and are never stored. */
static afc_array nearest(afc_array points, afc_array centres) {
  afc_array difference = afc_subtract(afc_expand_dims(points, 1), centres);
  return afc_argmin(afc_sum(afc_square(difference), AFC_DIMS(2), false), AFC_DIMS(1), false);
}

/* Moves each centre to the mean of its points. One that has none stays. */
static afc_array move_centres(afc_array points, afc_array centres, int k) {
  afc_array labels = afc_reshape(nearest(points, centres), AFC_DIMS(-1, 1, 1));
  afc_array numbers = afc_arange(afc_context_of(points), 0, k, 1, AFC_I64);
  afc_array is_member = afc_equal(labels, afc_expand_dims(numbers, 1));
  afc_array members = afc_where(is_member, afc_expand_dims(points, 1), afc_float(0));
  afc_array counts = afc_sum(is_member, AFC_DIMS(0), false);
  return afc_where(counts, afc_divide(afc_sum(members, AFC_DIMS(0), false), counts), centres);
}

static afc_status cluster(afc_array points, int k, const char *labels_path) {
  afc_array centres = afc_slice(points, AFC_RANGES({0, k, 1})); /* the first k points */
  afc_status status = AFC_OK;
  double moved = 1;
  for (int round = 0; round < MAX_ROUNDS && status == AFC_OK && moved != 0; round++) {
    afc_scope scope = afc_scope_begin(afc_context_of(points));
    afc_array next = move_centres(points, centres, k);
    status = afc_eval(next); /* one check covers the whole expression */
    if (status == AFC_OK)
      status = afc_item(afc_any(afc_not_equal(next, centres), AFC_ALL_AXES, false), &moved);
    afc_replace(&centres, next);
    afc_scope_end(scope);
  }
  if (status == AFC_OK)
    status = afc_save(nearest(points, centres), labels_path);
  return status == AFC_OK ? afc_print(centres, stdout) : status;
}

int main(int argc, char **argv) {
  if (argc != 4) {
    fprintf(stderr, "Usage: kmeans POINTS.npy K LABELS.npy\n");
    return 2;
  }
  afc_context *context = afc_open(NULL);
  if (!context) {
    fprintf(stderr, "%s\n", afc_last_error());
    return 1;
  }
  afc_array points = afc_astype(afc_load(context, argv[1]), AFC_F64);
  afc_dims shape = afc_shape(points);
  int k = atoi(argv[2]), exit_code = 1;
  if (afc_check(points) == AFC_OK && (shape.count != 2 || k < 1 || k > shape.at[0]))
    fprintf(stderr, "%s must be a matrix of at least K rows, and K at least 1\n", argv[1]);
  else if (afc_check(points) != AFC_OK || cluster(points, k, argv[3]) != AFC_OK)
    fprintf(stderr, "%s\n", afc_last_error());
  else
    exit_code = 0;
  afc_close(context);
  return exit_code;
}
