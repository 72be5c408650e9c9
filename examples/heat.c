/* Heat diffusion in constant memory. Writes the temperatures to heat.npy, and a picture of them to
 * heat.ppm. */
#include "picture.h"
#include "plate.h"

/* From black through red and yellow to white: each channel lights up in its third of the range. The
 * cast saturates. */
static afc_array colours(afc_array u) {
  return afc_expr("u, channel: u8((u[..., None] * 3 - channel) * 255)",
                  AFC_ARRAYS(u, afc_arange(afc_context_of(u), 0, 3, 1, AFC_F32)));
}

int main(int argc, char **argv) {
  (void)argv;
  if (argc > 1)
    stop("Usage: heat");
  afc_context *context = start();
  afc_array plate = afc_placeholder(context, AFC_F32, AFC_DIMS(SIDE, SIDE)), u;
  afc_function step = afc_compile(AFC_ARRAYS(plate), AFC_ARRAYS(diffuse(plate)));
  afc_array first = initial_plate(context);
  afc_iterate(step, (afc_loop){.steps = STEPS, .carried = 1}, 1, &u, AFC_ARRAYS(first));
  afc_release(first); /* so that the loop may use its memory */

  afc_save(u, "heat.npy");
  picture p = picture_of(colours(u));
  write_picture(context, p, "heat.ppm");
  free(p.pixels);
  printf("Wrote heat.npy and heat.ppm after %d steps on %s, in at most %lld bytes.\n", STEPS,
         afc_device(context), (long long)afc_get_counter(context, AFC_COUNTER_BYTES_PEAK));
  afc_close(context);
  return 0;
}
