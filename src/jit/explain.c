#include "jit/explain.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/integers.h"

/* Each element that is read counts once, and so does each that is written. */
static int64_t bytes_moved(const formula *f, const kernel *k) {
  int64_t total = 0;
  for (size_t array = 0; array < f->terms.count; array++) {
    int64_t size = term_bytes(f, &f->terms.at[array]), loaded = 0, stored = 0;
    FOR_VALUES (v, k) {
      int64_t *bytes = v->kind == VALUE_LOAD ? &loaded : &stored;
      if (is_access(v) && (size_t)v->constant == array)
        *bytes = min64(*bytes + access_bytes(k, v), size);
    }
    total = min64(total + loaded + stored, INT64_MAX / 2);
  }
  return total;
}

afc_status explain_kernel(explanation *x, const formula *f, const kernel *k, const program *p) {
  binary b = {0};
  afc_status status = x->target->counts_registers ? x->target->compile(x->target, p, &b) : AFC_OK;
  free(b.bytes);
  TRY(status);
  TRY(vector_push(&x->kernels, (text){0}));
  text *out = &x->kernels.at[x->kernels.count - 1];
  text_printf(out, "%s\n  schedule: %s, %s\n  index bits: %d\n  bytes moved: %" PRId64 "\n",
              p->name, p->schedule_name, p->details, p->options.index_bits, bytes_moved(f, k));
  if (x->target->counts_registers)
    text_printf(out, "  registers: %d\n", b.registers);
  const char *source = text_string(&p->source);
  text_printf(out, "  source:\n%.*s/* ... the prelude ... */\n%s", (int)p->prelude_start, source,
              source + p->prelude_end);
  return text_status(out);
}

afc_status explanation_write(const explanation *x, FILE *out) {
  bool written = x->kernels.count || fputs("no kernels: the array needs no computing\n", out) >= 0;
  for (size_t i = 0; i < x->kernels.count && written; i++)
    written = fprintf(out, "kernel %zu of %zu: %s", i + 1, x->kernels.count,
                      text_string(&x->kernels.at[i])) >= 0;
  if (!written || fflush(out) != 0)
    return fail(AFC_ERROR_FILE, "cannot write: %s", strerror(errno));
  return AFC_OK;
}

void explanation_free(explanation *x) {
  for (size_t i = 0; i < x->kernels.count; i++)
    text_free(&x->kernels.at[i]);
  free(x->kernels.at);
}
