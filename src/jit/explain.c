/* Describes plans for afc_explain, in place of running them. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/integers.h"
#include "jit/evaluate.h"

static afc_status explain_kernel(explanation *x, const step *s, int64_t bytes) {
  const kernel_step *k = s->kernel;
  const program *p = &k->program;
  binary compiled = {0};
  afc_status status =
      x->target->counts_registers ? x->target->compile(x->target, p, &compiled) : AFC_OK;
  free(compiled.bytes);
  TRY(status);
  TRY(vector_push(&x->kernels, (text){0}));
  text *out = &x->kernels.at[x->kernels.count - 1];
  text_printf(out, "%s\n  schedule: %s, %s\n  index bits: %d\n  bytes moved: %" PRId64 "\n",
              p->name, s->kind == STEP_CALL ? "its own" : schedule_name(k->schedule.kind),
              p->details, p->options.index_bits, bytes);
  if (s->kind == STEP_KERNEL)
    text_printf(out, "  code size: %" PRId64 " of %d\n", p->code_size, MAX_CODE_SIZE);
  if (x->target->counts_registers)
    text_printf(out, "  compiled bytes: %zu\n  registers: %d\n", compiled.size, compiled.registers);
  const char *source = text_string(&p->source);
  text_printf(out, "  source:\n%.*s/* ... the prelude ... */\n%s", (int)p->prelude_start, source,
              source + p->prelude_end);
  return text_status(out);
}

afc_status explain_plan(explanation *x, const plan *p, const int64_t *parameters) {
  text_add(&x->steps, "steps:\n");
  plan_print(p, &x->steps);
  afc_status status = text_status(&x->steps);
  int64_t bytes = 0;
  FOR_PROGRAM_STEPS (s, p) {
    int64_t own = s->kind == STEP_CALL ? (int64_t)step_bytes(p, s, parameters)
                                       : kernel_step_bytes(&p->formula, s->kernel, parameters);
    bytes = min64(bytes + own, INT64_MAX / 2);
    if (s->kernel->shares_launch)
      continue;
    status = status == AFC_OK ? explain_kernel(x, s, bytes) : status;
    bytes = 0;
  }
  return status;
}

afc_status explain_formula(explanation *x, const description *c) {
  plan *p;
  TRY(pipeline_plan(&c->formula, x->target, &p));
  afc_status status = explain_plan(x, p, c->values.at);
  plan_release(p);
  return status;
}

afc_status explanation_write(const explanation *x, FILE *out) {
  bool written = true;
  for (size_t i = 0; i < x->kernels.count && written; i++)
    written = fprintf(out, "kernel %zu of %zu: %s", i + 1, x->kernels.count,
                      text_string(&x->kernels.at[i])) >= 0;
  const char *steps =
      x->steps.chars.count ? text_string(&x->steps) : "no kernels: the array needs no computing\n";
  if (!written || fputs(steps, out) < 0 || fflush(out) != 0)
    return fail(AFC_ERROR_FILE, "cannot write: %s", strerror(errno));
  return AFC_OK;
}

void explanation_clear(explanation *x) {
  FOR_ITEMS (kernel, x->kernels)
    text_free(kernel);
  free(x->kernels.at);
  text_free(&x->steps);
  *x = (explanation){.target = x->target};
}
