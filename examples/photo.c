/* Equalizes each picture, blurs it and finds its edges. The files are PPM, PGM or .npy. */
#include "picture.h"

static afc_array gray_of(afc_array pixels) {
  return afc_shape(pixels).count == 2 ? pixels
                                      : afc_expr("p: c = u16(p); u8((77 * c[..., 0] + 150 * c[..., "
                                                 "1] + 29 * c[..., 2] + 128) >> 8)",
                                                 AFC_ARRAYS(pixels));
}

/* Each level becomes the share of the pixels that are no brighter. */
static afc_array equalized(afc_array gray) {
  return afc_expr("g: below = f32(cumulative_sum(bincount(g, 256))); (255 * below / below[-1])[g]",
                  AFC_ARRAYS(gray));
}

static afc_array blurred(afc_array image) {
  static const float taps[] = {1. / 16, 4. / 16, 6. / 16, 4. / 16, 1. / 16};
  afc_array w = afc_from_host(afc_context_of(image), taps, AFC_F32, AFC_DIMS(1, 5));
  return afc_expr("a, w: correlate(correlate(a, w, 'nearest'), w.T, 'nearest')",
                  AFC_ARRAYS(image, w));
}

/* Sobel's operator. */
static afc_array edges(afc_array image) {
  static const float taps[] = {-1, 0, 1, -2, 0, 2, -1, 0, 1};
  afc_array w = afc_from_host(afc_context_of(image), taps, AFC_F32, AFC_DIMS(3, 3));
  return afc_expr(
      "a, w: u8(sqrt(correlate(a, w, 'nearest')**2 + correlate(a, w.T, 'nearest')**2) + 0.5)",
      AFC_ARRAYS(image, w));
}

int main(int argc, char **argv) {
  if (argc < 3 || argc % 2 == 0)
    stop("Usage: photo IN OUT [IN OUT]...");
  afc_context *context = start();
  stopwatch watch = {0};
  for (int i = 1; i < argc; i += 2) {
    afc_scope scope = afc_scope_begin(context);
    picture p = read_picture(context, argv[i]);
    watch.start = milliseconds();
    afc_array result =
        edges(blurred(equalized(gray_of(afc_from_host(context, p.pixels, AFC_U8, p.shape)))));
    afc_to_host(result, p.pixels, (size_t)afc_size(result));
    p.shape = afc_shape(result);
    end_round(&watch);
    write_picture(context, p, argv[i + 1]);
    free(p.pixels);
    afc_scope_end(scope);
  }
  return finish(context, &watch, "A picture");
}
