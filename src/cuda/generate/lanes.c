#include "cuda/generate/lanes.h"

#include "core/integers.h"

int run_width(const kernel *k, const schedule *s, int axis, const value_set *among) {
  int widest = 0;
  FOR_VALUES (v, k) {
    if (is_access(v) && (!among || set_has(among, id_of(k, v))) && access_stride(k, v, axis) == 1)
      widest = (int)max64(widest, dtype_bytes(v->dtype));
  }
  return s->options.scalar_access ? 1 : affordable_lanes(k, VECTOR_BYTES / (widest ? widest : 4));
}

static bool has_looping_map(const kernel *k) {
  FOR_VALUES_OF_KIND (v, k, VALUE_MAP)
    if (v->code->has_loop)
      return true;
  return false;
}

int affordable_lanes(const kernel *k, int lanes) {
  if (has_looping_map(k)) /* neighbours diverge least */
    return 1;
  int64_t cost = kernel_cost(k), size = 0;
  FOR_VALUES (v, k)
    size += v->axes ? gpu_value_size(k, v) : 0;
  while (lanes > 1 && (lanes * cost > MAX_UNROLLED_WORK || lanes * size > MAX_LANES_SIZE))
    lanes /= 2;
  return lanes;
}

bool is_light_for(const kernel *k, int lanes) {
  return !has_looping_map(k) && lanes * kernel_cost(k) <= MAX_UNROLLED_WORK;
}

bool is_ragged(const kernel *k, const space *s, int width) {
  /* A lone axis counts as ragged, so that one kernel serves all its lengths. Long ones are few, and
   * compile faster with no code for partial runs. */
  enum { MIN_WHOLE_LENGTH = 1 << 20 };
  bool is_shared =
      k->axis_count == 1 && (!has_fixed_extents(k) || k->extents[0] < MIN_WHOLE_LENGTH);
  return width > 1 && (is_shared || extent_alignment(k, space_inner(s), width) < width);
}

void use_runs(gpu_emitter *g, const char *count, const space *s, int width, bool ragged) {
  g->core.lanes.count = count;
  g->width = width;
  g->run_space = ragged || s->rank == 0 ? *s : (space){1, {space_inner(s)}};
  g->filled = NULL;
  g->has_stray_runs = false;
}

static bool moves_in_runs(const gpu_emitter *g, const value *access) {
  const kernel *k = g->core.source.kernel;
  bool skips_lanes = access->kind == VALUE_LOAD && access->operands[1] != NO_VALUE &&
                     k->values[access->operands[1]].axes & space_axes(&g->run_space);
  return g->width > 1 && !skips_lanes && access_is_contiguous(k, access, &g->run_space);
}

static form form_of(const emitter *e, const value *v) {
  if (v->kind == VALUE_LOAD)
    return moves_in_runs((const gpu_emitter *)e, v) ? FORM_ARRAY_LOAD : FORM_LOOP;
  bool comes_in_pairs =
      is_half(v->dtype) && (v->op == OP_add || v->op == OP_subtract || v->op == OP_multiply);
  bool branches = v->dtype == AFC_F32 && (v->op == OP_divide || v->op == OP_sqrt) &&
                  !e->source.schedule->options.fast_math;
  return v->kind == VALUE_OP && (comes_in_pairs || branches) ? FORM_ARRAY_CALL : FORM_LOOP;
}

/* `filled` is how many of the run's lanes move, or NULL for all. */
static void write_run_access(gpu_emitter *g, const value *v, const char *condition,
                             const char *filled, text *out) {
  const kernel *k = g->core.source.kernel;
  snippet function =
      v->kind == VALUE_LOAD && filled
          ? snippet_printf("load_part<%d>", g->width)
          : snippet_printf("%s_run<%d, %d>", v->kind == VALUE_LOAD ? "load" : "store", g->width,
                           access_alignment(k, v, &g->run_space, g->width));
  text_printf(out, "    if (%s)\n      %s(%s + v%d, v%d + l%s%s);\n", condition, function.chars,
              source_binding(&g->core.source, v).chars, v->operands[0], id_of(k, v),
              filled ? ", " : "", filled ? filled : "");
}

