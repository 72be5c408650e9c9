#include "jit/plan/schedule.h"

#include <inttypes.h>
#include <math.h>

#include "core/error.h"
#include "core/integers.h"
#include "kernel/compose.h"

enum {
  SECTOR_BYTES = 32,
  CACHED_POINTS = 1 << 16, /* below this the order of accesses hardly matters */
  MIN_TILE_INNER = 16,
  MIN_TILE_CROSS = 9,
  MAX_TILE_STRIDE = 8, /* of a load along the cross axis */
  MAX_TRANSPOSED_BYTES = 40,
  MIN_CONTRACTION_SIDE = 32,
  MAX_CONTRACTION_BYTES = 32,
  MAX_CONTRACTIONS = 2,
  MAX_UNROLLED_VALUES = 1024,
  LOOP_OVERSHOOT = 1 << 16, /* a skeleton's counters pass the end by less than this */
};

/* What the reductions are computed from. */
static value_set reduced_values(const kernel *k) {
  value_set under = {0};
  FOR_VALUES (v, k) {
    if (v->kind == VALUE_REDUCE)
      set_add(&under, v->operands[0]);
  }
  set_add_inputs(k, &under);
  return under;
}

value_set reductions_feeding_rows(const kernel *k) {
  value_set feeding = reduced_values(k), reductions = {0};
  FOR_VALUES (v, k) {
    if (v->kind == VALUE_STORE && v->axes & k->reduced)
      set_add(&feeding, id_of(k, v));
  }
  set_add_inputs(k, &feeding);
  FOR_VALUES_IN (v, k, &feeding) {
    if (v->kind == VALUE_REDUCE)
      set_add(&reductions, id_of(k, v));
  }
  return reductions;
}

static const value *main_load(const kernel *k) {
  value_set under = reduced_values(k);
  return largest_load(k, &under);
}

/* ---- The order of the axes ---- */

/* Appends the axes, by falling stride of the access. Those that it ignores come first. */
static void append_sorted(const kernel *k, axis_set axes, const value *access, space *order) {
  space added = space_of(axes);
  int first = order->rank;
  uint64_t keys[MAX_AXES];
  for (int i = 0; i < added.rank; i++) {
    uint64_t key = access ? (uint64_t)access_stride(k, access, added.axes[i]) - 1 : 0;
    int at = order->rank++;
    for (; at > first && keys[at - 1] < key; at--) {
      keys[at] = keys[at - 1];
      order->axes[at] = order->axes[at - 1];
    }
    keys[at] = key;
    order->axes[at] = added.axes[i];
  }
}

static void find_spaces(const kernel *k, schedule *s) {
  s->outputs = space_of(all_axes(k) & ~k->reduced);
  s->reduced = space_of(k->reduced);
  s->inner_axis = space_inner(&s->outputs);
}

static void arrange(workbench *w, const value *for_outputs, const value *for_reduced, schedule *s) {
  space order = {0};
  append_sorted(w->kernel, all_axes(w->kernel) & ~w->kernel->reduced, for_outputs, &order);
  append_sorted(w->kernel, w->kernel->reduced, for_reduced, &order);
  axes_arrange(w, &order);
  find_spaces(w->kernel, s);
}

/* ---- Elementwise kernels ---- */

/* A short axis along which memory runs, such as the channels of a pixel, or NO_LOOP_AXIS. */
static int narrow_axis(const kernel *k) {
  FOR_VALUES (v, k) {
    int axis = is_access(v) ? access_inner_axis(k, v) : NO_LOOP_AXIS;
    if (axis != NO_LOOP_AXIS && k->axis_count > 1 && k->extents[axis] <= MAX_UNROLLED &&
        v->axes == all_axes(k) && k->extents[axis] * k->value_count <= MAX_UNROLLED_VALUES)
      return axis;
  }
  return NO_LOOP_AXIS;
}

/* The long axis along which a load runs, if the kernel's inner axis takes it across rows. */
static int cross_axis_of(const kernel *k, const value *load, int inner) {
  int cross = NO_LOOP_AXIS;
  int64_t least = MAX_TILE_STRIDE + 1;
  for (int axis = 0; axis < k->axis_count; axis++) {
    int64_t stride = access_stride(k, load, axis);
    if (stride != 0 && stride < least && k->extents[axis] >= MIN_TILE_CROSS) {
      least = stride;
      cross = axis;
    }
  }
  return access_stride(k, load, inner) > MAX_TILE_STRIDE ? cross : NO_LOOP_AXIS;
}

/* The two axes of a plain transposed load. Split, they would cut its tiles at odd places. */
static axis_set transposed_axes(const kernel *k) {
  int inner = k->reduced ? NO_LOOP_AXIS : access_inner_axis(k, first_store(k));
  if (extent_of(k, inner) < MIN_TILE_INNER)
    return 0;
  FOR_VALUES (v, k) {
    int cross = is_strided_load(k, v) ? cross_axis_of(k, v, inner) : NO_LOOP_AXIS;
    if (cross != NO_LOOP_AXIS)
      return axis_bit(inner) | axis_bit(cross);
  }
  return 0;
}

