/* Writes steps as one batched kernel.
 *
 * Each factor of a sum of products becomes a tile, and so does the sum. A load of what an earlier
 * step has stored becomes a read of a tile. The steps use the same axes wherever their extents
 * allow, so that a factor which several of them read is one value, and has one tile. */
#include "jit/schedule/batched_steps.h"

#include "core/integers.h"
#include "kernel/index.h"

/* What a step stores, and a later one loads. */
typedef struct passed_term {
  int term, tile;
  int index; /* of the store */
} passed_term;

typedef struct joiner {
  planner *planner;
  kernel *kernel;
  batched *batched;
  kernel_array *arrays;
  int batch_counters[MAX_AXES], counters[MAX_AXES]; /* the second are of the kernel's own axes */
  axis_set batch_axes;                              /* with that of the instances */
  passed_term passed[MAX_TILES];
  int passed_count;
  const batched_step *current;
  int sums[MAX_REDUCTIONS]; /* what the step's reductions have become */
} joiner;

/* The kernel's counters and axes for some of a step's axes. */
typedef struct mapping {
  int counters[MAX_AXES], axes[MAX_AXES];
  axis_set used;
} mapping;

/* An overflow makes all later work harmless, and the kernel is then given up. */
static int give_up(joiner *j) {
  j->kernel->overflowed = true;
  return 0;
}

/* ---- Axes ---- */

static int add_axis(joiner *j, extent length) {
  if (j->kernel->axis_count == MAX_AXES)
    return give_up(j);
  int axis = j->kernel->axis_count;
  j->counters[axis] = index_new_axis(j->kernel, length, false);
  return axis;
}

static mapping map_batch(const joiner *j) {
  mapping m = {.used = j->batch_axes};
  for (int i = 0; i < j->current->batch.rank; i++)
    m.counters[j->current->batch.axes[i]] = j->batch_counters[i];
  return m;
}

/* Maps those of the step's axes that lie within a block, and lists them in this order. */
static tile_axes map_axes(joiner *j, const space *order, mapping *m) {
  const batched_step *s = j->current;
  tile_axes list = {0};
  for (int i = 0; i < order->rank && !j->kernel->overflowed; i++) {
    int own = order->axes[i],
        axis = own == s->batch.axes[s->batch.rank - 1] ? j->batched->instance_axis : NO_LOOP_AXIS;
    if ((s->rows | s->kernel.reduced) & axis_bit(own)) {
      for (axis = 0; axis < j->kernel->axis_count; axis++)
        if (!(m->used & axis_bit(axis)) && j->kernel->extents[axis] == s->kernel.extents[own])
          break;
      axis = axis < j->kernel->axis_count ? axis : add_axis(j, axis_extent(&s->kernel, own));
      m->counters[own] = j->counters[axis];
      m->used |= axis_bit(axis);
    }
    m->axes[own] = axis;
    if (axis != NO_LOOP_AXIS)
      list.at[list.rank == MAX_TILE_RANK ? give_up(j) : list.rank++] = (uint8_t)axis;
  }
  return list;
}

/* ---- Tiles ---- */

/* `coordinates` has one for each of the kernel's axes. */
static int position_in(joiner *j, tile_axes axes, const int *coordinates) {
  int position = ZERO_INDEX;
  for (int i = 0; i < axes.rank; i++)
    position =
        index_add(j->kernel, coordinates[axes.at[i]], j->kernel->extents[axes.at[i]], position);
  return position;
}

static int read_tile(joiner *j, int which, afc_dtype dtype, const int *coordinates) {
  value v = value_of_kind(VALUE_TILE, dtype, which);
  v.operands[0] = position_in(j, j->batched->tiles[which].axes, coordinates);
  return kernel_add(j->kernel, v, NULL);
}

/* Gives the first phase in which all the tiles are ready, and keeps them until then. */
static int phase_after(joiner *j, uint32_t tiles) {
  batched *b = j->batched;
  int phase = 0;
  for (int i = 0; i < b->tile_count; i++)
    phase = (int)max64(phase, tiles >> i & 1 ? b->tiles[i].phase + 1 : 0);
  for (int i = 0; i < b->tile_count; i++)
    b->tiles[i].last_phase = (uint8_t)max64(b->tiles[i].last_phase, tiles >> i & 1 ? phase : 0);
  b->phases = (int)max64(b->phases, phase + 1);
  return phase;
}

static uint32_t tiles_under(const kernel *k, int id) {
  value_set under = {0};
  set_add(&under, id);
  under = with_inputs(k, under);
  uint32_t tiles = 0;
  FOR_VALUES_IN (v, k, &under)
    tiles |= v->kind == VALUE_TILE ? 1U << v->array : 0;
  return tiles;
}

