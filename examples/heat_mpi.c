/* heat.c over MPI: mpirun -n 2 heat_mpi. Each rank has a band of rows. Writes heat_mpi.npy. */
#include <afc/mpi.h>

#include "plate.h"

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  afc_context *context = argc == 1 ? afc_mpi_open(MPI_COMM_WORLD) : NULL;
  if (!context) {
    fprintf(stderr, "%s\n", argc == 1 ? afc_last_error() : "Usage: heat_mpi");
    MPI_Finalize();
    return 1;
  }

  /* The whole plate is only an expression, so each rank computes and stores just its band. Its
   * first and last rows are cold, and stay so as the border of the inner ones. */
  afc_range rows = afc_mpi_share(SIDE - 2, MPI_COMM_WORLD);
  afc_array inner = afc_slice(initial_plate(context), AFC_RANGES({1, -1, 1}));
  afc_array band = afc_slice(inner, AFC_RANGES(rows));
  for (int step = 0; step < STEPS; step++) {
    afc_scope scope = afc_scope_begin(context);
    afc_array wider = afc_mpi_halo(band, 1, 0, AFC_BORDER_ZERO, MPI_COMM_WORLD);
    afc_replace(&band, afc_slice(diffuse(wider), AFC_RANGES({1, -1, 1})));
    afc_scope_end(scope);
  }

  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  band = afc_pad(band, AFC_DIMS(rank == 0, 0), AFC_DIMS(rank == ranks - 1, 0), afc_int(0));
  /* A failure of any rank, at any step, reaches all of them here. */
  afc_status status = afc_mpi_save(band, "heat_mpi.npy", 0, MPI_COMM_WORLD);
  if (rank == 0 && status != AFC_OK)
    fprintf(stderr, "%s\n", afc_last_error());
  else if (rank == 0)
    printf("Wrote heat_mpi.npy after %d steps on %d ranks.\n", STEPS, ranks);
  afc_close(context);
  MPI_Finalize();
  return status != AFC_OK;
}
