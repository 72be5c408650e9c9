/* A Fourier transform in three dimensions, of an array that no rank holds whole:
 * mpirun -n 2 fft_mpi IN.npy OUT.npy */
#include <afc/mpi.h>

static afc_status transform(afc_context *context, const char *in, const char *out) {
  afc_array planes = afc_mpi_load(context, in, 0, MPI_COMM_WORLD);
  afc_array columns = afc_mpi_resplit(afc_fft(planes, AFC_DIMS(1, 2)), 0, 1, MPI_COMM_WORLD);
  return afc_mpi_save(afc_fft(columns, AFC_DIMS(0)), out, 1, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  afc_context *context = argc == 3 ? afc_mpi_open(MPI_COMM_WORLD) : NULL;
  bool has_failed = !context || transform(context, argv[1], argv[2]) != AFC_OK;
  if (has_failed && rank == 0)
    fprintf(stderr, "%s\n", argc == 3 ? afc_last_error() : "Usage: fft_mpi IN.npy OUT.npy");
  afc_close(context);
  MPI_Finalize();
  return has_failed;
}
