#include "kernel/emit/stages.h"

#include "core/integers.h"

static bool is_in_loop(const kernel *k, const value *v) {
  return v->axes & k->reduced || v->kind == VALUE_REDUCE;
}

/* Indices, and what all rows share, cost little to compute again. */
static bool is_worth_keeping(const kernel *k, const value *v) {
  return !is_index(v) && v->axes & ~k->reduced;
}

static void find_uses(const kernel *k, stages *s) {
  for (int id = k->value_count - 1; id >= 0; id--) {
    const value *v = &k->values[id];
    struct staged_value own = s->of[id];
    if (v->kind == VALUE_STORE)
      s->of[id].first = own.first = (uint8_t)s->last;
    int first = v->kind == VALUE_REDUCE ? own.depth : own.first;
    int end = is_worth_keeping(k, v) || v->kind == VALUE_STORE ? first : own.end;
    FOR_INPUTS (input, k, v) {
      const value *operand = &k->values[input];
      s->of[input].first = (uint8_t)min64(s->of[input].first, first);
      s->of[input].end = (uint8_t)max64(s->of[input].end, end);
      if (is_in_loop(k, v) && !(operand->axes & k->reduced) && is_worth_keeping(k, operand))
        set_add(&s->per_row, input);
    }
  }
}

/* A stage reads an element of a tile before it writes one, so it may use that very place again. */
static void choose_tiles(const kernel *k, stages *s) {
  uint8_t last_read[MAX_SHORT_ROWS_VALUES];
  for (int stage = 1; stage <= s->last; stage++)
    FOR_VALUES_IN (v, k, &s->kept) {
      int id = id_of(k, v), tile = id;
      if (s->of[id].first != stage)
        continue;
      FOR_VALUES_IN (other, k, &s->tiles)
        if (other->dtype == v->dtype && last_read[id_of(k, other)] <= stage)
          tile = id_of(k, other);
      set_add(&s->tiles, tile);
      s->of[id].tile = (int16_t)tile;
      last_read[tile] = v->kind == VALUE_STORE ? UINT8_MAX : s->of[id].end;
    }
}

void find_stages(const kernel *k, value_set kept_stores, stages *s) {
  s->last = 1;
  s->per_row = s->tiles = (value_set){0};
  s->kept = kept_stores;
  FOR_VALUES (v, k) {
    int depth = 0;
    FOR_INPUTS (input, k, v)
      depth = (int)max64(depth, s->of[input].depth);
    depth += v->kind == VALUE_REDUCE;
    s->of[id_of(k, v)] = (struct staged_value){.depth = (uint8_t)depth, .first = UINT8_MAX};
    s->last = (int)max64(s->last, depth + 1);
  }
  find_uses(k, s);
  FOR_VALUES (v, k) {
    const struct staged_value *own = &s->of[id_of(k, v)];
    if (v->axes & k->reduced && is_worth_keeping(k, v) && own->end > own->first)
      set_add(&s->kept, id_of(k, v));
  }
  choose_tiles(k, s);
}

static void emit_row_values(emitter *e, const stages *s, int stage, text *out) {
  const kernel *k = e->source.kernel;
  value_set due = {0};
  FOR_VALUES_IN (v, k, &s->per_row) {
    int id = id_of(k, v);
    if (s->of[id].first != stage)
      continue;
    set_add(&due, id);
    emit_statement(e, id, NO_VALUE, "row%d[l] = $0;", id);
  }
  if (!set_is_empty(&due))
    emit_pass(e, out);
  emit_substitute_all(e, &due, "row$0[l]", true);
}

static bool is_stepped(const stages *s, const value *v, int id, int stage) {
  return v->kind == VALUE_REDUCE && s->of[id].depth == stage;
}

static bool is_kept_now(const stages *s, int id, int stage) {
  return set_has(&s->kept, id) && s->of[id].first == stage;
}

static void emit_loop(emitter *e, const stages *s, int stage, const char *place, text *out) {
  const kernel *k = e->source.kernel;
  FOR_VALUES (v, k) {
    int id = id_of(k, v);
    if (is_stepped(s, v, id, stage)) {
      emit_add_size(e, 0, reduction_size(v));
      emit_statement(e, v->operands[0], v->operands[1], "STEP(1, r%d, r%d[l], $0, %s);", id, id,
                     finds_position(v->op) ? "$1" : "0");
    }
    if (is_kept_now(s, id, stage))
      emit_statement(e, v->kind == VALUE_STORE ? v->operands[1] : id, NO_VALUE, "tile%d[%s] = $0;",
                     s->of[id].tile, place);
    else if (v->kind == VALUE_STORE && v->axes & k->reduced && stage == s->last)
      set_add(&e->stores, id);
  }
  if (!e->statements.count && set_is_empty(&e->stores))
    return;
  text_add(out, "FOR_STEPS {\n");
  emit_pass(e, out);
  text_add(out, stage == s->last ? "}\n"
                                 : "if (step % CARRY_STEPS == CARRY_STEPS - 1) {\n"
                                   "EACH_REDUCTION(CARRY_STEPS_OF)\n}\n}\n"
                                   "EACH_REDUCTION(ADD_TOTALS)\n");
}

void emit_stages(emitter *e, const stages *s, const char *place, text *out) {
  const kernel *k = e->source.kernel;
  emit_coordinates(e, &e->source.schedule->reduced, "step", false);
  for (int stage = 1; stage <= s->last; stage++) {
    emit_row_values(e, s, stage, out);
    emit_loop(e, s, stage, place, out);
    FOR_VALUES (v, k) {
      int id = id_of(k, v);
      if (is_stepped(s, v, id, stage))
        emit_substitute(e, id, "r$0_finish(r$0[l])", true);
      else if (is_kept_now(s, id, stage))
        emit_substitute(e, id, snippet_printf("tile%d[%s]", s->of[id].tile, place).chars, true);
    }
  }
  emit_stores(e, stores_along_reduced(k, false));
  emit_pass(e, out);
}