static void add_staged(const value *v, int id, schedule *s) {
  s->staged_bytes += set_has(&s->staged, id) ? 0 : dtype_bytes(v->dtype); /* an index has i64 */
  set_add(&s->staged, id);
}

static bool find_transposed_loads(const kernel *k, schedule *s) {
  int inner = s->inner_axis;
  if (k->axis_count > 2 && k->extents[inner] <= MAX_UNROLLED)
    inner--;
  if (k->axis_count < 2 || k->extents[inner] < MIN_TILE_INNER || s->options.scalar_access)
    return false;
  FOR_VALUES (v, k) {
    int cross = v->kind == VALUE_LOAD ? cross_axis_of(k, v, inner) : NO_LOOP_AXIS;
    if (cross == NO_LOOP_AXIS || (s->staged_bytes && cross != s->cross_axis) ||
        s->staged_bytes + dtype_bytes(v->dtype) > MAX_TRANSPOSED_BYTES)
      continue;
    s->cross_axis = cross;
    s->inner_axis = inner;
    add_staged(v, id_of(k, v), s);
  }
  return s->staged_bytes > 0;
}

/* Where several transposed loads feed one value, as in a stencil, that value is less to stage. */
static void stage_results_if_smaller(const kernel *k, schedule *s) {
  value_set transposed = s->staged, upright = {0}; /* what comes from each kind of load */
  schedule results = *s;
  results.staged = (value_set){0};
  results.staged_bytes = 0;
  FOR_VALUES (v, k) {
    int id = id_of(k, v);
    bool is_upright =
        v->kind == VALUE_STORE || (v->kind == VALUE_LOAD && !set_has(&transposed, id) &&
                                   access_stride(k, v, s->cross_axis) > MAX_TILE_STRIDE);
    FOR_INPUTS (input, k, v) {
      is_upright |= set_has(&upright, input);
      if (set_has(&transposed, input))
        set_add(&transposed, id);
    }
    if (is_upright)
      set_add(&upright, id);
    FOR_INPUTS (input, k, v)
      if (is_upright && set_has(&transposed, input) && !set_has(&upright, input))
        add_staged(&k->values[input], input, &results);
  }
  if (results.staged_bytes > 0 && results.staged_bytes < s->staged_bytes)
    *s = results;
}

static void schedule_elementwise(workbench *w, const target *t, schedule *s) {
  int narrow = narrow_axis(w->kernel);
  if (t->unrolls_narrow_axes && narrow != NO_LOOP_AXIS && !s->options.scalar_access) {
    axes_unroll(w, narrow);
    find_spaces(w->kernel, s);
  }
  s->kind = find_transposed_loads(w->kernel, s) ? SCHEDULE_TRANSPOSED : SCHEDULE_ELEMENTWISE;
  if (s->kind == SCHEDULE_TRANSPOSED)
    stage_results_if_smaller(w->kernel, s);
}

/* ---- Reductions ---- */

static void stage_if_one_sided(const kernel *k, int id, schedule *s) {
  const value *v = &k->values[id];
  axis_set both = axis_bit(s->inner_axis) | axis_bit(s->cross_axis);
  if ((v->axes & both) == both || !(v->axes & (both | k->reduced)))
    return;
  add_staged(v, id, s);
  set_add(v->axes & axis_bit(s->inner_axis) ? &s->right : &s->left, id);
}

/* Whether the two output axes meet only in arithmetic, never in an index. */
static bool contracts(const kernel *k, const value_set *under, schedule *s) {
  axis_set both = axis_bit(s->inner_axis) | axis_bit(s->cross_axis);
  int reductions = 0;
  bool meet = false;
  FOR_VALUES (v, k) {
    if (v->kind == VALUE_REDUCE) {
      reductions++;
      stage_if_one_sided(k, v->operands[0], s);
    }
    if (!set_has(under, id_of(k, v)) || (v->axes & both) != both)
      continue;
    if (v->kind != VALUE_OP)
      return false;
    meet = true;
    FOR_INPUTS (input, k, v)
      stage_if_one_sided(k, input, s);
  }
  return meet && reductions <= MAX_CONTRACTIONS && s->staged_bytes <= MAX_CONTRACTION_BYTES;
}

static bool find_contraction(const kernel *k, schedule *s) {
  value_set under = reduced_values(k);
  for (int inner = s->outputs.rank - 1; s->reduced.rank == 1 && inner > 0; inner--)
    for (int cross = inner - 1; cross >= 0; cross--) {
      if (min64(k->extents[inner], k->extents[cross]) < MIN_CONTRACTION_SIDE)
        continue;
      schedule tiled = *s;
      tiled.kind = SCHEDULE_CONTRACTION;
      tiled.inner_axis = inner;
      tiled.cross_axis = cross;
      if (contracts(k, &under, &tiled)) {
        *s = tiled;
        return true;
      }
    }
  return false;
}