static void open_loop(gpu_emitter *g, bool by_runs, text *out) {
  const char *count = g->core.lanes.count;
  snippet header = by_runs ? snippet_printf("FOR_RUNS(%s, %d)", count, g->width)
                           : snippet_printf("FOR_LANES(%s)", count);
  emit_open_loop(&g->core, header.chars, out);
}

static void write_run_loads(gpu_emitter *g, const value_set *loads, const char *filled, text *out) {
  const kernel *k = g->core.source.kernel;
  FOR_VALUES_IN (v, k, loads) {
    emit_want_in_loop(&g->core, v->operands[0]);
    emit_want_in_loop(&g->core, v->operands[1]);
  }
  open_loop(g, true, out);
  FOR_VALUES_IN (v, k, loads) {
    int skip = v->operands[1];
    write_run_access(g, v, skip == NO_VALUE ? "true" : snippet_printf("!v%d", skip).chars, filled,
                     out);
  }
  text_add(out, "  }\n");
}

/* One branch around all the loads, so that none waits for another. */
static void write_array_loads(emitter *e, const value_set *loads, text *out) {
  gpu_emitter *g = (gpu_emitter *)e;
  if (g->filled)
    text_printf(out, "  if (%s) {\n", g->all_filled);
  write_run_loads(g, loads, NULL, out);
  if (g->filled) {
    text_add(out, "  } else {\n");
    write_run_loads(g, loads, g->filled, out);
    text_add(out, "  }\n");
  }
}

static void write_stores(gpu_emitter *g, const value_set *stores, bool by_runs, text *out) {
  const kernel *k = g->core.source.kernel;
  value_set chosen = {0};
  FOR_VALUES_IN (v, k, stores) {
    if (moves_in_runs(g, v) != by_runs)
      continue;
    set_add(&chosen, id_of(k, v));
    emit_want_in_loop(&g->core, v->operands[0]);
  }
  if (set_is_empty(&chosen))
    return;
  snippet is_filled =
      snippet_printf("%s && l %% %d < %s", g->alive, g->width, g->filled ? g->filled : "");
  open_loop(g, by_runs, out);
  FOR_VALUES_IN (v, k, &chosen) {
    if (by_runs)
      write_run_access(g, v, g->alive, g->filled, out);
    else
      emit_element_store(&g->core, v, g->filled ? is_filled.chars : g->alive,
                         snippet_printf("v%d[l]", id_of(k, v)).chars, out);
  }
  text_add(out, "  }\n");
}

/* A GPU stores after all its loads, which can then be in flight together and may alias outputs. */
static void write_array_stores(emitter *e, const value_set *stores, text *out) {
  write_stores((gpu_emitter *)e, stores, true, out);
  write_stores((gpu_emitter *)e, stores, false, out);
}

static bool write_real_lane_test(const emitter *e, text *out) {
  const gpu_emitter *g = (const gpu_emitter *)e;
  if (g->has_stray_runs)
    text_printf(out, "%s%s", g->alive, g->filled ? " && " : "");
  if (g->filled)
    text_printf(out, "l %% %d < %s", g->width, g->filled);
  return g->has_stray_runs || g->filled;
}

/* The lanes of a run share what does not vary along it. */
static int loop_copies(const emitter *e, axis_set axes) {
  const gpu_emitter *g = (const gpu_emitter *)e;
  int64_t lanes = e->lanes.count ? source_product(&e->source, e->lanes.count) : 1;
  return (int)(axes & space_axes(&g->run_space) ? lanes : ceil_div(lanes, max64(g->width, 1)));
}

const lane_methods gpu_lanes = {form_of,
                                true,
                                write_array_loads,
                                write_array_stores,
                                write_real_lane_test,
                                .value_size = gpu_value_size,
                                .loop_copies = loop_copies,
                                .load_pairs = 16};
