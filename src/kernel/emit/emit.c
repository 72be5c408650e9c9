#include "kernel/emit/emit.h"

#include <limits.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/integers.h"

typedef struct placed_value placed_value;

/* A pass is a series of rounds, each with a part for the first four forms, in this order. A value's
 * time is 4 * round + form. Cheap values have no time: each loop that needs one computes it. */
enum form { FORM_UNIFORM, FORM_RUN_LOAD, FORM_LANES_CALL, FORM_LOOP, FORM_CHEAP };
enum { ROUND = 4 };

emitter *emit_begin(const kernel *k, const schedule *s, program *p,
                    bool (*takes_lanes)(const value *)) {
  emitter *e = calloc(1, offsetof(emitter, values) + (size_t)k->value_count * sizeof *e->values);
  if (e) {
    e->source.kernel = k;
    e->source.schedule = s;
    e->source.program = p;
    e->takes_lanes = takes_lanes;
  }
  return e;
}

afc_status emit_finish(emitter *e, const char *prelude, const skeleton *parts) {
  afc_status status = source_finish(&e->source, prelude, parts);
  free(e->wishes.at);
  text_free(&e->provisions);
  free(e);
  return status;
}

/* `code` with a number for each $0. */
static snippet numbered(const char *code, int number) {
  const char *mark = strchr(code, '$');
  snippet s = snippet_printf("%s", code);
  for (; mark; mark = strchr(s.chars, '$'), code = s.chars)
    s = snippet_printf("%.*s%d%s", (int)(mark - code), code, number, mark + 2);
  return s;
}

void emit_coordinate(emitter *e, int axis, const char *code, bool varying) {
  if (axis == NO_LOOP_AXIS)
    return;
  e->lanes.coordinates[axis] = snippet_printf("%s", code);
  e->lanes.varying = (e->lanes.varying & ~axis_bit(axis)) | (varying ? axis_bit(axis) : 0);
}

void emit_coordinates(emitter *e, const space *s, const char *code, bool varying) {
  for (int i = 0; i < s->rank; i++)
    emit_coordinate(e, s->axes[i], numbered(code, i).chars, varying);
}

void emit_provide(emitter *e, int id, const char *code, bool varies) {
  size_t start = e->provisions.chars.count;
  if (code) {
    snippet own = numbered(code, id);
    text_append(&e->provisions, own.chars, strlen(own.chars) + 1);
  }
  e->source.definitions.failed |= e->provisions.failed;
  e->values[id].provided = code ? start + 1 : 0;
  e->values[id].provided_varies = varies;
}

void emit_provide_all(emitter *e, const value_set *values, const char *code, bool varies) {
  FOR_VALUES_IN (v, e->source.kernel, values)
    emit_provide(e, id_of(e->source.kernel, v), code, varies);
}

void emit_wish(emitter *e, int first, int second, snippet statement) {
  if (vector_push(&e->wishes, (wish){{first, second}, statement}) != AFC_OK)
    e->source.definitions.failed = true;
}

void emit_wish_stores(emitter *e) {
  FOR_VALUES (v, e->source.kernel) {
    if (v->kind == VALUE_STORE)
      set_add(&e->stores, id_of(e->source.kernel, v));
  }
}

void emit_wish_steps(emitter *e, const char *state, const char *condition) {
  FOR_VALUES (v, e->source.kernel) {
    int id = id_of(e->source.kernel, v);
    if (v->kind == VALUE_REDUCE)
      emit_wish(e, v->operands[0], v->operands[1],
                snippet_printf("STEP(%s, r%d, %s, $0, %s);", condition ? condition : "1", id,
                               numbered(state, id).chars, finds_position(v->op) ? "$1" : "0"));
  }
}

void emit_provide_results(emitter *e, const char *code, bool varies) {
  FOR_VALUES (v, e->source.kernel) {
    if (v->kind == VALUE_REDUCE)
      emit_provide(e, id_of(e->source.kernel, v), code, varies);
  }
}

/* ---- Placing the values ---- */

static const value *value_at(const emitter *e, int id) { return &e->source.kernel->values[id]; }

/* The inputs that the pass computes a value from: none if it is provided, and for a fold, whose
 * skeleton knows the position, only the element. */