static int add_tile(joiner *j, tile t, uint32_t inputs) {
  batched *b = j->batched;
  if (b->tile_count == MAX_TILES)
    return give_up(j);
  t.phase = t.last_phase = (uint8_t)phase_after(j, inputs);
  b->tiles[b->tile_count] = t;
  return b->tile_count++;
}

static int tile_of(joiner *j, int id, tile_axes axes) {
  const value *v = &j->kernel->values[id];
  FOR_TILES (t, j->batched) {
    int which = (int)(t - j->batched->tiles);
    bool is_read = v->kind == VALUE_TILE && v->array == which &&
                   v->operands[0] == position_in(j, axes, j->counters);
    if ((is_read || (t->kind == TILE_COMPUTED && t->value == id)) && tile_axes_equal(t->axes, axes))
      return which;
  }
  return add_tile(j, (tile){TILE_COMPUTED, axes, v->dtype, .value = id},
                  tiles_under(j->kernel, id));
}

/* ---- Values ---- */

static const passed_term *find_passed(const joiner *j, const value *v) {
  for (int i = 0; i < j->passed_count && v->kind == VALUE_LOAD; i++)
    if (j->passed[i].term == j->current->kernel.arrays[v->array].buffer)
      return &j->passed[i];
  return NULL;
}

/* Finds the point that stored what a load reads. It must be one of the same instance. */
static int read_passed(joiner *j, const passed_term *passed, const value *load, int index) {
  kernel *k = j->kernel;
  tile_axes axes = j->batched->tiles[passed->tile].axes;
  int coordinates[MAX_AXES];
  memcpy(coordinates, j->counters, sizeof coordinates);
  for (int axis = 0; axis < k->axis_count; axis++)
    if (j->batch_axes & axis_bit(axis))
      index = index_add(k, index, -index_scale(k, passed->index, axis), j->counters[axis]);
  if (k->overflowed || k->values[index].axes & j->batch_axes || k->values[index].low < 0 ||
      !index_is_affine(k, passed->index, all_axes(k)) ||
      j->current->kernel.arrays[load->array].shift_count)
    return give_up(j);
  for (int i = 0; i < axes.rank; i++) {
    int axis = axes.at[i];
    if (axis == j->batched->instance_axis)
      continue;
    division parts = index_divide(k, index, index_scale(k, passed->index, axis));
    if (k->values[parts.quotient].high >= k->extents[axis])
      return give_up(j);
    coordinates[axis] = parts.quotient;
    index = parts.remainder;
  }
  return index == ZERO_INDEX ? read_tile(j, passed->tile, load->dtype, coordinates) : give_up(j);
}

static int array_of(joiner *j, const value *access) {
  const kernel_array *own = &j->current->kernel.arrays[access->array];
  for (int i = 0; i < j->kernel->array_count; i++)
    if (memcmp(&j->arrays[i], own, sizeof *own) == 0)
      return i;
  if (j->kernel->array_count == MAX_BATCHED_ARRAYS)
    return give_up(j);
  j->arrays[j->kernel->array_count] = *own;
  return j->kernel->array_count++;
}

/* Copies one of the step's values into the kernel, with all that it is computed from. */
static int copy_value(joiner *j, int id, const mapping *m) {
  const kernel *from = &j->current->kernel;
  rewriter *w = &j->planner->rewriter;
  value_set needed = {0};
  set_add(&needed, id);
  for (int at = id; at >= 0; at--)
    if (set_has(&needed, at) && from->values[at].kind != VALUE_REDUCE)
      FOR_INPUTS (input, from, &from->values[at])
        set_add(&needed, input);
  w->kernel = from;
  w->next = j->kernel;
  for (int at = 0, sums = 0; at <= id && !j->kernel->overflowed; at++) {
    value v = from->values[at];
    sums += v.kind == VALUE_REDUCE;
    if (!set_has(&needed, at))
      continue;
    const passed_term *passed = find_passed(j, &v);
    if (is_access(&v) && !passed)
      v.array = array_of(j, &v);
    w->rewritten[at] = v.kind == VALUE_REDUCE ? j->sums[sums - 1]
                       : passed ? read_passed(j, passed, &v, w->rewritten[v.operands[0]])
                                : axes_rewrite_value(w, &v, m->counters);
  }
  return j->kernel->overflowed ? ZERO_INDEX : w->rewritten[id];
}

/* ---- Products ---- */

static bool is_product(const value *v) {
  return v->kind == VALUE_OP && (v->op == OP_product || v->op == OP_multiply);
}

