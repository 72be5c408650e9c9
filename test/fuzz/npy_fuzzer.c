/* A libFuzzer target for the .npy header parser. Beyond not crashing, a header that is accepted
 * must describe data inside the file, and must read the same after it is written again. */
#include "interop/npy_header.h"

#include <stdlib.h>
#include <string.h>

static void require(bool condition) {
  if (!condition)
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  npy_header header, again;
  const char *problem = NULL;
  if (npy_header_parse((const char *)data, (int64_t)size, &header, &problem) != AFC_OK) {
    require(problem && *problem);
    return 0;
  }
  require(header.data_offset > 0 && header.data_bytes >= 0);
  require(header.data_offset + header.data_bytes <= (int64_t)size);

  static char written[NPY_MAX_HEADER_BYTES];
  int64_t offset = (int64_t)npy_header_format(header.dtype, header.shape, written);
  require(offset <= NPY_WRITTEN_HEADER_BYTES);
  require(npy_header_parse(written, offset + header.data_bytes, &again, &problem) == AFC_OK);
  require(again.data_offset == offset && again.data_bytes == header.data_bytes);
  require(again.dtype == header.dtype && again.shape.count == header.shape.count);
  require(memcmp(again.shape.at, header.shape.at, header.shape.count * sizeof(int64_t)) == 0);
  return 0;
}
