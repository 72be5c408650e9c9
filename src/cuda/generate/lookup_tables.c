/* Copies the small arrays that a kernel gathers from into shared memory, at the start of each
 * block. A warp's 32 places then cost a few cycles for their banks, where L1 takes one for each
 * line. */
#include <inttypes.h>

#include "core/integers.h"
#include "cuda/generate/skeleton.h"

/* Chosen on an H200. */
enum {
  MIN_POINTS = 1 << 18,
  MAX_BYTES = 24 << 10, /* of all of them */
  MIN_READS = 1,        /* of each element, by a block */
  CLASS_ELEMENTS = 1024,
};

/* Whether the lanes load from places that data decides. */
static bool is_lookup(const kernel *k, const schedule *s, const value *load) {
  const value *index = &k->values[load->operands[0]];
  bool is_gathered = index->kind == VALUE_GATHERED && index->axes & axis_bit(s->inner_axis);
  for (int i = 0; index->kind == VALUE_SUM && i < index->addend_count; i++) {
    const value *atom = &k->values[k->addends[index->first_addend + i].atom];
    is_gathered |= atom->kind == VALUE_GATHERED && atom->axes & axis_bit(s->inner_axis);
  }
  return is_gathered && index->low >= 0;
}

bool has_lookup_tables(const kernel *k, const schedule *s) {
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD)
    if (is_lookup(k, s, v) && k->values[v->operands[0]].high < MAX_BYTES / dtype_bytes(v->dtype))
      return true;
  return false;
}

/* The elements to copy, if this is the first load of an array that is only looked up, and often
 * enough; or else 0. */
static int64_t table_length(const source *src, const value *first) {
  const kernel *k = src->kernel;
  int64_t length = 0, loads = 0;
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD) {
    if (v->array != first->array)
      continue;
    if (v < first || !is_lookup(k, src->schedule, v))
      return 0;
    length = max64(length, k->values[v->operands[0]].high + 1);
    loads++;
  }
  int64_t points = kernel_points(k, first->axes) / (src->sizes.blocks - src->sizes.boundary_blocks);
  const kernel_array *array = &k->arrays[first->array];
  bool is_inside =
      array->offset >= 0 && length <= (array->readable - array->offset) / dtype_bytes(first->dtype);
  return is_inside && length * MIN_READS <= points * loads ? length : 0;
}

static bool may_stage(const source *src) {
  const schedule *s = src->schedule;
  bool is_plain = s->kind == SCHEDULE_ELEMENTWISE || s->kind == SCHEDULE_PATCHES ||
                  s->kind == SCHEDULE_ROWS || s->kind == SCHEDULE_COLUMNS;
  return is_plain && !s->is_region &&
         kernel_points(src->kernel, all_axes(src->kernel)) >= MIN_POINTS &&
         tiling_of(s)->shared_bytes + tiling_of(s)->dynamic_bytes <= MAX_SHARED_BYTES / 4;
}

void stage_lookup_tables(source *src) {
  const kernel *k = src->kernel;
  int64_t bytes = 0, longest = 0;
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD) {
    int64_t length = may_stage(src) ? table_length(src, v) : 0;
    int64_t room = min64(ceil_power_of_two(length), round_up(length, CLASS_ELEMENTS));
    if (!length || room > (MAX_BYTES - bytes) / dtype_bytes(v->dtype))
      continue;
    snippet array = source_binding(src, v);
    snippet last = source_index(src, "last_entry", id_of(k, v), length - 1);
    text_printf(source_hole(src, "copies"),
                "copy_table<%" PRId64 ">(tables + %" PRId64 ", %s, %s);\n", room, bytes,
                array.chars, last.chars);
    text_printf(source_hole(src, "tables"), "%s = (const %s *)(tables + %" PRId64 ");\n",
                array.chars, stored_type(v->dtype), bytes);
    bytes += round_up(room * dtype_bytes(v->dtype), VECTOR_BYTES);
    longest = max64(longest, room);
  }
  if (bytes) {
    source_constant(src, "LOOKUP_BYTES", bytes);
    source_constant(src, "LONGEST_LOOKUP", longest);
  }
}
