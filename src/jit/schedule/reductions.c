/* The schedules of kernels with reductions. */
#include "core/integers.h"
#include "jit/schedule/schedule.h"

value_set reductions_feeding_rows(const kernel *k) {
  value_set reduced = reduced_values(k), stored = with_inputs(k, stores_along_reduced(k, true));
  value_set reductions = {0};
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE)
    if (set_has(&reduced, id_of(k, v)) || set_has(&stored, id_of(k, v)))
      set_add(&reductions, id_of(k, v));
  return reductions;
}

static const value *main_load(const kernel *k) {
  value_set under = reduced_values(k);
  return largest_load(k, &under);
}

/* ---- Contractions ---- */

static void stage_if_one_sided(const kernel *k, int id, schedule *s) {
  const value *v = &k->values[id];
  axis_set both = axis_bit(s->inner_axis) | axis_bit(s->cross_axis);
  if ((v->axes & both) == both || !(v->axes & (both | k->reduced)))
    return;
  add_staged(v, id, s);
  set_add(v->axes & axis_bit(s->inner_axis) ? &s->right : &s->left, id);
}

/* Whether the two output axes meet only in arithmetic, never in an index. */
static bool contracts(const target_costs *costs, const kernel *k, const value_set *under,
                      schedule *s) {
  axis_set both = axis_bit(s->inner_axis) | axis_bit(s->cross_axis);
  bool meet = false;
  FOR_VALUES (v, k) {
    if (v->kind == VALUE_REDUCE)
      stage_if_one_sided(k, v->operands[0], s);
    if (!set_has(under, id_of(k, v)) || (v->axes & both) != both)
      continue;
    if (v->kind != VALUE_OP)
      return false;
    meet = true;
    FOR_INPUTS (input, k, v)
      stage_if_one_sided(k, input, s);
  }
  return meet && count_of_kind(k, VALUE_REDUCE) <= costs->max_contractions &&
         s->staged_bytes <= costs->max_contraction_bytes;
}

/* Whether a few rows meet a deep operand whose memory runs along the results. */
static bool is_thin(const target_costs *costs, const kernel *k, const schedule *s) {
  const value *load = main_load(k);
  return load && !(load->axes & axis_bit(s->cross_axis)) &&
         access_inner_axis(k, load) == s->inner_axis && k->extents[s->cross_axis] > 1 &&
         k->extents[s->reduced.axes[0]] >= costs->min_thin_side &&
         k->extents[s->inner_axis] >= costs->min_thin_side;
}

static bool find_contraction(const target_costs *costs, const kernel *k, schedule *s) {
  value_set under = reduced_values(k);
  for (int inner = s->outputs.rank - 1; s->reduced.rank == 1 && inner > 0; inner--)
    for (int cross = inner - 1; cross >= 0; cross--) {
      schedule tiled = *s;
      tiled.kind =
          k->extents[cross] < costs->min_contraction_rows ? SCHEDULE_THIN : SCHEDULE_CONTRACTION;
      tiled.inner_axis = inner;
      tiled.cross_axis = cross;
      if (k->extents[inner] < costs->min_contraction_side ||
          (tiled.kind == SCHEDULE_THIN && !is_thin(costs, k, &tiled)))
        continue;
      if (contracts(costs, k, &under, &tiled)) {
        *s = tiled;
        return true;
      }
    }
  return false;
}

/* ---- Rows and columns ---- */

/* Of the loads under the reductions that run along an output axis. */
static const value *largest_load_across(const kernel *k, const schedule *s) {
  value_set under = reduced_values(k), across = {0};
  FOR_VALUES_IN (v, k, &under) {
    if (v->kind == VALUE_LOAD && v->axes && access_inner_axis(k, v) < s->outputs.rank)
      set_add(&across, id_of(k, v));
  }
  return largest_load(k, &across);
}

