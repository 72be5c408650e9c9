#include "cuda/generate/stencil.h"

#include "core/integers.h"
#include "kernel/index.h"

enum { MAX_REACH = 8 };

typedef struct step {
  int64_t rows, columns;
} step;

static bool is_plain_load(const kernel *k, const value *v, int row_axis, int inner) {
  return v->kind == VALUE_LOAD && v->operands[1] == NO_VALUE &&
         access_is_contiguous(k, v, &(space){1, {inner}}) &&
         index_is_affine(k, v->operands[0], axis_bit(row_axis)) &&
         index_scale(k, v->operands[0], row_axis) > 2L * MAX_REACH;
}

static bool is_near(const kernel *k, const value *centre, const value *v, int row_axis, step *s) {
  int64_t distance, pitch = index_scale(k, centre->operands[0], row_axis);
  if (v->kind != VALUE_LOAD || v->array != centre->array || v->operands[1] != NO_VALUE ||
      !index_distance(k, centre->operands[0], v->operands[0], &distance))
    return false;
  s->rows = floor_div(distance + pitch / 2, pitch);
  s->columns = distance - s->rows * pitch;
  return abs64(s->rows) <= MAX_REACH && abs64(s->columns) <= MAX_REACH;
}

static bool has_other_rows(const kernel *k, const value *centre, int row_axis) {
  step s;
  FOR_VALUES (v, k) {
    if (is_near(k, centre, v, row_axis, &s) && s.rows != 0)
      return true;
  }
  return false;
}

static void share_around(emitter *e, const value *centre, int row_axis, const space *along,
                         int width, value_set *shared) {
  const kernel *k = e->source.kernel;
  int id = id_of(k, centre), index = centre->operands[0], bytes = dtype_bytes(centre->dtype);
  int piece = access_step_alignment(k, centre, along, width) / bytes;
  piece = (int)min64(piece, k->arrays[centre->array].end_alignment / bytes); /* all inside */
  int64_t past_aligned = floor_mod(linear_of(k, index).offset, piece);
  snippet pitch = source_index(&e->source, "pitch", id, index_scale(k, index, row_axis));
  emit_statement(e, index, NO_VALUE,
                 snippet_printf("around%d = %s + $0 - %d;", id,
                                source_binding(&e->source, centre).chars, (int)past_aligned));
  step s;
  FOR_VALUES (v, k) {
    if (set_has(shared, id_of(k, v)) || !is_near(k, centre, v, row_axis, &s))
      continue;
    set_add(shared, id_of(k, v));
    snippet element =
        snippet_printf("from_piece<%d>(around%d + (ROW(l) + %d) * (i64)%s, l %% WIDTH + %d)", piece,
                       id, (int)s.rows, pitch.chars, (int)(s.columns + past_aligned));
    emit_substitute(e, id_of(k, v), element.chars, true);
  }
}

void share_stencil_loads(gpu_emitter *g, int width, text *out) {
  emitter *e = &g->core;
  int row_axis = e->source.schedule->cross_axis;
  const kernel *k = e->source.kernel;
  const space *outputs = &e->source.schedule->outputs;
  space along = {1, {space_inner(outputs)}};
  value_set shared = {0};
  FOR_VALUES (v, k) {
    if (set_has(&shared, id_of(k, v)) || !is_plain_load(k, v, row_axis, along.axes[0]) ||
        !has_other_rows(k, v, row_axis))
      continue;
    text_printf(out, "const %s *around%d;\n", stored_type(v->dtype), id_of(k, v));
    share_around(e, v, row_axis, &along, width, &shared);
  }
  if (set_is_empty(&shared))
    return;
  use_runs(g, "1", &along, 1, false);
  emit_coordinates(e, outputs, "runs[0].at[0][$0]", false);
  emit_pass(e, out);
}
