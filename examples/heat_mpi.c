/* heat.c over MPI: mpirun -n 2 heat_mpi. Each rank has its own context and a band of rows, with a
 * halo row above and below that its neighbours refresh at every step. Writes heat_mpi.npy. */
#include <mpi.h>

#include "plate.h"

static void check(afc_status status) {
  if (status != AFC_OK) {
    fprintf(stderr, "%s\n", afc_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

/* The ranks share out the inner rows. A band ends where the next one starts. */
static int first_row(int rank, int ranks) { return 1 + (SIDE - 2) * rank / ranks; }

/* Sends row `edge` to a neighbour, and returns the band with the neighbour's row at `halo`. */
static afc_array exchange(afc_array band, int neighbour, int edge, int halo) {
  float row[SIDE];
  check(afc_to_host(afc_index(band, edge, 0), row, sizeof row));
  MPI_Sendrecv_replace(row, SIDE, MPI_FLOAT, neighbour, 0, neighbour, 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  afc_array received = afc_from_host(afc_context_of(band), row, AFC_F32, AFC_DIMS(SIDE));
  return afc_with_slice(band, AFC_RANGES({halo, halo + 1, 1}), received);
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  afc_context *context = afc_open(NULL); /* with several GPUs, open "cuda:N" for the N-th rank */
  check(context ? AFC_OK : AFC_ERROR_DEVICE);

  /* The whole plate is only an expression, so each rank computes and stores just its band. */
  int first = first_row(rank, ranks), rows = first_row(rank + 1, ranks) - first;
  afc_array band = afc_slice(initial_plate(context), AFC_RANGES({first - 1, first + rows + 1, 1}));
  for (int step = 0; step < STEPS; step++) {
    afc_scope scope = afc_scope_begin(context);
    afc_array current = band;
    if (rank > 0)
      current = exchange(current, rank - 1, 1, 0);
    if (rank < ranks - 1)
      current = exchange(current, rank + 1, rows, rows + 1);
    afc_replace(&band, diffuse(current));
    afc_scope_end(scope);
    check(afc_eval(band));
  }

  /* Each rank's plate is 0 outside its band, as the border is, so their sum is the whole. */
  static float mine[SIDE][SIDE], plate[SIDE][SIDE];
  check(afc_to_host(afc_slice(band, AFC_RANGES({1, -1, 1})), mine[first], rows * sizeof *mine));
  MPI_Reduce(mine, plate, SIDE * SIDE, MPI_FLOAT, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) {
    check(afc_save(afc_from_host(context, plate, AFC_F32, AFC_DIMS(SIDE, SIDE)), "heat_mpi.npy"));
    printf("Wrote heat_mpi.npy after %d steps on %d ranks.\n", STEPS, ranks);
  }
  afc_close(context);
  MPI_Finalize();
  return 0;
}
