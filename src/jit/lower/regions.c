/* The divide pass: rids elementwise kernels of the guards between the large pieces of a join, a
 * roll or an overlay. Thin borders are left to the schedule, as a boundary.
 *
 * A few pieces of one size, or ones that share work or memory sectors, become several stores of one
 * point. Others become regions, each a step with no guard. Like regions share a source, and then a
 * launch, so their number is not in the code. Many narrow ones take turns in it, so that the lines
 * of memory which they share are filled while in the cache. */
#include <stdlib.h>

#include "core/error.h"
#include "core/integers.h"
#include "jit/fuse/fuse.h"
#include "kernel/guards.h"

enum {
  MAX_UNROLLED_STORES = 64,
  MAX_UNROLLED_VALUES = 1024,
  MIN_UNROLLED_ROW = 16, /* of the pieces of a long join */
  MIN_RUN_BYTES = 128,   /* of a region's rows, in a large kernel */
  MIN_SHARE = 8,         /* a region of a large kernel has at least this fraction of an axis */
  MAX_REGIONS = 512,
  MAX_SMALL_FORMS = 2, /* different kernels for the regions of a small one */
};

static bool is_large(const planner *p, const kernel *k) {
  return kernel_points(k, all_axes(k)) >= p->target->costs.min_region_points;
}

static bool is_narrow(const kernel *k, int axis, int64_t length) {
  const value *store = largest_store(k);
  return length * access_stride(k, store, axis) * dtype_bytes(store->dtype) < MIN_RUN_BYTES;
}

/* ---- Several stores of one point ---- */

/* The work that goes into these stores. */
static int64_t work_of(const kernel *k, value_set stores) {
  value_set values = with_inputs(k, stores);
  int64_t work = 0;
  FOR_VALUES_IN (v, k, &values)
    work += !v->axes ? 0 : arithmetic_cost(v) + (v->kind == VALUE_LOAD);
  return work;
}

/* Whether computing the stores apart would take half as much again. */
static bool stores_share_work(const kernel *k) {
  int64_t apart = 0;
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE) {
    value_set own = {0};
    set_add(&own, id_of(k, v));
    apart += work_of(k, own);
  }
  return 2 * apart > 3 * work_of(k, values_of_kind(k, VALUE_STORE));
}

/* The longest length of equal pieces that has a piece end at each split point of the axis. */
static int64_t piece_length(const kernel *k, int axis) {
  split_points s;
  find_split_points(k, axis, &s);
  int64_t length = k->extents[axis];
  for (int i = 1; i < s.count && s.are_exact; i++)
    length = gcd64(length, s.at[i]);
  return max64(length, 1);
}

/* Whether many unrolled pieces still store memory in order: each has rows of some length, or their
 * elements make records, which the threads of a GPU trade. */
static bool suits_lanes(const planner *p, const kernel *k) {
  const value *store = largest_store(k);
  int inner = access_inner_axis(k, store);
  int64_t stride = access_stride(k, store, inner);
  return stride == 1 ? extent_of(k, inner) >= MIN_UNROLLED_ROW
                     : p->target->costs.patch_overlap && stride == count_of_kind(k, VALUE_STORE);
}

static bool unroll_pieces(planner *p, const kernel_step *code) {
  const kernel *whole = &code->lowered;
  rewriter *w = &p->rewriter;
  rewriter_begin(w, whole);
  int64_t pieces = 1;
  bool are_narrow = false;
  for (int axis = whole->axis_count - 1; axis >= 0; axis--)
    for (int axes = w->kernel->axis_count;
         code->joined_axes & axis_bit(axis) && w->kernel->axis_count == axes;) {
      int64_t length = piece_length(w->kernel, axis), copies = w->kernel->extents[axis] / length;
      bool is_narrow_now = is_narrow(w->kernel, axis, length);
      if (copies == 1 || pieces * copies > MAX_UNROLLED_STORES ||
          !axes_unroll(w, axis, copies, UNROLL_SPREAD))
        break;
      pieces *= copies;
      are_narrow |= is_narrow_now;
    }
  bool gains_if_large = code->long_join == NO_TERM ? pieces <= FEW_PIECES || are_narrow
                                                   : are_narrow && suits_lanes(p, w->kernel);
  return pieces > 1 && w->kernel->value_count <= MAX_UNROLLED_VALUES &&
         (stores_share_work(w->kernel) || (is_large(p, whole) && gains_if_large));
}

