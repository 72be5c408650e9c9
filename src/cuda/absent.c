/* The CUDA back end of a build without the CUDA Toolkit. */
#include "core/error.h"
#include "cuda/backend.h"

static const char reason[] = "this afc was built without the CUDA Toolkit";

afc_status cuda_count(int *count) {
  *count = 0;
  return fail(AFC_ERROR_DEVICE, "%s", reason);
}

afc_status cuda_open(int ordinal, cache_test *is_cached, device **opened) {
  (void)is_cached;
  (void)ordinal, (void)opened;
  return fail(AFC_ERROR_DEVICE, "%s", reason);
}

afc_status cuda_open_target(int architecture, target **opened) {
  (void)architecture, (void)opened;
  return fail(AFC_ERROR_COMPILE, "%s", reason);
}