static int used_inputs(const emitter *e, int id) {
  const value *v = value_at(e, id);
  return e->values[id].provided ? 0 : v->kind == VALUE_REDUCE ? 1 : input_count(v);
}

#define FOR_USED_INPUTS(input, e, id)                                                             \
  for (int which = 0, input; which < used_inputs(e, id) &&                                        \
                             ((input) = input_at((e)->source.kernel, value_at(e, id), which), 1); \
       which++)

#define FOR_IDS(id, e) for (int id = 0; (id) < (e)->source.kernel->value_count; (id)++)
#define FOR_IDS_BACKWARDS(id, e) \
  for (int id = (e)->source.kernel->value_count - 1; (id) >= 0; (id)--)

static void find_needed(emitter *e) {
  FOR_IDS (id, e) {
    placed_value *p = &e->values[id];
    *p = (placed_value){p->provided, p->provided_varies, .needed = set_has(&e->stores, id),
                        .first_use = INT_MAX};
  }
  for (size_t i = 0; i < e->wishes.count; i++)
    for (int j = 0; j < 2; j++)
      if (e->wishes.at[i].values[j] != NO_VALUE)
        e->values[e->wishes.at[i].values[j]].needed = true;
  FOR_IDS_BACKWARDS (id, e) {
    if (e->values[id].needed)
      FOR_USED_INPUTS (input, e, id)
        e->values[input].needed = true;
  }
}

static bool moves_in_runs(const emitter *e, const value *access) {
  const lanes *l = &e->lanes;
  bool skips_lanes = access->kind == VALUE_LOAD && access->operands[1] != NO_VALUE &&
                     value_at(e, access->operands[1])->axes & space_axes(&l->run_space);
  return l->width > 1 && !skips_lanes &&
         access_is_contiguous(e->source.kernel, access, &l->run_space);
}

static enum form form_of(const emitter *e, int id) {
  const value *v = value_at(e, id);
  if (!e->values[id].varies)
    return FORM_UNIFORM;
  if (e->values[id].provided || is_index(v) || v->kind == VALUE_POSITION)
    return FORM_CHEAP;
  if (v->kind == VALUE_LOAD) /* a CPU finds it in its cache again */
    return moves_in_runs(e, v) ? FORM_RUN_LOAD : e->lanes.width ? FORM_LOOP : FORM_CHEAP;
  return v->kind == VALUE_OP && e->takes_lanes(v) ? FORM_LANES_CALL : FORM_LOOP;
}

static bool is_fold(const emitter *e, int id) {
  return value_at(e, id)->kind == VALUE_REDUCE && !e->values[id].provided;
}

static void choose_forms(emitter *e) {
  FOR_IDS (id, e) {
    const value *v = value_at(e, id);
    placed_value *p = &e->values[id];
    if (!p->needed)
      continue;
    p->varies =
        p->provided ? p->provided_varies : v->kind == VALUE_AXIS && v->axes & e->lanes.varying;
    FOR_USED_INPUTS (input, e, id)
      p->varies |= e->values[input].varies && !is_fold(e, id);
    p->form = form_of(e, id);
    p->is_array = p->form == FORM_RUN_LOAD || p->form == FORM_LANES_CALL;
    if (p->form != FORM_LANES_CALL && !is_fold(e, id))
      continue;
    FOR_USED_INPUTS (input, e, id) {
      placed_value *operand = &e->values[input];
      operand->is_splat = !operand->varies;
      operand->form = operand->form == FORM_CHEAP ? FORM_LOOP : operand->form;
    }
  }
}

/* Gives every value the earliest time that it can have, and returns that of the last loop. */
static int place_early(emitter *e) {
  int last = FORM_LOOP;
  FOR_IDS (id, e) {
    placed_value *p = &e->values[id];
    if (!p->needed)
      continue;
    FOR_USED_INPUTS (input, e, id)
      p->time = (int)max64(p->time, e->values[input].time);
    if (p->form != FORM_CHEAP)
      p->time += (int)floor_mod(p->form - p->time, ROUND);
    last = (int)max64(last, p->time / ROUND * ROUND + FORM_LOOP);
  }
  return last;
}

static void note_uses(placed_value *p, int first, int last) {
  p->first_use = (int)min64(p->first_use, first);
  p->last_use = (int)max64(p->last_use, last);
}

