/* Chooses among the guesses of device/divisions.cuh. */
#include "cuda/generate/lanes.h"

static bool divides(const value *v) { return v->kind == VALUE_OP && v->op == OP_divide; }

static bool has_shared_divisor(const kernel *k, const value *division) {
  FOR_VALUES (v, k)
    if (v != division && divides(v) && v->operands[1] == division->operands[1])
      return true;
  return false;
}

const char *gpu_guess_of(const emitter *e, const value *v) {
  if (v->kind != VALUE_OP || e->source.schedule->options.fast_math)
    return NULL;
  if (v->op == OP_sqrt && v->dtype == AFC_F32)
    return "guess_sqrt";
  if (!divides(v))
    return NULL;
  return v->dtype == AFC_F32 && has_shared_divisor(e->source.kernel, v) ? "guess_divide_by_shared"
                                                                        : "guess_divide";
}