static bool has_products(const kernel *k, int id, int *room) {
  const value *v = &k->values[id];
  if (v->kind != VALUE_OP || v->operands[1] == NO_VALUE || v->operands[0] == v->operands[1] ||
      --*room < 0)
    return false;
  if (is_product(v))
    return k->values[v->operands[0]].axes & k->reduced &&
           k->values[v->operands[1]].axes & k->reduced;
  return (v->op == OP_add || v->op == OP_subtract) && has_products(k, v->operands[0], room) &&
         has_products(k, v->operands[1], room);
}

bool is_sum_of_products(const kernel *k, int id) { return has_products(k, id, &(int){MAX_TILES}); }

space order_in_memory(const kernel *k, int id) {
  value_set under = {0};
  set_add(&under, id);
  under = with_inputs(k, under);
  const value *access = is_access(&k->values[id]) ? &k->values[id] : largest_load(k, &under);
  space order = space_of(k->values[id].axes);
  int64_t strides[MAX_AXES];
  for (int axis = 0; axis < k->axis_count; axis++) {
    int64_t stride = access ? access_stride(k, access, axis) : 0;
    strides[axis] = stride ? stride : INT64_MAX;
  }
  for (int next = 1; next < order.rank; next++)
    for (int *at = order.axes + next; at > order.axes && strides[at[-1]] < strides[*at]; at--) {
      int outer = *at;
      *at = at[-1];
      at[-1] = outer;
    }
  return order;
}

/* Whether the value reads a whole tile, with one of the kernel's axes along each of the tile's. */
static bool is_view(const joiner *j, int id, tile_view *view) {
  const kernel *k = j->kernel;
  const value *v = &k->values[id];
  if (v->kind != VALUE_TILE)
    return false;
  *view = (tile_view){(int)v->array, j->batched->tiles[v->array].axes};
  linear index = linear_of(k, v->operands[0]);
  int found = 0;
  int64_t stride = 1;
  for (int i = view->axes.rank - 1; i >= 0; stride *= k->extents[view->axes.at[i--]])
    for (const addend *a = index.addends; a < index.addends + index.count; a++) {
      const value *atom = &k->values[a->atom];
      if (a->scale == stride && atom->kind == VALUE_AXIS &&
          k->extents[atom->axis] == k->extents[view->axes.at[i]]) {
        view->axes.at[i] = (uint8_t)atom->axis;
        found++;
        break;
      }
    }
  return found == view->axes.rank && found == index.count && !index.offset;
}

/* `loops` maps the axes of the product. */
static tile_view view_of(joiner *j, int factor, const mapping *loops) {
  const kernel *from = &j->current->kernel;
  tile_view view;
  if (find_passed(j, &from->values[factor]) && is_view(j, copy_value(j, factor, loops), &view))
    return view;
  space order = order_in_memory(from, factor);
  mapping own = map_batch(j);
  tile_axes axes = map_axes(j, &order, &own);
  view = (tile_view){tile_of(j, copy_value(j, factor, &own), axes), {0}};
  for (int i = 0; i < order.rank && !j->kernel->overflowed; i++)
    if (loops->axes[order.axes[i]] != NO_LOOP_AXIS)
      view.axes.at[view.axes.rank++] = (uint8_t)loops->axes[order.axes[i]];
  return view;
}

/* Vectors run along the last axis of a product, so that must be the last in its factors too. */
static void put_last(joiner *j, uint8_t axis, tile_view *view) {
  tile_axes axes = view->axes;
  uint8_t *place = memchr(axes.at, axis, axes.rank), *end = axes.at + axes.rank;
  if (!place || place + 1 == end)
    return;
  memmove(place, place + 1, (size_t)(end - place - 1));
  end[-1] = axis;
  tile t = {TILE_TRANSPOSED, axes, j->batched->tiles[view->tile].dtype, .factors = {*view}};
  *view = (tile_view){add_tile(j, t, 1U << view->tile), axes};
}

/* `product` has the axes and the depth. */
static int add_products(joiner *j, int id, const mapping *loops, tile product) {
  const value *v = &j->current->kernel.values[id];
  if (!is_product(v)) {
    int first = add_products(j, v->operands[0], loops, product);
    return compose_op(j->kernel, v->op, first, add_products(j, v->operands[1], loops, product),
                      NO_VALUE);
  }
  uint32_t inputs = 0;
  for (int side = OF_LEFT; side <= OF_RIGHT; side++) {
    product.factors[side] = view_of(j, v->operands[side], loops);
    if (!j->planner->target->costs.tiles_have_banks && product.axes.rank)
      put_last(j, product.axes.at[product.axes.rank - 1], &product.factors[side]);
    inputs |= 1U << product.factors[side].tile;
  }
  product.dtype = v->dtype;
  product.is_fused = v->op == OP_product && !j->planner->formula->unrolls_short_sums;
  return read_tile(j, add_tile(j, product, inputs), v->dtype, j->counters);
}