/* Whether a column reduction also reads a whole array along its reduced axis. */
static bool reads_rows_too(const kernel *k, const schedule *s) {
  FOR_VALUES (v, k) {
    if (is_full_load(k, v) && access_inner_axis(k, v) == space_inner(&s->reduced))
      return true;
  }
  return false;
}

/* Lanes go the way that memory runs, unless that axis is too short to be worth a loop. */
static void choose_rows_or_columns(rewriter *w, const target_costs *costs, const value *store,
                                   schedule *s) {
  const value *main = main_load(w->kernel), *across = largest_load_across(w->kernel, s);
  /* With as much to read each way, a thread takes a few steps along both. */
  if (across && 2 * access_bytes(w->kernel, across) > access_bytes(w->kernel, main))
    main = across;
  main = store ? store : main;
  int inner = main ? access_inner_axis(w->kernel, main) : NO_LOOP_AXIS;
  bool runs_across = inner != NO_LOOP_AXIS && inner < s->outputs.rank;
  if (runs_across && inner != s->inner_axis)
    arrange(w, main, main, s); /* there is more to read than to write */

  const kernel *k = w->kernel;
  int row_axis = space_inner(&s->reduced), column_axis = lane_axis_of(costs, k, s);
  int64_t row = extent_of(k, row_axis), column = extent_of(k, column_axis);
  bool by_rows = runs_across ? column < costs->min_lanes && row > column
                             : row >= costs->min_row_lanes || row >= column;
  s->kind = by_rows ? SCHEDULE_ROWS : SCHEDULE_COLUMNS;
  s->inner_axis = by_rows ? row_axis : column_axis;
  s->runs_both_ways = !by_rows && (!runs_across || reads_rows_too(k, s));
}

/* For a vector times a matrix, whose lanes keep their sums in memory: a step takes several rows, so
 * that each sum is loaded and stored once for all of them. */
static void unroll_rows_of_matrix(rewriter *w, schedule *s) {
  enum { ROWS = 8, MIN_COLUMNS = 256, MIN_POINTS = 1 << 19, MAX_LOADS = 4 };
  const kernel *k = w->kernel;
  const value *sum = k->values;
  while (sum->kind != VALUE_REDUCE)
    sum++;
  const value *term = &k->values[sum->operands[0]];
  int axis = k->axis_count - 1;
  if (s->kind != SCHEDULE_COLUMNS || s->runs_both_ways || s->reduced.rank != 1 ||
      count_of_kind(k, VALUE_REDUCE) > 1 || count_of_kind(k, VALUE_LOAD) > MAX_LOADS ||
      sum->op != REDUCE_sum || term->kind != VALUE_OP || term->op != OP_product ||
      !is_plain_load(k, main_load(k)) || k->values[term->operands[0]].kind != VALUE_LOAD ||
      k->values[term->operands[1]].kind != VALUE_LOAD || !has_fixed_extents(k) ||
      k->extents[axis] % ROWS || k->extents[axis] == ROWS ||
      k->extents[s->inner_axis] < MIN_COLUMNS || kernel_points(k, all_axes(k)) < MIN_POINTS ||
      !axes_unroll(w, axis, ROWS, UNROLL_NEIGHBOURS))
    return;
  chain_partial_sums(w, 1);
  s->extra_rows = ROWS - 1;
}

/* ---- Rows with consumers ---- */

static bool runs_along(const kernel *k, const value *access, int axis) {
  return !access || access->axes != all_axes(k) || access_inner_axis(k, access) == axis;
}

/* Whether strips of many columns would store parts of sectors, and gain by overlapping instead. */
static bool splits_sectors(const target_costs *costs, const kernel *k, const schedule *s,
                           const value *store) {
  enum { MIN_LENGTH = 128, MIN_COLUMNS = 128 };
  int64_t columns = extent_of(k, s->inner_axis), bytes = dtype_bytes(store->dtype);
  return store->axes == all_axes(k) && bytes >= 4 && columns * bytes % costs->sector_bytes &&
         has_fixed_extents(k) && columns >= MIN_COLUMNS &&
         space_points(k, &s->reduced) >= MIN_LENGTH &&
         kernel_points(k, all_axes(k)) >= costs->min_region_points;
}

