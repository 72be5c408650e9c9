#include "kernel/emit/carried.h"

#include "core/integers.h"

/* Literals and indices cost as little to compute again as to keep. */
static bool is_worth_keeping(const value *v) {
  return v->kind == VALUE_LOAD || v->kind == VALUE_OP || v->kind == VALUE_MAP;
}

value_set kept_values(const kernel *k, int invariant_words) {
  value_set kept = {0};
  FOR_VALUES (v, k) {
    if (v->kind == VALUE_CARRIED || v->kind == VALUE_STOPPED)
      set_add(&kept, id_of(k, v));
    if (v->kind == VALUE_CARRIED || !(v->axes & k->reduced || is_after_steps(v)))
      continue;
    FOR_INPUTS (input, k, v) {
      const value *used = &k->values[input];
      if (used->axes & k->reduced || !is_worth_keeping(used) || set_has(&kept, input))
        continue;
      invariant_words -= (int)ceil_div(dtype_bytes(used->dtype), 4);
      if (invariant_words >= 0)
        set_add(&kept, input);
    }
  }
  return kept;
}

const value *find_stop(const kernel *k) {
  FOR_VALUES_OF_KIND (v, k, VALUE_STOPPED)
    return v;
  return NULL;
}

static snippet variable_of(const emitter *e, int id) {
  return snippet_printf("kept%d%s", id,
                        is_kept_by_lane(e, &e->source.kernel->values[id]) ? "[l]" : "");
}

void request_start(emitter *e, const value_set *kept) {
  const kernel *k = e->source.kernel;
  FOR_VALUES_IN (v, k, kept) {
    int id = id_of(k, v);
    if (v->kind == VALUE_STOPPED)
      emit_statement(e, NO_VALUE, NO_VALUE, "%s = 0;", variable_of(e, id).chars);
    else
      emit_statement(e, v->kind == VALUE_CARRIED ? v->operands[0] : id, NO_VALUE, "%s = $0;",
                     variable_of(e, id).chars);
  }
}

void use_kept_values(emitter *e, const value_set *kept) {
  const kernel *k = e->source.kernel;
  FOR_VALUES (v, k) {
    int holder = v->kind == VALUE_LAST ? v->operands[1] : id_of(k, v);
    if (set_has(kept, holder))
      emit_substitute(e, id_of(k, v), variable_of(e, holder).chars, is_kept_by_lane(e, v));
  }
}

/* Lanes that run together may stop apart. Those that have then keep their state. */
void request_step(emitter *e) {
  const kernel *k = e->source.kernel;
  const value *stop = find_stop(k);
  bool stops_apart = stop && is_kept_by_lane(e, stop);
  snippet stopped = stop ? variable_of(e, id_of(k, stop)) : (snippet){""};
  FOR_VALUES_OF_KIND (v, k, VALUE_LAST) {
    snippet state = variable_of(e, v->operands[1]);
    if (stops_apart)
      emit_statement(e, v->operands[0], v->operands[1], "%s = %s ? $1 : $0;", state.chars,
                     stopped.chars);
    else
      emit_statement(e, v->operands[0], NO_VALUE, "%s = $0;", state.chars);
  }
  if (stop)
    emit_statement(e, stop->operands[0], NO_VALUE,
                   stops_apart ? "all_stopped &= %s |= $0;" : "all_stopped = %s = $0;",
                   stopped.chars);
}

void define_loop(source *s) {
  source_steps(s);
  source_constant(s, "REVERSED", s->schedule->is_reversed);
}
