/* Reductions along rows and columns, with a state in each lane. */
#include "core/integers.h"
#include "cpu/generate/skeleton.h"
#include "kernel/index.h"

extern const char embedded_cpu_reduce[], embedded_cpu_search[];

/* Whether the kernel searches along rows, and reduces in no other way. */
static bool only_searches(const kernel *k, const schedule *s) {
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE)
    if (!finds_position(v->op))
      return false;
  return s->kind == SCHEDULE_ROWS && !s->interior.value_count;
}

/* Whether it reduces only integers along rows, which a compiler may do in any order. */
static bool only_folds_integers(const kernel *k, const schedule *s) {
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE)
    if ((is_inexact(v->dtype) || finds_position(v->op)))
      return false;
  return s->kind == SCHEDULE_ROWS;
}

/* Whether each search meets its positions in order. */
static bool positions_rise(const kernel *k, const schedule *s) {
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE)
    if (!index_is_affine(k, v->operands[1], k->reduced) ||
        index_scale(k, v->operands[1], s->inner_axis) <= 0)
      return false;
  return s->reduced.rank == 1;
}

/* Wide blocks suit long rows, since a core reads memory fastest in long contiguous runs. */
static bool has_wide_blocks(const kernel *k, const schedule *s) {
  return s->kind == SCHEDULE_COLUMNS && !s->runs_both_ways && !s->interior.value_count &&
         k->extents[s->inner_axis] > COLUMN_BLOCK &&
         space_points(k, &s->reduced) * (1 + s->extra_rows) >= 2L * MIN_SPLIT_STEPS;
}

/* A row with one state brings its lanes together after each block, so narrow ones get more. */
static int row_block(const kernel *k, const schedule *s) {
  int widest = 1;
  FOR_VALUES (v, k)
    if (!is_index(v) && v->axes & k->reduced)
      widest = (int)max64(widest, dtype_bytes(v->dtype));
  bool has_one_state = only_searches(k, s) || only_folds_integers(k, s);
  return has_one_state ? ROW_BLOCK * (int)max64(4 / widest, 1) : ROW_BLOCK;
}

static cpu_tiling fit(const kernel *k, const schedule *s) {
  int block = s->kind == SCHEDULE_ROWS ? row_block(k, s)
              : s->runs_both_ways      ? ROW_BLOCK / 2
              : has_wide_blocks(k, s)  ? WIDE_COLUMN_BLOCK
                                       : COLUMN_BLOCK;
  return (cpu_tiling){block, .state_bytes = measure_states(k, s, loop_summation(k)).all_bytes};
}

static void size(const cpu_tiling *tile, sizes *s) {
  int64_t length = s->extents[s->schedule->inner_axis], lanes = min64(length, tile->block);
  int64_t group_size = s->schedule->kind == SCHEDULE_ROWS ? 1 : lanes;
  int64_t groups = size_blocks(s, "outputs", &s->schedule->outputs, tile->block);
  int64_t steps = size_blocks(s, "reduced", &s->schedule->reduced, tile->block);
  sizes_index(s, "lane_extent", length);
  sizes_index(s, "group_size", group_size);
  sizes_index(s, "steps", steps);
  int64_t least_steps = group_size > 1 ? MIN_SPLIT_STEPS : MIN_SPLIT_STEPS / 8;
  int rows = 1 + s->schedule->extra_rows;
  if (groups * (steps * rows / least_steps) < FEW_SPLIT_ITEMS) /* as in a layer of a network */
    least_steps = min64(least_steps, MIN_SPLIT_STEPS / 4);
  least_steps = ceil_div(least_steps, rows);
  int64_t worthwhile = steps / max64(MIN_SPLIT_WORK / (lanes * tile->work), least_steps);
  sizes_splits(s, steps, min64(WANTED_SPLIT_ITEMS / groups, worthwhile), 1, groups,
               group_size * tile->state_bytes);
}

static void request_step(emitter *e) {
  bool folds = only_folds_integers(e->source.first, e->source.schedule);
  emit_reduction_steps(e, folds ? "r$0_folded" : "r$0[strip + l]", NULL);
  emit_stores(e, stores_along_reduced(e->source.kernel, true));
}

static void emit_searches(emitter *e, text *out) {
  const kernel *k = e->source.kernel;
  text *keys = &e->source.definitions;
  text_add(keys, embedded_cpu_search);
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE) {
    int id = id_of(k, v);
    afc_dtype dtype = k->values[v->operands[0]].dtype;
    text_printf(keys, "DEFINE_%s_KEY(r%d, %s, %s, %c)\n", is_float(dtype) ? "FLOAT" : "INTEGER", id,
                element_type(dtype), dtype == AFC_F32 ? "i32" : "i64",
                v->op == REDUCE_argmax ? '+' : '-');
    text_printf(out, "BEGIN_STRIP(r%d, %d)\n", id, e->first_array++);
    emit_statement(e, v->operands[0], NO_VALUE, "NOTE(r%d, $0)", id);
  }
  emit_stores(e, stores_along_reduced(k, true));
  emit_pass(e, out);
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE) {
    int id = id_of(k, v);
    text_printf(out, "if (MAY_WIN(r%d)) {\nFIND_BEST_LANE(r%d, %s)\n", id, id,
                dtype_bytes(k->values[v->operands[0]].dtype) < 4 ? "u16" : "u32");
    text_add(out, "const index_t strip = best_lane;\n");
    emit_statement(e, v->operands[1], NO_VALUE, "TAKE_BEST(r%d, $0)", id);
    emit_first_lane(e, out);
    text_add(out, "}\n");
  }
  source_constant(&e->source, "POSITIONS_RISE", positions_rise(k, e->source.schedule));
}