/* The matrix varies along the row of the result, and the last axis. */
static int add_solved(joiner *j, const value *sum, const mapping *loops, tile_axes axes) {
  const kernel *from = &j->current->kernel;
  const value *element = &from->values[sum->operands[0]];
  bool has_sides = is_product(element);
  int matrix = has_sides ? element->operands[OF_LEFT] : sum->operands[0];
  space own = space_of(from->values[matrix].axes);
  tile t = {
      TILE_SOLVED,
      axes,
      sum->dtype,
      .routine = j->current->routine,
      .is_read_by_instance = true,
      .depth = {2, {loops->axes[own.axes[own.rank - 2]], loops->axes[own.axes[own.rank - 1]]}}};
  uint32_t inputs = 0;
  for (int side = OF_LEFT; side <= has_sides; side++) {
    t.factors[side] = view_of(j, side ? element->operands[OF_RIGHT] : matrix, loops);
    j->batched->tiles[t.factors[side].tile].is_read_by_instance = true;
    inputs |= 1U << t.factors[side].tile;
  }
  return read_tile(j, add_tile(j, t, inputs), sum->dtype, j->counters);
}

/* ---- Steps ---- */

static bool is_read_by(const step *first, const step *end, int id) {
  for (const step *s = first; s < end; s++)
    if (step_reads(s, id))
      return true;
  return false;
}

bool leaves_chip(const planner *p, const batched_step *steps, int count, int id) {
  const term *t = term_at(p->formula, id);
  const step *end = steps[count - 1].step + 1;
  return t->role || term_is_data(t) || (p->states[id].is_kept && t->keep != KEEP_IF_STORED) ||
         !is_read_by(steps[0].step, end, id) ||
         is_read_by(end, p->plan->steps.at + p->plan->steps.count, id);
}

static void add_step(joiner *j, const batched_step *steps, int count) {
  const batched_step *s = j->current;
  const kernel *from = &s->kernel;
  mapping m = map_batch(j);
  space reduced = space_of(from->reduced);
  tile_axes axes = map_axes(j, &s->order, &m), depth = map_axes(j, &reduced, &m);
  int sums = 0;
  FOR_VALUES_OF_KIND (v, from, VALUE_REDUCE)
    j->sums[sums++] = s->routine ? add_solved(j, v, &m, axes)
                                 : add_products(j, v->operands[0], &m,
                                                (tile){TILE_PRODUCT, axes, .depth = depth});
  store_range range = {axes, .first = j->kernel->value_count};
  uint32_t inputs = 0;
  FOR_VALUES_OF_KIND (v, from, VALUE_STORE) {
    int id = from->arrays[v->array].buffer;
    if (leaves_chip(j->planner, steps, count, id)) {
      inputs |= tiles_under(j->kernel, copy_value(j, id_of(from, v), &m));
      range.end = j->kernel->value_count;
    }
    if (is_read_by(s->step + 1, steps[count - 1].step + 1, id)) {
      passed_term passed = {id, .index = copy_value(j, v->operands[0], &m)};
      passed.tile = tile_of(j, copy_value(j, v->operands[1], &m), axes);
      j->passed[j->passed_count == MAX_TILES ? give_up(j) : j->passed_count++] = passed;
    }
  }
  if (range.end) {
    range.phase = phase_after(j, inputs);
    j->batched->ranges[j->batched->range_count++] = range;
  }
}

kernel *join_steps(planner *p, const batched_step *steps, int count, int64_t instances,
                   kernel_array *arrays, schedule *s) {
  joiner j = {p, kernel_begin(&p->builder, p->formula->parameters.at), &s->batched,
              .arrays = arrays};
  kernel *k = j.kernel;
  k->arrays = arrays;
  s->batched = (batched){.instance_axis = NO_LOOP_AXIS};
  for (int i = 0; i < steps->batch.rank; i++)
    j.batch_counters[i] = j.counters[add_axis(&j, steps->batch_extents[i])];
  s->outputs = space_of(all_axes(k));
  s->inner_axis = space_inner(&s->outputs);
  if (instances > 1) {
    s->batched.instance_axis = add_axis(&j, (extent){instances, NO_PARAMETER});
    j.batch_counters[s->inner_axis] =
        index_add(k, j.counters[s->inner_axis], 1, j.counters[s->batched.instance_axis]);
  }
  j.batch_axes = all_axes(k);
  for (j.current = steps; j.current < steps + count && !k->overflowed; j.current++)
    add_step(&j, steps, count);
  return k->overflowed ? NULL : k;
}