/* Loads start together, to overlap, but none holds registers across a fold before its first use.
 * One that all rows share comes from the cache, and then waits until it is needed. */
static int time_for_run_load(const emitter *e, const value *v, const placed_value *load) {
  int time = load->time;
  FOR_IDS (id, e) {
    if (e->values[id].needed && is_fold(e, id) && e->values[id].time < load->first_use)
      time = (int)max64(time, e->values[id].time + FORM_RUN_LOAD);
  }
  if (time > load->time && !(v->axes & ~e->source.kernel->reduced))
    return load->first_use;
  return time;
}

/* Moves the work in loops to just before its first use, so that few values outlive their loop. */
static void place_late(emitter *e, int last) {
  for (size_t i = 0; i < e->wishes.count; i++)
    for (int j = 0; j < 2; j++)
      if (e->wishes.at[i].values[j] != NO_VALUE)
        note_uses(&e->values[e->wishes.at[i].values[j]], last, last);
  FOR_IDS_BACKWARDS (id, e) {
    placed_value *p = &e->values[id];
    if (!p->needed)
      continue;
    if (value_at(e, id)->kind == VALUE_STORE) {
      p->time = last;
    } else if (p->form == FORM_LOOP) {
      p->time = p->first_use - (int)floor_mod(p->first_use - FORM_LOOP, ROUND);
      p->is_array = p->last_use > p->time;
    } else if (p->form == FORM_RUN_LOAD) {
      p->time = time_for_run_load(e, value_at(e, id), p);
    }
    bool cheap = p->form == FORM_CHEAP;
    FOR_USED_INPUTS (input, e, id) {
      note_uses(&e->values[input], cheap ? p->first_use : p->time, cheap ? p->last_use : p->time);
    }
  }
}

/* ---- Writing them ---- */

static snippet name_of(const emitter *e, int id) {
  return id == NO_VALUE ? (snippet){""}
                        : snippet_printf("v%d%s", id, e->values[id].is_array ? "[l]" : "");
}

static snippet array_of(const emitter *e, int id) {
  return snippet_printf("%s%d", e->values[id].is_splat ? "splat" : "v", id);
}

static void declare_array(emitter *e, text *out, const char *type, const char *name, int *arrays) {
  text_printf(out, "  LANE_ARRAY(%s, %s, %s, %d);\n", type, name, e->lanes.count,
              e->first_array + (*arrays)++);
}

static void declare_arrays(emitter *e, text *out) {
  int arrays = 0;
  FOR_IDS (id, e) {
    const placed_value *p = &e->values[id];
    const value *v = value_at(e, id);
    bool is_deferred = v->kind == VALUE_STORE && p->varies && e->lanes.width;
    if (p->needed && (p->is_array || p->is_splat || is_deferred))
      declare_array(e, out, value_type(v), array_of(e, id).chars, &arrays);
  }
  e->array_count = (int)max64(e->array_count, arrays);
}

static void write_definition(emitter *e, int id, const char *indent, text *out) {
  const value *v = value_at(e, id);
  const placed_value *p = &e->values[id];
  if (p->is_array)
    text_printf(out, "%sv%d[l] = ", indent, id);
  else
    text_printf(out, "%sconst %s v%d = ", indent, value_type(v), id);
  snippet operands[3];
  for (int i = 0; i < 3; i++)
    operands[i] = name_of(e, v->operands[i]);
  if (v->kind == VALUE_LOAD && !e->lanes.width && v->operands[1] != NO_VALUE &&
      e->values[v->operands[1]].varies)
    operands[1] = name_of(e, NO_VALUE); /* a branch in each lane costs a CPU more than it saves */
  if (p->provided)
    text_add(out, e->provisions.failed ? "" : e->provisions.chars.at + p->provided - 1);
  else if (v->kind == VALUE_AXIS)
    text_add(out, e->lanes.coordinates[v->constant].chars);
  else
    write_expression(&e->source, v, operands, out);
  text_add(out, ";\n");
}

static void mark(emitter *e, int id) {
  if (id != NO_VALUE && e->values[id].form == FORM_CHEAP)
    e->values[id].marked = true;
}

