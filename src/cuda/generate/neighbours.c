/* Loads that lie a few elements apart, as the taps of a filter do. They are written as constant
 * steps from one pointer, and each takes the whole aligned piece that holds its element, so the
 * compiler loads each piece once. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/index.h"

enum { MAX_STEP = 256, MAX_GAP_BYTES = 8 };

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
  int piece = aligned / bytes;
  int end_piece = (int)min64(aligned, k->arrays[first->array].end_alignment) / bytes;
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
    snippet element = snippet_printf("from_piece<%d>(around%d%s %d)",
                                     reads_whole_vectors(k, v) ? piece : end_piece, id, start.chars,
                                     (int)(step + past_aligned));
    emit_substitute(e, id_of(k, v), element.chars, has_lanes);
  }
}

/* The last of the steps that follow from the middle one in this direction, with small gaps. */
static int end_of_window(const bool *is_read, int direction, int widest_gap) {
  int end = 0;
  for (int step = direction; abs64(step) <= MAX_STEP && abs64(step - end) <= widest_gap;
       step += direction)
    end = is_read[MAX_STEP + step] ? step : end;
  return end;
}

/* Where the alignment differs from thread to thread, the first load shifts a window of elements out
 * of their pieces, for them all. Gives false if that gains nothing. */
static bool share_window(gpu_emitter *g, const value *first, value_set *done, text *out) {
  emitter *e = &g->core;
  const kernel *k = e->source.kernel;
  int id = id_of(k, first), bytes = dtype_bytes(first->dtype);
  bool is_read[2 * MAX_STEP + 1] = {false};
  int64_t step;
  FOR_VALUES (v, k)
    if (!set_has(done, id_of(k, v)) && is_near(k, first, v, &step))
      is_read[MAX_STEP + step] = reads_whole_vectors(k, v);
  int low = end_of_window(is_read, -1, MAX_GAP_BYTES / bytes);
  int high = end_of_window(is_read, 1, MAX_GAP_BYTES / bytes), count = high - low + 1;
  int piece = shifted_piece(first, count,
                            access_step_alignment(k, first, &(space){0}, VECTOR_BYTES / bytes));
  if (!piece || !is_read[MAX_STEP] || !first->axes)
    return false;
  const char *type = stored_type(first->dtype);
  use_unaligned_runs(&e->source);
  text_printf(out, "const %s *around%d;\n%s window%d[%d];\n", type, id, type, id, count);
  emit_statement(e, first->operands[0], NO_VALUE, "around%d = %s + $0 - %d;", id,
                 source_binding(&e->source, first).chars, -low);
  snippet fetch =
      snippet_printf("load_shifted<%d, %d>(around%d, window%d), ", count, piece, id, id);
  FOR_VALUES (v, k) {
    if (set_has(done, id_of(k, v)) || !is_near(k, first, v, &step) || step < low || step > high)
      continue;
    set_add(done, id_of(k, v));
    snippet element =
        snippet_printf("(%swindow%d[%d])", v == first ? fetch.chars : "", id, (int)step - low);
    emit_substitute(e, id_of(k, v), element.chars, false);
  }
  return true;
}

void share_loads(gpu_emitter *g, const value_set *among, int fewest, text *out) {
  const kernel *k = g->core.source.kernel;
  value_set done = {0};
  FOR_VALUES_IN (v, k, among) {
    if (!set_has(&done, id_of(k, v)) && is_shareable(g, v) && count_near(k, v) >= fewest &&
        !(g->width == 1 && !g->core.lanes.varying && share_window(g, v, &done, out)))
      share_around(g, v, &done, out);
  }
  if (!set_is_empty(&done))
    emit_pass(&g->core, out);
}
