/* Pictures as PPM and PGM files, or as .npy: u8 arrays of (height, width, 3) or (height, width). */
#ifndef PICTURE_H
#define PICTURE_H

#include <ctype.h>
#include <err.h>
#include <string.h>

#include "program.h"

typedef struct picture {
  afc_dims shape;
  unsigned char *pixels; /* from malloc */
} picture;

static inline size_t picture_bytes(picture p) {
  return (size_t)(p.shape.at[0] * p.shape.at[1]) * (p.shape.count == 3 ? 3 : 1);
}

static inline picture new_picture(afc_dims shape) {
  picture p = {.shape = shape};
  p.pixels = calloc(picture_bytes(p) + 1, 1);
  if (!p.pixels)
    err(1, "no room for a picture");
  return p;
}

static inline picture picture_of(afc_array a) {
  picture p = new_picture(afc_shape(a));
  afc_to_host(a, p.pixels, picture_bytes(p));
  return p;
}

static inline bool is_npy(const char *path) {
  return strlen(path) >= 4 && strcmp(path + strlen(path) - 4, ".npy") == 0;
}

/* A number in text, after any comments, and the one character that ends it. -1 if there is none. */
static inline int64_t read_number(FILE *file) {
  int64_t value = -1;
  for (int c; (c = getc(file)) != EOF && value < 1000000;) {
    while (c == '#' && ungetc(getc(file), file) != '\n' && !feof(file))
      getc(file);
    if (isdigit(c))
      value = (value < 0 ? 0 : 10 * value) + c - '0';
    else if (c != '#' && (value >= 0 || !isspace(c)))
      break;
  }
  return value < 1000000 ? value : -1;
}

static inline picture read_netpbm(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file)
    err(1, "%s", path);
  int kind = getc(file) == 'P' ? getc(file) - '0' : 0;
  int64_t width = read_number(file), height = read_number(file), white = read_number(file);
  if ((kind != 2 && kind != 3 && kind != 5 && kind != 6) || width < 1 || height < 1 || white < 1 ||
      white > 65535)
    errx(1, "%s is no PPM or PGM file", path);
  picture p = new_picture(kind % 3 ? AFC_DIMS(height, width) : AFC_DIMS(height, width, 3));
  for (size_t i = 0; i < picture_bytes(p); i++) {
    int64_t level = kind < 5 ? read_number(file) : getc(file);
    level = kind >= 5 && white > 255 ? 256 * level + getc(file) : level;
    if (level < 0 || level > white || (kind >= 5 && feof(file)))
      errx(1, "%s is cut short, or damaged", path);
    p.pixels[i] = (unsigned char)((255 * level + white / 2) / white);
  }
  fclose(file);
  return p;
}

static inline picture read_picture(afc_context *context, const char *path) {
  if (!is_npy(path))
    return read_netpbm(path);
  afc_array a = afc_load(context, path);
  afc_dims shape = afc_shape(a);
  if (afc_dtype_of(a) != AFC_U8 || !afc_size(a) ||
      (shape.count != 2 && (shape.count != 3 || shape.at[2] != 3)))
    errx(1, "%s must hold u8 of the shape (height, width) or (height, width, 3)", path);
  picture p = picture_of(a);
  afc_release(a);
  return p;
}

static inline void write_picture(afc_context *context, picture p, const char *path) {
  if (is_npy(path)) {
    afc_save(afc_from_host(context, p.pixels, AFC_U8, p.shape), path);
    return;
  }
  FILE *file = fopen(path, "wb");
  if (!file ||
      fprintf(file, "P%d\n%lld %lld\n255\n", p.shape.count + 3, (long long)p.shape.at[1],
              (long long)p.shape.at[0]) < 0 ||
      fwrite(p.pixels, 1, picture_bytes(p), file) != picture_bytes(p) || fclose(file) != 0)
    err(1, "%s", path);
}

#endif
