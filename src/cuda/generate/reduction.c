/* Reductions along rows and columns, in which teams of threads loop over their share. */
#include "core/integers.h"
#include "cuda/generate/generate.h"

extern const char embedded_cuda_teams[], embedded_cuda_reduce[];

enum {
  BLOCKS_PER_MULTIPROCESSOR = 16, /* enough waves that the last, partly empty one costs little */
  MIN_SPLIT_ELEMENTS = 1 << 14,   /* for a block: fewer do not pay for the second launch */
  THREAD_STATE_BYTES = 256,
};

int use_reductions(emitter *e, bool long_runs) {
  int state_bytes = define_reductions(&e->source, long_runs);
  source_constant(&e->source, "STATE_BYTES", min64(state_bytes, MAX_STATE_BYTES));
  return state_bytes;
}

int64_t use_spaces(emitter *e, int64_t results_per_block) {
  source *src = &e->source;
  int64_t outputs = source_space(src, "outputs", &src->schedule->outputs, src->kernel->extents);
  source_argument(src, "output_count", outputs);
  source_argument(src, "reduced_count",
                  source_space(src, "reduced", &src->schedule->reduced, src->kernel->extents));
  return ceil_div(outputs, results_per_block);
}

/* Columns go to as few threads each as keeps the device full, and never under a warp wide. */
static int column_members(int64_t column_runs, int64_t length, int multiprocessors) {
  int64_t wanted =
      ceil_div((int64_t)multiprocessors * BLOCKS_PER_MULTIPROCESSOR * BLOCK_THREADS, column_runs);
  int64_t members = clamp64(min64(wanted, length / 16), 1, BLOCK_THREADS / WARP_THREADS);
  return (int)(BLOCK_THREADS /
               min64(BLOCK_THREADS / ceil_power_of_two(members), ceil_power_of_two(column_runs)));
}

/* Whether a column reduction also reads a whole array along its reduced axis. */
static bool reads_both_ways(const kernel *k, const schedule *s) {
  FOR_VALUES (v, k) {
    if (is_full_load(k, v) && access_inner_axis(k, v) == space_inner(&s->reduced))
      return s->kind == SCHEDULE_COLUMNS;
  }
  return false;
}

static void use_splits(emitter *e, int64_t groups, int64_t results_per_block, int64_t step,
                       int state_bytes, int multiprocessors) {
  source *src = &e->source;
  program *p = src->program;
  int64_t length = space_points(src->kernel, &src->schedule->reduced);
  int64_t live_results =
      min64(results_per_block, space_points(src->kernel, &src->schedule->outputs));
  int64_t wanted = (int64_t)multiprocessors * BLOCKS_PER_MULTIPROCESSOR / groups;
  int64_t worthwhile = length / max64(ceil_div(MIN_SPLIT_ELEMENTS, live_results), step);
  int64_t split_length = round_up(ceil_div(length, max64(min64(wanted, worthwhile), 1)), step);
  int64_t splits = ceil_div(length, split_length);
  source_divisor(src, "groups", groups);
  source_argument(src, "splits", splits);
  source_argument(src, "split_length", split_length);
  source_bound_argument(src, "int", "combining", BIND_COMBINING);
  source_bound_argument(src, "void *", "partials", BIND_PARTIALS);
  use_grid(e, groups * splits, BLOCK_THREADS, 1);
  if (splits > 1) {
    p->grids[p->launch_count++] = (grid){.blocks = groups, .threads = BLOCK_THREADS};
    p->partial_bytes = splits * groups * results_per_block * state_bytes;
  }
}

skeleton generate_reduction(emitter *e, int multiprocessors) {
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  bool by_rows = s->kind == SCHEDULE_ROWS;
  const space *along = by_rows ? &s->reduced : &s->outputs;
  int64_t length = space_points(k, &s->reduced), outputs = space_points(k, &s->outputs);
  int state_bytes = use_reductions(e, true);
  int width = run_width(e, space_inner(along), NULL);
  while (width > 1 &&
         (width > space_points(k, along) || (!by_rows && width * state_bytes > THREAD_STATE_BYTES)))
    width /= 2;
  int runs = (int)max64(1, affordable_lanes(e, (int)min64(4L * width, 32)) / width);
  int in_width = by_rows ? width : 1, out_width = by_rows ? 1 : width;
  bool ragged = is_ragged(e, along, width);

  int64_t steps = ceil_div(length, (int64_t)runs * in_width);
  int members = by_rows ? (int)min64(ceil_power_of_two(steps > WARP_THREADS ? steps / 2 : steps),
                                     BLOCK_THREADS)
                        : column_members(ceil_div(outputs, width), length, multiprocessors);
  /* Then a warp covers a patch of 8 threads by 4, whose loads use whole sectors either way. */
  bool in_patches = reads_both_ways(k, s);
  members = in_patches ? (int)max64(members, min64(BLOCK_THREADS / 8, ceil_power_of_two(steps)))
                       : members;
  source_constant(src, "IN_PATCHES", in_patches);
  int teams = BLOCK_THREADS / members;
  int64_t groups = use_spaces(e, (int64_t)teams * out_width);
  source_argument(src, "teams", teams);
  source_argument(src, "member_bits", ceil_log2(members));
  source_argument(src, "spacing_bits", by_rows ? 0 : ceil_log2(teams));
  use_splits(e, groups, (int64_t)teams * out_width, (int64_t)runs * members * in_width, state_bytes,
             multiprocessors);
  source_constant(src, "RUNS", runs);
  source_constant(src, "IN_WIDTH", in_width);
  source_constant(src, "OUT_WIDTH", out_width);
  source_constant(src, "IN_RAGGED", by_rows && ragged);
  source_constant(src, "OUT_RAGGED", !by_rows && ragged);
  source_describe(src, "teams of %d threads, %d x %d elements a step%s", members, runs, width,
                  src->program->launch_count > 1 ? ", split" : "");

  use_runs(e, "RUNS * IN_WIDTH * OUT_WIDTH", along, width, ragged);
  emit_coordinates(e, &s->outputs, by_rows ? "out.at[0][$0]" : "out.at[l % OUT_WIDTH][$0]",
                   !by_rows);
  emit_coordinates(
      e, &s->reduced,
      by_rows ? "runs[l / IN_WIDTH].at[l % IN_WIDTH][$0]" : "runs[l / OUT_WIDTH].at[0][$0]", true);
  e->lanes.filled = !ragged ? NULL : by_rows ? "runs[l / IN_WIDTH].filled" : "out.filled";
  e->lanes.all_filled = by_rows ? "all_filled(runs)" : "out.filled == OUT_WIDTH";
  emit_wish_steps(e, "r$0[l % OUT_WIDTH]",
                  by_rows ? "runs[l / IN_WIDTH].alive && l % IN_WIDTH < runs[l / IN_WIDTH].filled"
                          : "runs[l / OUT_WIDTH].alive");
  emit_pass(e, source_hole(src, "accumulate"));

  e->lanes.count = "OUT_WIDTH";
  e->lanes.alive = "true";
  emit_provide_results(e, by_rows ? "r$0_finish(r$0[0])" : "r$0_finish(r$0[l])", !by_rows);
  emit_wish_stores(e);
  emit_pass(e, source_hole(src, "finish"));
  return (skeleton){by_rows ? "rows" : "columns", embedded_cuda_teams, embedded_cuda_reduce};
}
