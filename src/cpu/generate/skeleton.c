#include "cpu/generate/skeleton.h"

#include "core/integers.h"

enum { WIDEST_VECTOR = 64 /* lanes */, MIN_WHOLE_POINTS = 1 << 20 };

int64_t slot_bytes(const cpu_tiling *tile) {
  return round_up(8 * tile->block, LINE_BYTES) + 3 * (int64_t)LINE_BYTES;
}

void use_blocks(emitter *e, const cpu_tiling *tile) {
  source_constant(&e->source, "BLOCK", tile->block);
  source_constant(&e->source, "SLOT_BYTES", slot_bytes(tile));
  e->lanes.count = "count";
}

/* Small arrays come in many lengths, and compile less in all if those share one kernel. */
void use_whole_vectors(emitter *e) {
  const kernel *k = e->source.kernel;
  const schedule *s = e->source.schedule;
  bool is_whole = s->inner_axis != NO_LOOP_AXIS && has_fixed_extents(k) && !s->is_region &&
                  !s->interior.value_count && k->extents[s->inner_axis] % WIDEST_VECTOR == 0 &&
                  kernel_points(k, all_axes(k)) >= MIN_WHOLE_POINTS;
  source_constant(&e->source, "LANE_UNIT", is_whole ? WIDEST_VECTOR : 1);
  e->lanes.count = "WHOLE(count)";
}

void reserve_array(emitter *e, const char *type, const char *name, int64_t bytes) {
  text_printf(source_hole(&e->source, "open"), "LANE_ARRAY(%s, %s, 0, %d);\n", type, name,
              e->first_array);
  e->first_array += (int)ceil_div(bytes, slot_bytes(tiling_of(e->source.schedule)));
}

void reserve_tiles(emitter *e, int elements) {
  FOR_VALUES_IN (v, e->source.kernel, &e->source.schedule->staged) {
    int64_t bytes = v->dtype == AFC_BF16 ? 4 : dtype_bytes(v->dtype);
    reserve_array(e, value_type(v), snippet_printf("tile%d", id_of(e->source.kernel, v)).chars,
                  elements * bytes);
  }
}

void reserve_states(emitter *e, int64_t count, summation how) {
  const kernel *k = e->source.kernel;
  state_sizes states = measure_states(k, e->source.schedule, how);
  define_states(&e->source, how);
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE) {
    snippet type = snippet_printf("r%d_state", id_of(k, v));
    reserve_array(e, type.chars, snippet_printf("r%d", id_of(k, v)).chars,
                  count * states.widest_bytes);
    reserve_array(e, type.chars, snippet_printf("r%d_totals", id_of(k, v)).chars,
                  states.carries ? count * states.widest_bytes : 0);
  }
}

void put_in_tiles(emitter *e, const value_set *values, const char *place) {
  FOR_VALUES_IN (v, e->source.kernel, values) {
    int id = id_of(e->source.kernel, v);
    emit_statement(e, id, NO_VALUE, "tile%d[%s] = $0;", id, place);
  }
}

int64_t size_blocks(sizes *s, const char *name, const space *axes, int64_t block) {
  int64_t extents[MAX_AXES];
  memcpy(extents, s->extents, sizeof extents);
  if (s->schedule->inner_axis != NO_LOOP_AXIS)
    extents[s->schedule->inner_axis] = ceil_div(extents[s->schedule->inner_axis], block);
  return sizes_space(s, name, axes, extents);
}

void use_block_coordinates(emitter *e, const space *axes, const char *coordinates) {
  int inner = e->source.schedule->inner_axis;
  emit_coordinates(e, axes, snippet_printf("%s[$0]", coordinates).chars, false);
  if (inner != NO_LOOP_AXIS && space_axes(axes) & axis_bit(inner))
    emit_coordinate(
        e, inner, snippet_printf("%s[%d] + l", coordinates, space_place(axes, inner)).chars, true);
}
