#include "cpu/generate/generate.h"

#include "core/error.h"
#include "core/integers.h"
#include "cpu/generate/prefetch.h"
#include "cpu/generate/stores.h"
#include "cpu/runtime/workers.h"

extern const char embedded_cpu_prelude[], embedded_cpu_elementwise[], embedded_cpu_transposed[],
    embedded_cpu_reduce[], embedded_cpu_resident[], embedded_cpu_contraction[];

enum {
  MIN_LANES = 8,           /* fewer cost more to set up than to compute */
  MIN_TASK_WORK = 1 << 17, /* less is not worth waking a thread for */
  MAX_TASKS = 512,
};

/* Gives a lane array room for the widest type, a padded tail, and a stream's two partial lines. */
static int64_t slot_bytes(int64_t lanes) {
  return round_up(8 * lanes, LINE_BYTES) + 3 * (int64_t)LINE_BYTES;
}

static int64_t use_block(emitter *e, int lanes) {
  source_constant(&e->source, "BLOCK", lanes);
  source_constant(&e->source, "SLOT_BYTES", slot_bytes(lanes));
  e->lanes.count = "count";
  return slot_bytes(lanes);
}

/* Declares an array in scratch memory that lasts from pass to pass. */
static void reserve(emitter *e, text *open, const char *type, const char *name, int id,
                    int64_t bytes, int64_t slot) {
  text_printf(open, "LANE_ARRAY(%s, %s%d, 0, %d);\n", type, name, id, e->first_array);
  e->first_array += (int)ceil_div(bytes, slot);
}

static void reserve_tiles(emitter *e, text *open, int elements, int64_t slot) {
  FOR_VALUES_IN (v, e->source.kernel, &e->source.schedule->staged) {
    int64_t bytes = is_half(v->dtype) ? 4 : dtype_bytes(v->dtype);
    reserve(e, open, value_type(v), "tile", id_of(e->source.kernel, v), elements * bytes, slot);
  }
}

static void reserve_states(emitter *e, text *open, int64_t bytes, int64_t slot) {
  FOR_VALUES (v, e->source.kernel) {
    int id = id_of(e->source.kernel, v);
    if (v->kind == VALUE_REDUCE)
      reserve(e, open, snippet_printf("r%d_state", id).chars, "r", id, bytes, slot);
  }
}

static void wish_tiles(emitter *e, const value_set *values, const char *place) {
  FOR_VALUES_IN (v, e->source.kernel, values) {
    int id = id_of(e->source.kernel, v);
    emit_wish(e, id, NO_VALUE, snippet_printf("tile%d[%s] = $0;", id, place));
  }
}

/* Shares the items out into tasks, once the passes have shown how much scratch they need. */
static int64_t use_tasks(emitter *e, int64_t items, int64_t slot) {
  const kernel *k = e->source.kernel;
  program *p = e->source.program;
  int64_t points = min64(kernel_points(k, all_axes(k)) / items, MIN_TASK_WORK);
  int64_t work = max64(points, 1) * kernel_cost(k);
  int64_t per_task = min64(max64(ceil_div(MIN_TASK_WORK, work), ceil_div(items, MAX_TASKS)), items);
  source_argument(&e->source, "items", items);
  source_argument(&e->source, "items_per_task", per_task);
  p->grids[0] =
      (grid){ceil_div(items, per_task), .scratch_bytes = (e->first_array + e->array_count) * slot};
  p->launch_count = 1;
  return per_task;
}

/* The innermost axis that is long enough, or else the longest. */
static int choose_lane_axis(const kernel *k, const space *s) {
  int best = space_inner(s);
  for (int i = s->rank - 2; i >= 0 && k->extents[best] < MIN_LANES; i--)
    best = k->extents[s->axes[i]] > k->extents[best] ? s->axes[i] : best;
  return best;
}

/* Declares a space in which the lane axis, if it is there, counts blocks. */
static int64_t use_space(emitter *e, const char *name, const space *s, const char *coordinates,
                         int lane_axis, int block) {
  int64_t extents[MAX_AXES];
  memcpy(extents, e->source.kernel->extents, sizeof extents);
  emit_coordinates(e, s, snippet_printf("%s[$0]", coordinates).chars, false);
  if (lane_axis != NO_LOOP_AXIS && space_axes(s) & axis_bit(lane_axis)) {
    extents[lane_axis] = ceil_div(extents[lane_axis], block);
    emit_coordinate(e, lane_axis,
                    snippet_printf("%s[%d] + l", coordinates, space_place(s, lane_axis)).chars,
                    true);
  }
  return source_space(&e->source, name, s, extents);
}

