/* Loads that lie a few elements apart, as the taps of a filter do. They are written as constant
 * steps from one pointer, and each takes the whole aligned piece that holds its element, so the
 * compiler loads each piece once. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/index.h"

enum { MAX_STEP = 256 };

bool is_near(const kernel *k, const value *first, const value *v, int64_t *step) {
  return v->kind == first->kind && v->array == first->array &&
         (v->kind == VALUE_STORE || v->operands[1] == NO_VALUE) &&
         index_distance(k, first->operands[0], v->operands[0], step) && abs64(*step) <= MAX_STEP;
}

static bool is_shareable(const gpu_emitter *g, const value *v) {
  const kernel *k = g->core.source.kernel;
  return v->kind == VALUE_LOAD && v->operands[1] == NO_VALUE &&
         !index_is_gathered(k, v->operands[0]) &&
         (g->width == 1 || !(v->axes & space_axes(&g->run_space)) ||
          access_is_contiguous(k, v, &g->run_space));
}

static int count_near(const kernel *k, const value *first) {
  int64_t step;
  int count = 0;
  FOR_VALUES (v, k)
    count += is_near(k, first, v, &step);
  return count;
}

static void share_around(gpu_emitter *g, const value *first, value_set *done, text *out) {
  emitter *e = &g->core;
  const kernel *k = e->source.kernel;
  int id = id_of(k, first), index = first->operands[0], bytes = dtype_bytes(first->dtype);
  bool has_runs = g->width > 1 && first->axes & space_axes(&g->run_space);
  int aligned = has_runs ? access_step_alignment(k, first, &g->run_space, g->width)
                         : access_step_alignment(k, first, &(space){0}, VECTOR_BYTES / bytes);
  int piece = (int)min64(aligned, k->arrays[first->array].end_alignment) / bytes;
  int64_t past_aligned = floor_mod(linear_of(k, index).offset, piece), step;
  bool has_lanes = e->lanes.varying & first->axes;
  text_printf(out, "const %s *around%d[%s];\n", stored_type(first->dtype), id, e->lanes.count);
  emit_statement(e, index, NO_VALUE, "around%d[l] = %s + $0 - %d;", id,
                 source_binding(&e->source, first).chars, (int)past_aligned);
  snippet lane = snippet_printf("l %% %d", has_runs ? g->width : 1);
  snippet start =
      has_lanes ? snippet_printf("[l - %s], %s +", lane.chars, lane.chars) : (snippet){"[0],"};
  FOR_VALUES (v, k) {
    if (set_has(done, id_of(k, v)) || !is_near(k, first, v, &step))
      continue;
    set_add(done, id_of(k, v));
    snippet element = snippet_printf("from_piece<%d>(around%d%s %d)", piece, id, start.chars,
                                     (int)(step + past_aligned));
    emit_substitute(e, id_of(k, v), element.chars, has_lanes);
  }
}

void share_loads(gpu_emitter *g, const value_set *among, int fewest, text *out) {
  const kernel *k = g->core.source.kernel;
  value_set done = {0};
  FOR_VALUES_IN (v, k, among) {
    if (!set_has(&done, id_of(k, v)) && is_shareable(g, v) && count_near(k, v) >= fewest)
      share_around(g, v, &done, out);
  }
  if (!set_is_empty(&done))
    emit_pass(&g->core, out);
}
