#include "kernel/emit/stencils.h"

#include <inttypes.h>

#include "core/integers.h"

static const char *const axis_names[GRID_AXES] = {"PLANE", "ROW", "COLUMN"};

static void size_axes(sizes *s, const char *name, const int64_t *numbers) {
  if (s->fields)
    text_printf(s->fields, "  struct { WORD index_t at; } %s[%d];\n", name, GRID_AXES);
  for (int axis = 0; axis < GRID_AXES; axis++)
    sizes_index(s, NULL, numbers[axis]);
}

void size_stencil(sizes *s) {
  const stencil *grid = &s->schedule->stencil;
  const box *inside = &s->schedule->box;
  const space all = space_of(axis_bit(GRID_AXES) - 1);
  int64_t tiles[GRID_AXES], starts[GRID_AXES], ends[GRID_AXES];
  for (int axis = 0; axis < GRID_AXES; axis++) {
    int own = grid->axes[axis];
    tiles[axis] = ceil_div(grid->extents[axis], grid->sides[axis]);
    starts[axis] = own == NO_LOOP_AXIS ? 0 : inside->start[own];
    ends[axis] = own == NO_LOOP_AXIS ? 1 : starts[axis] + inside->length[own];
  }
  sizes_space(s, "grid", &all, grid->extents);
  s->blocks = sizes_space(s, "tiles", &all, tiles);
  size_axes(s, "side", grid->sides);
  size_axes(s, "start", starts);
  size_axes(s, "end", ends);
}

static snippet array_of(source *src, value_kind kind, const field *f) {
  value access = value_of_kind(kind, f->dtype, kind == VALUE_LOAD ? f->input : f->output);
  return access.array == NO_ARRAY ? snippet_printf("((%s *)0)", stored_type(f->dtype))
                                  : source_binding(src, &access);
}

void define_stencil(source *src) {
  const stencil *s = &src->schedule->stencil;
  source_constant(src, "DEPTH", s->depth);
  for (int axis = 0; axis < GRID_AXES; axis++) {
    source_constant(src, axis_names[axis], axis);
    source_constant(src, snippet_printf("%s_REACH", axis_names[axis]).chars, s->reach[axis]);
    source_constant(src, snippet_printf("%s_HALO", axis_names[axis]).chars, s->halo[axis]);
  }
  source_constant(src, "HAS_PLANES", s->axes[PLANE] != NO_LOOP_AXIS);
  source_describe(src, "%d steps a pass, on tiles of %" PRId64 " x %" PRId64 " x %" PRId64,
                  s->depth, s->sides[PLANE], s->sides[ROW], s->sides[COLUMN]);
  text_add(&src->constants, "#define FIELDS(X)");
  FOR_FIELDS (f, s) {
    snippet input = array_of(src, VALUE_LOAD, f), output = array_of(src, VALUE_STORE, f);
    text_printf(&src->constants, " X(%d, %s, %s, %s, %d, %d, %d, %d, %d, %d)", (int)(f - s->fields),
                stored_type(f->dtype), input.chars, output.chars, f->input != NO_ARRAY,
                f->output != NO_ARRAY, f->reach[ROW], f->reach[COLUMN], f->last_side_plane,
                f->has_corners);
  }
  text_add(&src->constants, "\n");
}

/* A compiler would load it again after each store. Both forms of the step use the one name. */
static void load_ahead(emitter *e, const value *load) {
  source *src = &e->source;
  int64_t at = src->kernel->values[load->operands[0]].offset;
  snippet name = snippet_printf("same%d_%" PRIx64, (int)load->array, (uint64_t)at);
  text *open = source_hole(src, "open");
  if (!strstr(text_string(open), snippet_printf("%s =", name.chars).chars))
    text_printf(open, "const %s %s = %s(%s[%" PRId64 "]);\n", value_type(load), name.chars,
                dtype_table[load->dtype].unpack, source_binding(src, load).chars, at);
  emit_substitute(e, id_of(src->kernel, load), name.chars, false);
}

static void emit_step(emitter *e, const char *hole) {
  const kernel *k = e->source.kernel;
  const stencil *s = &e->source.schedule->stencil;
  FOR_VALUES (v, k) {
    int number = field_number(s, v), at[GRID_AXES];
    if (v->kind == VALUE_STORE) {
      emit_statement(e, v->operands[1], NO_VALUE, "NEXT(%d) = %s($0);", number,
                     dtype_table[v->dtype].pack);
    } else if (number >= 0) {
      tap_offsets(s, k, v, at);
      snippet tap = snippet_printf("%s(TAP(%d, %d, %d, %d))", dtype_table[v->dtype].unpack, number,
                                   at[PLANE], at[ROW], at[COLUMN]);
      emit_substitute(e, id_of(k, v), tap.chars, true);
    } else if (v->kind == VALUE_LOAD && is_constant(&k->values[v->operands[0]])) {
      load_ahead(e, v);
    }
  }
  FOR_FIELDS (f, s)
    if (f->output == NO_ARRAY)
      emit_statement(e, NO_VALUE, NO_VALUE, "NEXT(%d) = TAP(%d, 0, 0, 0);", (int)(f - s->fields),
                     (int)(f - s->fields));
  emit_pass(e, source_hole(&e->source, hole));
}

void emit_stencil_steps(emitter *e, const char *const coordinates[GRID_AXES], unsigned varying,
                        int interior_copies) {
  const schedule *s = e->source.schedule;
  source_hole(&e->source, "open");
  source_hole(&e->source, "interior");
  for (int axis = 0; axis < GRID_AXES; axis++)
    emit_coordinate(e, s->stencil.axes[axis], coordinates[axis], varying >> axis & 1);
  emit_step(e, "step");
  if (!s->interior.value_count)
    return;
  emit_use_kernel(e, &s->interior);
  e->copies = interior_copies;
  for (int axis = 0; axis < GRID_AXES; axis++)
    emit_coordinate(e, s->stencil.axes[axis],
                    snippet_printf("%s - a.start[%d].at", coordinates[axis], axis).chars,
                    varying >> axis & 1);
  emit_step(e, "interior");
  e->copies = 1;
}