static skeleton generate_elementwise(emitter *e) {
  source *src = &e->source;
  const space *outputs = &src->schedule->outputs;
  int lane_axis = choose_lane_axis(src->kernel, outputs);
  int block = stores_stream(e) ? 256 : 1024; /* short bursts of stores overlap with the loads */
  int64_t slot = use_block(e, block),
          items = use_space(e, "outputs", outputs, "at", lane_axis, block);
  source_constant(src, "LANE_AXIS", space_place(outputs, lane_axis));
  source_argument(src, "lane_extent", extent_of(src->kernel, lane_axis));
  text *open = source_hole(src, "open");
  stores_emit(e, lane_axis, open, source_hole(src, "body"));
  use_tasks(e, items, slot);
  source_describe(src, "blocks of %d%s", block, stores_stream(e) ? ", streaming stores" : "");
  return (skeleton){"elementwise", "", embedded_cpu_elementwise};
}

static skeleton generate_transposed(emitter *e) {
  enum { ROWS = 128, BLOCK = 256, PITCH = ROWS + 16 };
  source *src = &e->source;
  const schedule *s = src->schedule;
  int64_t slot = use_block(e, BLOCK), items = source_tiles(src, BLOCK, ROWS);
  source_constant(src, "ROWS", ROWS);
  source_constant(src, "PITCH", PITCH);
  text *open = source_hole(src, "open");
  reserve_tiles(e, open, BLOCK * PITCH, slot);

  emit_coordinates(e, &s->outputs, "at[$0]", false);
  emit_coordinate(e, s->inner_axis, "inner + column", false);
  emit_coordinate(e, s->cross_axis, "cross + l", true);
  e->lanes.count = "rows";
  wish_tiles(e, &s->staged, "column * PITCH + l");
  emit_pass(e, source_hole(src, "stage"));

  emit_provide_all(e, &s->staged, "tile$0[l * PITCH + row]", true);
  emit_coordinate(e, s->inner_axis, "inner + l", true);
  emit_coordinate(e, s->cross_axis, "cross + row", false);
  e->lanes.count = "count";
  stores_emit(e, s->inner_axis, open, source_hole(src, "body"));
  use_tasks(e, items, slot);
  source_describe(src, "tiles of %d x %d", ROWS, BLOCK);
  return (skeleton){"transposed", "", embedded_cpu_transposed};
}

/* Lanes go the way that memory runs, unless that axis is too short to be worth a loop. */
static bool reduces_by_rows(const kernel *k, const schedule *s) {
  int64_t row = extent_of(k, space_inner(&s->reduced));
  int64_t column = extent_of(k, choose_lane_axis(k, &s->outputs));
  return s->kind == SCHEDULE_ROWS ? row >= 4L * MIN_LANES || row >= column
                                  : column < MIN_LANES && row > column;
}

/* Fills in one step of a reduction, a strip of lanes at a time. Returns whether it prefetches. */
static bool emit_step(emitter *e, int lane_axis, int block) {
  enum { PREFETCHING_STRIP = 256 }; /* short bursts of prefetches overlap with the arithmetic */
  source *src = &e->source;
  snippet whole_block = e->lanes.coordinates[lane_axis];
  emit_coordinate(e, lane_axis, snippet_printf("strip + %s", whole_block.chars).chars, true);
  bool prefetches = prefetch_steps(e, lane_axis, min64(src->kernel->extents[lane_axis], block),
                                   source_hole(src, "prefetch"));
  source_constant(src, "STRIP", prefetches ? PREFETCHING_STRIP : block);
  emit_wish_steps(e, "r$0[strip + l]", NULL);
  emit_pass(e, source_hole(src, "accumulate"));
  emit_coordinate(e, lane_axis, whole_block.chars, true);
  return prefetches;
}

static skeleton generate_reduction(emitter *e) {
  enum { ROW_BLOCK = 256, COLUMN_BLOCK = 2048, WANTED_ITEMS = 128, MIN_SPLIT_ELEMENTS = 1 << 16 };
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  bool by_rows = reduces_by_rows(k, s);
  int lane_axis = by_rows ? space_inner(&s->reduced) : choose_lane_axis(k, &s->outputs);
  int block = by_rows ? ROW_BLOCK : s->kind == SCHEDULE_ROWS ? ROW_BLOCK / 2 : COLUMN_BLOCK;
  int64_t slot = use_block(e, block), lanes = min64(k->extents[lane_axis], block);
  int64_t state_bytes = define_reductions(src, true), group_size = by_rows ? 1 : lanes;
  int64_t groups = use_space(e, "outputs", &s->outputs, "out", lane_axis, block);
  int64_t steps = use_space(e, "reduced", &s->reduced, "in", lane_axis, block);
  int64_t worthwhile = steps / max64(MIN_SPLIT_ELEMENTS / lanes, 256);
  int64_t split_steps = ceil_div(steps, max64(min64(WANTED_ITEMS / groups, worthwhile), 1));
  int64_t splits = ceil_div(steps, split_steps);
  source_constant(src, "BY_ROWS", by_rows);
  source_constant(src, "LANE_AXIS", space_place(&s->outputs, lane_axis));
  source_argument(src, "lane_extent", k->extents[lane_axis]);
  source_divisor(src, "groups", groups);
  source_argument(src, "group_size", group_size);
  source_argument(src, "steps", steps);
  source_argument(src, "splits", splits);
  source_argument(src, "split_steps", split_steps);
  source_bound_argument(src, "int", "combining", BIND_COMBINING);
  source_bound_argument(src, "void *", "partials", BIND_PARTIALS);
  reserve_states(e, source_hole(src, "open"), block * min64(state_bytes, MAX_STATE_BYTES), slot);

  bool prefetches = emit_step(e, lane_axis, block);
  e->lanes.count = "results";
  emit_provide_results(e, by_rows ? "r$0_finish(r$0[0])" : "r$0_finish(r$0[l])", !by_rows);
  emit_wish_stores(e);
  emit_pass(e, source_hole(src, "finish"));

  program *p = src->program;
  int64_t per_task = use_tasks(e, groups * splits, slot);
  if (splits > 1) {
    p->grids[p->launch_count++] =
        (grid){ceil_div(groups, per_task), .scratch_bytes = p->grids[0].scratch_bytes};
    p->partial_bytes = splits * groups * group_size * state_bytes;
  }
  source_describe(src, "blocks of %d%s%s", block, splits > 1 ? ", split" : "",
                  prefetches ? ", prefetching" : "");
  return (skeleton){by_rows ? "rows" : "columns", "", embedded_cpu_reduce};
}

