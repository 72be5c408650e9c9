/* The shortest paths between all pairs of a graph, by min-plus matrix products. Reads a .npy matrix
 * of edge lengths (infinity where there is no edge), and saves the distances. */
#include <afc/afc.h>

/* min over k of a[i, k] + b[k, j]: one tiled kernel, with no n x n x n buffer. */
static afc_array min_plus(afc_array a, afc_array b) {
  return afc_min(afc_add(afc_expand_dims(a, 2), b), AFC_DIMS(1), false);
}

static afc_array shortest_paths(afc_context *context, afc_array lengths) {
  if (afc_check(lengths) != AFC_OK)
    return lengths;
  int64_t n = afc_shape(lengths).at[0];
  afc_array distances = afc_where(afc_eye(context, n, n, AFC_BOOL), afc_float(0), lengths);
  /* Each product doubles the number of edges that a path may have. */
  for (int64_t edges = 1; edges < n - 1; edges *= 2) {
    afc_scope scope = afc_scope_begin(context);
    afc_replace(&distances, min_plus(distances, distances));
    afc_scope_end(scope);
  }
  return distances;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "Usage: shortest_paths LENGTHS.npy DISTANCES.npy\n");
    return 2;
  }
  afc_context *context = afc_open(NULL);
  bool done =
      context && afc_save(shortest_paths(context, afc_load(context, argv[1])), argv[2]) == AFC_OK;
  if (!done)
    fprintf(stderr, "%s\n", afc_last_error());
  afc_close(context);
  return !done;
}