/* Of the loads under the reductions that run along an output axis. */
static const value *largest_load_across(const kernel *k, const schedule *s) {
  value_set under = reduced_values(k), across = {0};
  FOR_VALUES_IN (v, k, &under) {
    if (v->kind == VALUE_LOAD && v->axes && access_inner_axis(k, v) < s->outputs.rank)
      set_add(&across, id_of(k, v));
  }
  return largest_load(k, &across);
}

static void schedule_reduction(workbench *w, schedule *s) {
  if (find_contraction(w->kernel, s))
    return;
  const value *load = main_load(w->kernel), *across = largest_load_across(w->kernel, s);
  /* With as much to read each way, a thread takes a few steps along both. */
  if (across && 2 * access_bytes(w->kernel, across) > access_bytes(w->kernel, load))
    load = across;
  int inner = load ? access_inner_axis(w->kernel, load) : NO_LOOP_AXIS;
  s->kind = inner != NO_LOOP_AXIS && inner < s->outputs.rank ? SCHEDULE_COLUMNS : SCHEDULE_ROWS;
  if (s->kind == SCHEDULE_COLUMNS && inner != s->inner_axis)
    arrange(w, load, load, s); /* there is more to read than to write */
}

static bool runs_along(const kernel *k, const value *access, int axis) {
  return !access || access->axes != all_axes(k) || access_inner_axis(k, access) == axis;
}

/* The longer the columns, the fewer are held side by side. Reading the input again costs less than
 * storing strips so narrow that many of their sectors are written in part. */
static int64_t longest_column(const kernel *k, const target *t, const schedule *s,
                              const value *store) {
  if (store->axes != all_axes(k))
    return t->resident_column;
  int along = access_inner_axis(k, store), bytes = dtype_bytes(store->dtype);
  int unit = along == s->inner_axis ? SECTOR_BYTES : SECTOR_BYTES / 2;
  bool is_aligned = extent_of(k, along) * bytes % unit == 0;
  if (s->runs_both_ways && (!is_aligned || bytes == 1 || bytes < widest_element(k)))
    return 0;
  return is_aligned ? t->resident_column * min64(bytes, 4) / 4 : t->resident_column / 8;
}

static bool schedule_resident(const kernel *k, const target *t, schedule *s) {
  const value *load = main_load(k), *store = first_store(k);
  int row = s->reduced.axes[0];
  s->kind = SCHEDULE_RESIDENT;
  if (s->reduced.rank > 1 || k->extents[row] > t->resident_row)
    return false;
  bool reads_rows = runs_along(k, load, row), writes_rows = runs_along(k, store, row);
  if ((reads_rows && writes_rows) || kernel_points(k, all_axes(k)) <= CACHED_POINTS) {
    s->inner_axis = row;
    return true;
  }
  bool reads_columns = runs_along(k, load, s->inner_axis);
  bool writes_columns = runs_along(k, store, s->inner_axis);
  s->runs_both_ways = !reads_columns || !writes_columns;
  return (reads_rows || reads_columns) && (writes_rows || writes_columns) &&
         k->extents[row] <= longest_column(k, t, s, store);
}

bool schedule_kernel(workbench *w, const target *t, schedule *s) {
  value_set feeding = reductions_feeding_rows(w->kernel);
  bool holds_rows = !set_is_empty(&feeding);
  axis_set whole = holds_rows ? w->kernel->reduced : transposed_axes(w->kernel);
  axes_split(w, all_axes(w->kernel) & ~whole);
  arrange(w, first_store(w->kernel), holds_rows ? NULL : main_load(w->kernel), s);
  if (w->kernel->overflowed)
    return true;
  if (!w->kernel->reduced)
    schedule_elementwise(w, t, s);
  else if (holds_rows)
    return schedule_resident(w->kernel, t, s);
  else
    schedule_reduction(w, s);
  return true;
}

/* ---- The index width ---- */

/* The largest magnitude on the way to an index, whatever the order of a sum. */
static double reach(const kernel *k, const value *v) {
  double above = (double)max64(v->constant, 0), below = (double)max64(-v->constant, 0);
  for (int i = 0; i < v->addend_count; i++) {
    addend a = k->addends[v->first_addend + i];
    double low = (double)a.scale * (double)k->values[a.atom].low;
    double high = (double)a.scale * (double)k->values[a.atom].high;
    above += fmax(fmax(low, high), 0);
    below -= fmin(fmin(low, high), 0);
  }
  return fmax(fmax(above, below), (double)max64(v->high, -v->low));
}

afc_status schedule_index_width(const kernel *k, schedule *s) {
  double largest = (double)max64(space_points(k, &s->outputs), space_points(k, &s->reduced));
  largest += LOOP_OVERSHOOT;
  FOR_VALUES (v, k) {
    largest = is_index(v) ? fmax(largest, reach(k, v)) : largest;
  }
  if (s->options.index_bits == 32 && largest > INT32_MAX)
    return fail(AFC_ERROR_LIMIT,
                "32-bit indices are forced, but this kernel counts to %" PRId64
                "; set AFC_OPTION_INDEX_BITS to 0 or 64",
                (int64_t)largest);
  if (s->options.index_bits == 0)
    s->options.index_bits = largest > INT32_MAX ? 64 : 32;
  return AFC_OK;
}
