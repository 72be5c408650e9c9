/* Heat diffusion in constant memory. Writes the temperatures to heat.npy, and a picture of them to
 * heat.ppm. */
#include "plate.h"

/* From black through red and yellow to white: each channel lights up in its third of the range. */
static afc_array colours(afc_array u) {
  afc_array channel = afc_arange(afc_context_of(u), 0, 3, 1, AFC_F32);
  afc_array level = afc_subtract(afc_multiply(afc_expand_dims(u, 2), afc_float(3)), channel);
  return afc_astype(afc_multiply(level, afc_float(255)), AFC_U8); /* the cast saturates */
}

static bool write_picture(const unsigned char *pixels, size_t bytes, const char *path) {
  FILE *file = fopen(path, "wb");
  if (!file)
    return false;
  fprintf(file, "P6\n%d %d\n255\n", SIDE, SIDE);
  bool whole = fwrite(pixels, 1, bytes, file) == bytes;
  return fclose(file) == 0 && whole;
}

int main(void) {
  afc_context *context = afc_open(NULL);
  if (!context) {
    fprintf(stderr, "%s\n", afc_last_error());
    return 1;
  }

  afc_array u = initial_plate(context);
  afc_status status = afc_eval(u);
  for (int step = 0; step < STEPS && status == AFC_OK; step++) {
    afc_scope scope = afc_scope_begin(context); /* owns the handles that one step makes */
    afc_replace(&u, diffuse(u));
    afc_scope_end(scope);
    status = afc_eval(u);
  }

  static unsigned char pixels[SIDE * SIDE * 3];
  int exit_code = 1;
  if (status != AFC_OK || afc_save(u, "heat.npy") != AFC_OK ||
      afc_to_host(colours(u), pixels, sizeof pixels) != AFC_OK) {
    fprintf(stderr, "%s\n", afc_last_error());
  } else if (!write_picture(pixels, sizeof pixels, "heat.ppm")) {
    perror("heat.ppm");
  } else {
    printf("Wrote heat.npy and heat.ppm after %d steps on %s, in at most %lld bytes.\n", STEPS,
           afc_device(context), (long long)afc_get_counter(context, AFC_COUNTER_BYTES_PEAK));
    exit_code = 0;
  }
  afc_close(context);
  return exit_code;
}