/* Opens a loop over the lanes, or over runs, that defines the marked values and what they need. */
static void open_loop(emitter *e, bool by_runs, text *out) {
  FOR_IDS_BACKWARDS (id, e) {
    if (e->values[id].marked)
      FOR_USED_INPUTS (input, e, id)
        mark(e, input);
  }
  if (by_runs)
    text_printf(out, "  FOR_RUNS(%s, %d) {\n", e->lanes.count, e->lanes.width);
  else
    text_printf(out, "  FOR_LANES(%s) {\n", e->lanes.count);
  FOR_IDS (id, e) {
    if (e->values[id].marked)
      write_definition(e, id, "    ", out);
    e->values[id].marked = false;
  }
}

static bool is_due(const emitter *e, int id, int time, enum form form) {
  const placed_value *p = &e->values[id];
  return p->needed && p->form == form && p->time == time && value_at(e, id)->kind != VALUE_STORE;
}

static void write_uniform(emitter *e, int id, text *out) {
  const value *v = value_at(e, id);
  if (is_fold(e, id))
    text_printf(out, "  %s v%d;\n  FOLD(v%d, r%d, %s);\n", value_type(v), id, id, id,
                array_of(e, v->operands[0]).chars);
  else
    write_definition(e, id, "  ", out);
  if (e->values[id].is_splat)
    text_printf(out, "  FOR_LANES(%s) splat%d[l] = v%d;\n", e->lanes.count, id, id);
}

static void write_lanes_call(emitter *e, int id, text *out) {
  text_printf(out, "  %s_lanes(v%d", op_function(&e->source, value_at(e, id)).chars, id);
  FOR_USED_INPUTS (input, e, id)
    text_printf(out, ", %s", array_of(e, input).chars);
  text_printf(out, ", %s);\n", e->lanes.count);
}

/* `filled` is how many of the run's lanes move, or NULL for all. */
static void write_run_access(emitter *e, int id, const char *condition, const char *filled,
                             text *out) {
  const value *v = value_at(e, id);
  const lanes *l = &e->lanes;
  int alignment = access_alignment(e->source.kernel, v, &l->run_space, l->width);
  snippet function =
      v->kind == VALUE_LOAD && filled
          ? snippet_printf("load_part<%d>", l->width)
          : snippet_printf("%s_run<%d, %d>", v->kind == VALUE_LOAD ? "load" : "store", l->width,
                           alignment);
  text_printf(out, "    if (%s)\n      %s(%s + v%d, v%d + l%s%s);\n", condition, function.chars,
              source_binding(&e->source, v).chars, v->operands[0], id, filled ? ", " : "",
              filled ? filled : "");
}

static void write_run_loads(emitter *e, int time, const char *filled, text *out) {
  FOR_IDS (id, e) {
    if (is_due(e, id, time, FORM_RUN_LOAD))
      FOR_USED_INPUTS (input, e, id)
        mark(e, input);
  }
  open_loop(e, true, out);
  FOR_IDS (id, e) {
    int skip = value_at(e, id)->operands[1];
    if (is_due(e, id, time, FORM_RUN_LOAD))
      write_run_access(e, id, skip == NO_VALUE ? "true" : snippet_printf("!v%d", skip).chars,
                       filled, out);
  }
  text_add(out, "  }\n");
}

/* One branch around all the loads, so that none waits for another. */
static void write_all_run_loads(emitter *e, int time, text *out) {
  if (e->lanes.filled)
    text_printf(out, "  if (%s) {\n", e->lanes.all_filled);
  write_run_loads(e, time, NULL, out);
  if (e->lanes.filled) {
    text_add(out, "  } else {\n");
    write_run_loads(e, time, e->lanes.filled, out);
    text_add(out, "  }\n");
  }
}

static void write_store(emitter *e, int id, const char *condition, int element, text *out) {
  const value *v = value_at(e, id);
  text_printf(out, "    if (%s)\n      %s[v%d] = %s(%s);\n", condition ? condition : "1",
              source_binding(&e->source, v).chars, v->operands[0], dtype_table[v->dtype].pack,
              element == id ? snippet_printf("v%d[l]", id).chars : name_of(e, element).chars);
}

static bool is_lane_store(const emitter *e, int id) {
  return set_has(&e->stores, id) && e->values[id].varies;
}