/* ---- Regions ---- */

typedef struct part {
  kernel kernel;
  axis_set joined_axes;
} part;

typedef struct partition {
  planner *planner;
  bool is_large;
  bool has_many_pieces; /* too many to choose among, however narrow they are */
  bool takes_turns;
  VECTOR(part) regions;
} partition;

/* The split point nearest to the middle of the axis, or 0 if the region should not be cut there. */
static int64_t choose_split_point(const partition *d, const part *r, int axis) {
  split_points s;
  find_split_points(&r->kernel, axis, &s);
  int64_t extent = r->kernel.extents[axis], best = 0;
  for (int i = 1; i < s.count && s.are_exact; i++)
    best = abs64(2 * s.at[i] - extent) < abs64(2 * best - extent) ? s.at[i] : best;
  int64_t shorter = min64(best, extent - best);
  if (r->joined_axes & axis_bit(axis) && d->has_many_pieces)
    return best;
  if (d->is_large && is_narrow(&r->kernel, axis, extent - shorter))
    return 0;
  bool is_worthwhile = d->is_large && is_large(d->planner, &r->kernel) &&
                       shorter * MIN_SHARE >= extent && !is_narrow(&r->kernel, axis, shorter);
  return is_worthwhile || r->joined_axes & axis_bit(axis) ? best : 0;
}

static afc_status narrow_region(rewriter *w, part *r, int axis, int64_t start, int64_t end) {
  box b = whole_box(w->kernel);
  b.start[axis] = start;
  b.length[axis] = end - start;
  axes_narrow(w, &b);
  axis_set before = axis_bit(axis) - 1;
  if (end - start == 1 && !w->overflowed)
    r->joined_axes = (r->joined_axes & before) | (r->joined_axes >> 1 & ~before);
  return kernel_copy(&r->kernel, w->kernel);
}

/* Cuts the region in two, if it can. The second part goes to the end of the list. */
static afc_status cut_region(partition *d, size_t which, bool *has_cut) {
  rewriter *w = &d->planner->rewriter;
  *has_cut = false;
  for (int axis = 0; axis < d->regions.at[which].kernel.axis_count && !*has_cut; axis++) {
    int64_t split = choose_split_point(d, &d->regions.at[which], axis);
    if (!split)
      continue;
    TRY(vector_push(&d->regions, (part){.joined_axes = d->regions.at[which].joined_axes}));
    part *first = &d->regions.at[which], *second = &d->regions.at[d->regions.count - 1];
    rewriter_begin(w, &first->kernel);
    TRY(narrow_region(w, second, axis, split, first->kernel.extents[axis]));
    w->kernel = &first->kernel;
    TRY(narrow_region(w, first, axis, 0, split));
    *has_cut = true;
  }
  return AFC_OK;
}

/* A hash that is equal for regions that do the same to their elements, wherever those are. */
static uint64_t form_of(const kernel *k) {
  uint64_t form = 0;
  FOR_VALUES (v, k)
    form = is_index(v) ? form : form * 1000003 + (v->kind << 16 | v->op << 8 | v->dtype);
  return form;
}

static bool has_few_forms(const partition *d) {
  uint64_t forms[MAX_SMALL_FORMS + 1];
  int count = 0;
  FOR_ITEMS (r, d->regions) {
    int at = 0;
    forms[count] = form_of(&r->kernel);
    while (forms[at] != forms[count])
      at++;
    if ((count += at == count) > MAX_SMALL_FORMS)
      return false;
  }
  return true;
}

/* Gives false if the kernel is better left whole. */
static afc_status find_regions(partition *d, const kernel_step *code, bool *found) {
  rewriter *w = &d->planner->rewriter;
  TRY(vector_push(&d->regions, (part){.joined_axes = code->long_joined_axes}));
  TRY(kernel_copy(&d->regions.at[0].kernel, &code->scheduled));
  w->overflowed = false;
  for (size_t i = 0; i < d->regions.count && d->regions.count < MAX_REGIONS && !w->overflowed;) {
    bool has_cut;
    TRY(cut_region(d, i, &has_cut));
    i += !has_cut;
  }
  *found = d->regions.count > 1 && !w->overflowed && (d->is_large || has_few_forms(d));
  return AFC_OK;
}