/* The element that decides the reduction, whatever follows it; or "" if there is none. */
static snippet deciding_element(const kernel *k, const value *reduction) {
  afc_dtype dtype = k->values[reduction->operands[0]].dtype;
  bool seeks_most = reduction->op == REDUCE_max || reduction->op == REDUCE_argmax;
  bool seeks_least = reduction->op == REDUCE_min || reduction->op == REDUCE_argmin;
  return dtype == AFC_BOOL && (seeks_most || seeks_least) ? limit_of(dtype, seeks_most)
                                                          : (snippet){""};
}

/* Whether the rest of a row can go unread once its bools have decided every reduction. */
static bool exits_early(const kernel *k, const schedule *s) {
  value_set stores = stores_along_reduced(k, true);
  FOR_VALUES (v, k) {
    if ((v->kind == VALUE_REDUCE && !deciding_element(k, v).chars[0]) ||
        (v->kind == VALUE_OP && v->op == OP_check))
      return false;
  }
  return set_is_empty(&stores) &&
         (only_folds_integers(k, s) || (only_searches(k, s) && positions_rise(k, s)));
}

static void define_exit(source *src) {
  const kernel *k = src->first;
  bool exits = exits_early(k, src->schedule);
  source_constant(src, "EXITS", exits);
  text_add(&src->constants, "#define IS_DECIDED (EXITS");
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE)
    if (exits)
      text_printf(&src->constants, " && r%d%s == %s", id_of(k, v),
                  finds_position(v->op) ? "[0].best" : "_folded", deciding_element(k, v).chars);
  text_add(&src->constants, ")\n");
}

/* Whether every reduction of a fold counts bools. */
static bool only_counts(const kernel *k, const schedule *s) {
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE) {
    const value *element = &k->values[v->operands[0]];
    if (v->op != REDUCE_sum || element->kind != VALUE_OP || element->op != OP_cast ||
        k->values[element->operands[0]].dtype != AFC_BOOL)
      return false;
  }
  return only_folds_integers(k, s) && !s->interior.value_count;
}

/* A strip's count fits in 16 bits, of which a vector holds four times as many. */
static void emit_counts(emitter *e, text *out) {
  const kernel *k = e->source.kernel;
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE) {
    text_printf(out, "u16 count%d = 0;\n", id_of(k, v));
    emit_statement(e, k->values[v->operands[0]].operands[0], NO_VALUE, "count%d += $0;",
                   id_of(k, v));
  }
  emit_stores(e, stores_along_reduced(k, true));
  emit_pass(e, out);
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE)
    text_printf(out, "r%d_folded += count%d;\n", id_of(k, v), id_of(k, v));
}

/* Fills in one step, a strip of lanes at a time. Returns whether it prefetches. */
static bool emit_step(emitter *e, int64_t block) {
  source *src = &e->source;
  lanes whole_block = e->lanes;
  int64_t length = src->kernel->extents[src->schedule->inner_axis];
  emit_boundary(e, request_step);
  bool is_deep = space_points(src->first, &src->schedule->reduced) >= 8L * MIN_SPLIT_STEPS;
  int streams =
      block == WIDE_COLUMN_BLOCK && is_deep && !src->schedule->extra_rows ? COLUMN_STREAMS : 1;
  bool prefetches = prefetch_steps(e, min64(length, block), streams, source_hole(src, "prefetch"));
  source_constant(src, "STREAMS", streams);
  source_constant(src, "STRIP",
                  streams > 1 || (prefetches && src->schedule->kind != SCHEDULE_ROWS)
                      ? STREAMING_BLOCK
                      : block);
  bool searches = only_searches(src->first, src->schedule);
  source_constant(src, "SEARCHES", searches);
  source_constant(src, "FOLDS", only_folds_integers(src->first, src->schedule));
  if (searches) {
    emit_searches(e, source_hole(src, "accumulate"));
  } else if (only_counts(src->first, src->schedule)) {
    emit_counts(e, source_hole(src, "accumulate"));
  } else {
    request_step(e);
    emit_pass(e, source_hole(src, "accumulate"));
  }
  emit_use_kernel(e, src->first);
  e->lanes = whole_block;
  return prefetches;
}

static void fill(emitter *e, const cpu_tiling *tile) {
  source *src = &e->source;
  const schedule *s = src->schedule;
  bool by_rows = s->kind == SCHEDULE_ROWS;
  use_blocks(e, tile);
  use_whole_vectors(e);
  use_block_coordinates(e, &s->outputs, "out");
  use_block_coordinates(e, &s->reduced, "in");
  source_constant(src, "BY_ROWS", by_rows);
  source_split_arguments(src);
  define_exit(src);
  reserve_states(e, tile->block, loop_summation(src->kernel));

  bool prefetches = emit_step(e, tile->block);
  e->lanes.count = "results";
  emit_substitute_reductions(e, by_rows ? "r$0_finish(r$0[0])" : "r$0_finish(r$0[l])", !by_rows);
  emit_store_pass(e, stores_along_reduced(src->kernel, false), "finish");
  source_describe(src, "blocks of %d%s%s", (int)tile->block, s->is_split ? ", split" : "",
                  prefetches ? ", prefetching" : "");
}

const cpu_skeleton cpu_reduction = {embedded_cpu_reduce, fit, size, fill};