static void write_loop(emitter *e, int time, bool is_last, text *out) {
  bool has_work = is_last && e->wishes.count;
  FOR_IDS (id, e) {
    e->values[id].marked |= is_due(e, id, time, FORM_LOOP);
    has_work |= is_due(e, id, time, FORM_LOOP) || (is_last && is_lane_store(e, id));
    if (is_last && is_lane_store(e, id)) {
      mark(e, e->lanes.width ? NO_VALUE : value_at(e, id)->operands[0]);
      mark(e, value_at(e, id)->operands[1]);
    }
  }
  for (size_t i = 0; is_last && i < e->wishes.count; i++) {
    mark(e, e->wishes.at[i].values[0]);
    mark(e, e->wishes.at[i].values[1]);
  }
  if (!has_work)
    return;
  open_loop(e, false, out);
  for (size_t i = 0; is_last && i < e->wishes.count; i++) {
    const wish *w = &e->wishes.at[i];
    snippet names[3] = {name_of(e, w->values[0]), name_of(e, w->values[1])};
    text_add(out, "    ");
    write_template(out, w->statement.chars, names, AFC_BOOL);
    text_add(out, "\n");
  }
  FOR_IDS (id, e) {
    int element = value_at(e, id)->operands[1];
    if (is_last && is_lane_store(e, id) && e->lanes.width)
      text_printf(out, "    v%d[l] = %s;\n", id, name_of(e, element).chars);
    else if (is_last && is_lane_store(e, id))
      write_store(e, id, NULL, element, out);
  }
  text_add(out, "  }\n");
}

/* A GPU stores after all its loads, which can then be in flight together and may alias outputs. */
static void write_deferred_stores(emitter *e, bool by_runs, text *out) {
  bool any = false;
  FOR_IDS (id, e) {
    if (is_lane_store(e, id) && moves_in_runs(e, value_at(e, id)) == by_runs) {
      mark(e, value_at(e, id)->operands[0]);
      any = true;
    }
  }
  if (!any)
    return;
  const lanes *l = &e->lanes;
  snippet is_filled =
      snippet_printf("%s && l %% %d < %s", l->alive, l->width, l->filled ? l->filled : "");
  open_loop(e, by_runs, out);
  FOR_IDS (id, e) {
    if (!is_lane_store(e, id) || moves_in_runs(e, value_at(e, id)) != by_runs)
      continue;
    if (by_runs)
      write_run_access(e, id, l->alive, l->filled, out);
    else
      write_store(e, id, l->filled ? is_filled.chars : l->alive, id, out);
  }
  text_add(out, "  }\n");
}

static void write_part(emitter *e, int time, int last, text *out) {
  bool has_run_loads = false;
  FOR_IDS (id, e)
    has_run_loads |= is_due(e, id, time, FORM_RUN_LOAD);
  if (has_run_loads)
    write_all_run_loads(e, time, out);
  FOR_IDS (id, e) {
    if (is_due(e, id, time, FORM_UNIFORM))
      write_uniform(e, id, out);
    else if (is_due(e, id, time, FORM_LANES_CALL))
      write_lanes_call(e, id, out);
  }
  if (time % ROUND == FORM_LOOP)
    write_loop(e, time, time == last, out);
}

void emit_pass(emitter *e, text *out) {
  find_needed(e);
  choose_forms(e);
  int last = place_early(e);
  place_late(e, last);

  text_add(out, "{\n");
  declare_arrays(e, out);
  for (int time = 0; time <= last; time++)
    write_part(e, time, last, out);
  if (e->lanes.width) {
    write_deferred_stores(e, true, out);
    write_deferred_stores(e, false, out);
  }
  FOR_IDS (id, e) {
    if (set_has(&e->stores, id) && !e->values[id].varies)
      write_store(e, id, e->lanes.owner, value_at(e, id)->operands[1], out);
  }
  text_add(out, "}\n");
  e->wishes.count = 0;
  e->stores = (value_set){0};
}

void emit_first_lane(emitter *e, text *out) {
  axis_set varying = e->lanes.varying;
  const char *count = e->lanes.count;
  e->lanes.varying = 0;
  e->lanes.count = "1";
  text_add(out, "const index_t l = 0;\n");
  emit_pass(e, out);
  e->lanes.varying = varying;
  e->lanes.count = count;
}