static skeleton generate_resident(emitter *e) {
  source *src = &e->source;
  const schedule *s = src->schedule;
  int axis = s->reduced.axes[0];
  int64_t length = src->kernel->extents[axis], slot = slot_bytes(length);
  int64_t items = use_space(e, "outputs", &s->outputs, "at", NO_LOOP_AXIS, 1);
  define_reductions(src, true);
  source_define(src, "#define SLOT_BYTES a.slot_bytes");
  source_argument(src, "slot_bytes", slot);
  source_argument(src, "lane_extent", length);
  emit_coordinate(e, axis, "l", true);
  e->lanes.count = "count";
  text *open = source_hole(src, "open");
  stores_emit(e, axis, open, source_hole(src, "body"));
  use_tasks(e, items, slot);
  source_describe(src, "a row at a time%s", stores_stream(e) ? ", streaming stores" : "");
  return (skeleton){"resident", "", embedded_cpu_resident};
}

static skeleton generate_contraction(emitter *e) {
  enum { SIDE = 64 };
  source *src = &e->source;
  const schedule *s = src->schedule;
  int depth_axis = s->reduced.axes[0];
  int64_t slot = use_block(e, SIDE), items = source_tiles(src, SIDE, SIDE);
  source_constant(src, "ROWS", SIDE);
  source_constant(src, "DEPTH", SIDE);
  source_argument(src, "depth", src->kernel->extents[depth_axis]);
  text *open = source_hole(src, "open");
  reserve_tiles(e, open, SIDE * SIDE, slot);
  reserve_states(e, open, (int64_t)SIDE * SIDE * define_reductions(src, false), slot);
  emit_coordinates(e, &s->outputs, "at[$0]", false);
  emit_coordinate(e, s->cross_axis, "cross + row", false);

  emit_coordinate(e, depth_axis, "start + l", true);
  e->lanes.count = "steps";
  wish_tiles(e, &s->left, "row * DEPTH + l");
  emit_pass(e, source_hole(src, "left"));

  emit_coordinate(e, depth_axis, "start + step", false);
  emit_coordinate(e, s->inner_axis, "inner + l", true);
  e->lanes.count = "count";
  wish_tiles(e, &s->right, "step * BLOCK + l");
  emit_pass(e, source_hole(src, "right"));

  emit_provide_all(e, &s->left, "tile$0[row * DEPTH + step]", false);
  emit_provide_all(e, &s->right, "tile$0[step * BLOCK + l]", true);
  e->lanes.count = "BLOCK";
  emit_wish_steps(e, "r$0_row[l]", NULL);
  emit_pass(e, source_hole(src, "accumulate"));

  emit_provide_all(e, &s->staged, NULL, false);
  emit_provide_results(e, "r$0_finish(r$0[row * BLOCK + l])", true);
  e->lanes.count = "count";
  emit_wish_stores(e);
  emit_pass(e, source_hole(src, "finish"));
  use_tasks(e, items, slot);
  source_describe(src, "tiles of %d x %d", SIDE, SIDE);
  return (skeleton){"contraction", "", embedded_cpu_contraction};
}

static bool is_vector_math(const value *v) { return op_is(v->op, v->dtype, MATH); }

static skeleton fill(emitter *e) {
  switch (e->source.schedule->kind) {
  case SCHEDULE_ELEMENTWISE: return generate_elementwise(e);
  case SCHEDULE_TRANSPOSED: return generate_transposed(e);
  case SCHEDULE_CONTRACTION: return generate_contraction(e);
  case SCHEDULE_RESIDENT: return generate_resident(e);
  default: return generate_reduction(e);
  }
}

afc_status cpu_generate(const target *t, const kernel *k, const schedule *s, program *p) {
  (void)t;
  emitter *e = emit_begin(k, s, p, is_vector_math);
  if (!e)
    return fail_out_of_memory();
  skeleton parts = fill(e);
  return emit_finish(e, embedded_cpu_prelude, &parts);
}
