/* libFuzzer's entry for afc_expr. Texts are recorded, and evaluated only if they wait. */
#include <afc/afc.h>

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static afc_context *context;
  if (!context) {
    setenv("AFC_CC", "/no/compiler", 1); /* a compile for each text would leave no time to fuzz */
    context = afc_open("cpu");
  }
  char *text = strndup((const char *)data, size);
  afc_scope scope = afc_scope_begin(context);
  afc_array x = afc_ones(context, AFC_F32, AFC_DIMS(2, 3)),
            i = afc_ones(context, AFC_I32, AFC_DIMS(3));
  if (afc_check(afc_expr(text, AFC_ARRAYS(x, i, afc_int(1)))) == AFC_ERROR_HANDLE ||
      afc_get_counter(context, AFC_COUNTER_HANDLES) > 3)
    abort();
  afc_array pair[2];
  if (afc_expr_many(text, 2, pair, AFC_ARRAYS(x, i, afc_int(1))) == AFC_ERROR_HANDLE ||
      afc_get_counter(context, AFC_COUNTER_HANDLES) > 5)
    abort();
  afc_function f = afc_compile_expr(text, AFC_ARRAYS(x, i, afc_int(1)));
  if (afc_function_release(f) == AFC_ERROR_HANDLE)
    abort();
  afc_scope_end(scope);
  free(text);
  return 0;
}