/* The longest column that may be resident. Longer ones leave room for fewer side by side, and
 * reading the input again costs less than storing strips so narrow that they write parts of
 * sectors. */
static int64_t longest_column(const kernel *k, const target *t, const schedule *s,
                              const value *store) {
  if (store->axes != all_axes(k))
    return t->costs.resident_column;
  int along = access_inner_axis(k, store), bytes = dtype_bytes(store->dtype);
  int unit = along == s->inner_axis ? t->costs.sector_bytes : t->costs.sector_bytes / 2;
  bool is_aligned = extent_of(k, along) * bytes % unit == 0;
  if (s->runs_both_ways && (!is_aligned || bytes == 1 || bytes < widest_element(k)))
    return 0;
  if (s->splits_sectors)
    return t->costs.resident_column / 4;
  return is_aligned ? t->costs.resident_column * min64(bytes, 4) / 4 : t->costs.resident_column / 8;
}

static bool schedule_resident(const kernel *k, const target *t, schedule *s) {
  const value *load = main_load(k), *store = largest_store(k);
  int row = s->reduced.axes[0];
  s->kind = SCHEDULE_RESIDENT;
  if (s->reduced.rank > 1 || k->extents[row] > t->costs.resident_row)
    return false;
  bool reads_rows = runs_along(k, load, row), writes_rows = runs_along(k, store, row);
  if ((reads_rows && writes_rows) || kernel_points(k, all_axes(k)) <= t->costs.cached_points) {
    s->inner_axis = row;
    return true;
  }
  bool reads_columns = runs_along(k, load, s->inner_axis);
  bool writes_columns = runs_along(k, store, s->inner_axis);
  s->runs_both_ways = !reads_columns || !writes_columns;
  s->splits_sectors = !s->runs_both_ways && splits_sectors(&t->costs, k, s, store);
  s->repeats = s->splits_sectors && s->may_repeat;
  return (reads_rows || reads_columns) && (writes_rows || writes_columns) &&
         k->extents[row] <= longest_column(k, t, s, store);
}

/* A store that is made while the reductions run, or NULL. */
static const value *store_under_reductions(const kernel *k) {
  const value *store = largest_store(k);
  return store->axes & k->reduced ? store : NULL;
}

bool schedule_reductions(rewriter *w, const target *t, schedule *s) {
  value_set feeding = reductions_feeding_rows(w->kernel);
  bool is_resident = !set_is_empty(&feeding);
  axes_split(w, all_axes(w->kernel) & ~(is_resident ? w->kernel->reduced : 0));
  const value *store = store_under_reductions(w->kernel);
  arrange(w, largest_store(w->kernel),
          is_resident ? NULL
          : store     ? store
                      : main_load(w->kernel),
          s);
  if (schedule_short_rows(w->kernel, t, is_resident, s))
    return true;
  if (is_resident)
    return schedule_resident(w->kernel, t, s) && t->fit(t, w->kernel, s);
  if (!store && schedule_packed(w, t, s))
    return true;
  schedule tiled = *s;
  if (!store && find_contraction(&t->costs, w->kernel, &tiled) && t->fit(t, w->kernel, &tiled)) {
    *s = tiled;
    return true;
  }
  if (!store) {
    unroll_short_axes(w, &t->costs);
    find_spaces(w->kernel, s);
  }
  choose_rows_or_columns(w, &t->costs, store_under_reductions(w->kernel), s);
  if (!store)
    unroll_shared_operands(w, &t->costs, s);
  if (!store && !t->costs.max_blocked_rows)
    unroll_rows_of_matrix(w, s);
  split_off_interior(w, &t->costs, s);
  return t->fit(t, w->kernel, s);
}