static afc_status add_region_step(partition *d, size_t at, const kernel *k) {
  plan *p = d->planner->plan;
  TRY(plan_insert_step(p, at, STEP_KERNEL));
  step *s = &p->steps.at[at];
  const step *whole = s + 1;
  kernel_step *code = s->kernel;
  s->is_continued = code->schedule.is_region = true;
  code->schedule.takes_turns = d->takes_turns;
  TRY(vector_append(&s->writes, whole->writes.at, whole->writes.count));
  size_t accesses = count_of_kind(k, VALUE_LOAD) + count_of_kind(k, VALUE_STORE);
  TRY(vector_reserve(&code->arrays, accesses));
  rewriter *w = &d->planner->rewriter;
  rewriter_begin(w, k);
  axes_rebase(w, code->arrays.at);
  if (w->overflowed)
    return fail_too_large();
  code->arrays.count = (size_t)w->kernel->array_count;
  FOR_VALUES (v, w->kernel) {
    /* So that regions differ in nothing. */
    if (is_access(v) && (!d->is_large || (d->takes_turns && v->kind == VALUE_STORE)))
      code->arrays.at[v->array].alignment = code->arrays.at[v->array].end_alignment =
          dtype_bytes(v->dtype);
    if (v->kind == VALUE_LOAD)
      TRY(step_add_read(s, code->arrays.at[v->array].buffer));
  }
  return kernel_copy(&code->scheduled, w->kernel);
}

static int64_t first_stored(const void *region) {
  const kernel *k = &((const part *)region)->kernel;
  return k->values[largest_store(k)->operands[0]].low;
}

static int compare_places(const void *a, const void *b) {
  return (first_stored(a) > first_stored(b)) - (first_stored(a) < first_stored(b));
}

/* Whether the region stores only short runs, between which other regions store theirs. */
static bool stores_short_runs(const kernel *k) {
  const value *store = largest_store(k);
  int64_t run = 1;
  for (int axis = k->axis_count - 1; axis >= 0 && access_stride(k, store, axis) == run; axis--)
    run *= k->extents[axis];
  return run < kernel_points(k, all_axes(k)) && run * dtype_bytes(store->dtype) < MIN_RUN_BYTES;
}

/* The last region reads all that any does, so that nothing is freed before a launch they share. */
static afc_status replace_step(partition *d, size_t at) {
  plan *p = d->planner->plan;
  FOR_ITEMS (r, d->regions)
    d->takes_turns |= d->is_large && d->has_many_pieces && stores_short_runs(&r->kernel);
  if (d->takes_turns) /* neighbours then share a launch */
    qsort(d->regions.at, d->regions.count, sizeof(part), compare_places);
  FOR_ITEMS (r, d->regions)
    TRY(add_region_step(d, at++, &r->kernel));
  step *last = &p->steps.at[at - 1];
  last->is_continued = false;
  FOR_ITEMS (read, last[1].reads)
    TRY(step_add_read(last, *read));
  plan_remove_step(p, at);
  return AFC_OK;
}

static afc_status divide_kernel(planner *p, size_t at, bool *has_guards_left) {
  kernel_step *code = p->plan->steps.at[at].kernel;
  bool is_unrolled = unroll_pieces(p, code), found = false;
  if (is_unrolled) {
    TRY(kernel_copy(&code->scheduled, p->rewriter.kernel));
    code->long_joined_axes = 0;
  }
  partition d = {p, .is_large = is_large(p, &code->lowered),
                 .has_many_pieces = code->long_join != NO_TERM};
  afc_status status =
      p->plan->steps.at[at].writes.at[0].is_update ? AFC_OK : find_regions(&d, code, &found);
  status = status == AFC_OK && found ? replace_step(&d, at) : status;
  FOR_ITEMS (r, d.regions)
    kernel_free(&r->kernel);
  free(d.regions.at);
  *has_guards_left = !found && !is_unrolled;
  return status;
}

afc_status divide_into_regions(planner *p) {
  for (size_t at = p->plan->steps.count; at-- > 0;) {
    const kernel_step *code = p->plan->steps.at[at].kernel;
    if (!code)
      continue;
    int join = code->long_join;
    bool has_guards_left = true;
    if (!code->lowered.reduced && has_fixed_extents(&code->lowered) &&
        !is_scatter(largest_store(&code->lowered)))
      TRY(divide_kernel(p, at, &has_guards_left));
    if (has_guards_left && join != NO_TERM && !p->states[join].is_stored) {
      cut_at(p, join, "it has too many pieces to choose among");
      p->states[join].family = ++p->families;
      p->must_go_back = true;
    }
  }
  return AFC_OK;
}
