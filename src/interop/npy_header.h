/* The header of a .npy file, to and from bytes. It touches no file and allocates nothing. */
#ifndef AFC_INTEROP_NPY_HEADER_H
#define AFC_INTEROP_NPY_HEADER_H

#include <afc/afc.h>

enum {
  NPY_MAX_HEADER_BYTES = 65536,   /* the most that is read */
  NPY_WRITTEN_HEADER_BYTES = 512, /* the most that is written */
};

typedef struct npy_header {
  afc_dtype dtype;
  afc_dims shape;
  bool fortran_order, big_endian;
  int64_t data_offset, data_bytes;
} npy_header;

/* `bytes` holds a file of `file_bytes`, or its first NPY_MAX_HEADER_BYTES if it is longer. On
 * success the data lies inside the file. On failure `problem` says why, to follow the file's name.
 */
afc_status npy_header_parse(const char *bytes, int64_t file_bytes, npy_header *header,
                            const char **problem);

/* Writes the header of a row-major, little-endian array, and returns its size. Not for bf16. */
size_t npy_header_format(afc_dtype dtype, afc_dims shape, char out[NPY_WRITTEN_HEADER_BYTES]);

#endif
