/* Batches of small products, whose tiles lie in the first cache. */
#include "kernel/emit/batched.h"

#include "core/integers.h"
#include "cpu/generate/skeleton.h"

extern const char embedded_cpu_batched[];

enum { TILE_CODE_SIZE = 150 };

static cpu_tiling fit(const kernel *k, const schedule *s) {
  const batched *b = &s->batched;
  cpu_tiling chosen = {.block = 1};
  FOR_TILES (t, b) {
    chosen.block = max64(chosen.block, tile_points(k, t->axes));
    chosen.work += tile_points(k, t->axes) * tile_points(k, t->depth);
  }
  for (int i = 0; i < b->range_count; i++)
    chosen.block = max64(chosen.block, tile_points(k, b->ranges[i].axes));
  chosen.work /= extent_of(k, b->instance_axis);
  return chosen;
}

static void size(const cpu_tiling *tile, sizes *s) {
  (void)tile;
  size_batched(s);
}

static void write_pass(emitter *e, const tile_pass *pass, text *out) {
  snippet position = {"0"}, count = {""};
  for (int i = 0; i < pass->loop_count; i++) {
    const struct pass_loop *loop = &pass->loops[i];
    int extent = (int)loop->extent;
    snippet first = loop->instance_points
                        ? snippet_printf("repeated * %d", (int)loop->instance_points)
                        : (snippet){"0"};
    bool has_lanes = i == pass->loop_count - 1;
    snippet counter = has_lanes ? snippet_printf("%s + l", first.chars) : snippet_printf("c%d", i);
    if (has_lanes)
      count = snippet_printf("%d - %s", extent, first.chars);
    else
      text_printf(out, "ROLLED for (index_t c%d = %s; c%d < %d; c%d++)\n", i, first.chars, i,
                  extent, i);
    emit_coordinate(e, loop->axis, counter.chars, has_lanes);
    position = snippet_printf("(%s) * %d + %s", position.chars, extent, counter.chars);
  }
  e->lanes.count = count.chars;
  request_tile_pass(e, pass, "1", position.chars);
  emit_pass(e, out);
}

static int products_before(const batched *b, const tile *end) {
  int count = 0;
  for (const tile *t = b->tiles; t < end; t++)
    count += t->kind == TILE_PRODUCT;
  return count;
}

/* The right factor is one that varies along the columns, which are the result's innermost loop. */
static void write_product(emitter *e, const tile *t, text *out) {
  const kernel *k = e->source.kernel;
  const batched *b = &e->source.schedule->batched;
  tile_loops loops = product_loops(k, b, t, t->axes), depth = product_loops(k, b, t, t->depth);
  tile_loop columns = loops.count ? loops.at[--loops.count] : (tile_loop){1, {0}};
  int right = columns.strides[OF_RIGHT] ? OF_RIGHT : OF_LEFT, left = !right;
  tile_loop *place = &loops.at[loop_without(&loops, right, -1)], rows = *place;
  place->extent = 1;

  const char *type = element_type(t->dtype);
  text_printf(out, "{\n  const %s *left = tile%d, *right = tile%d;\n  %s *result = tile%d;\n", type,
              t->factors[left].tile, t->factors[right].tile, type, (int)(t - b->tiles));
  text_printf(out, "  enum { product = %d, is_fused = %d };\n", products_before(b, t), t->is_fused);
  text_printf(out, "  enum { items = %d, rows = %d, columns = %d, steps = %d };\n",
              (int)loops_points(&loops), (int)rows.extent, (int)columns.extent,
              (int)loops_points(&depth));
  text_printf(out,
              "  enum { left_row = %d, result_row = %d, left_varies = %d, right_varies = %d };\n",
              (int)rows.strides[left], (int)rows.strides[OF_RESULT], (int)columns.strides[left],
              (int)columns.strides[right]);
  text_printf(out, "  MULTIPLY(%s", type);
  const int operands[] = {left, right, OF_RESULT, left, right};
  for (int i = 0; i < COUNT_OF(operands); i++) {
    text_add(out, ", ");
    write_tile_offset(i <= OF_RESULT ? &loops : &depth, operands[i],
                      i <= OF_RESULT ? "item" : "step", out);
  }
  text_add(out, ")\n}\n");
}

/* The columns run along the result's memory, and the rows along the factor's. */
static void write_transposed(emitter *e, const tile *t, text *out) {
  const batched *b = &e->source.schedule->batched;
  tile_loops loops = product_loops(e->source.kernel, b, t, t->axes);
  tile_loop columns = loops.at[--loops.count], *rows = loops.at;
  while (rows->strides[OF_LEFT] != 1)
    rows++;
  text_printf(out, "TRANSPOSE(%s, %d, %d, %d, %d, %d, tile%d + ", element_type(t->dtype),
              (int)(loops_points(&loops) / rows->extent), (int)rows->extent, (int)columns.extent,
              (int)columns.strides[OF_LEFT], (int)rows->strides[OF_RESULT], t->factors[0].tile);
  rows->extent = 1;
  write_tile_offset(&loops, OF_LEFT, "item", out);
  text_printf(out, ", tile%d + ", (int)(t - b->tiles));
  write_tile_offset(&loops, OF_RESULT, "item", out);
  text_add(out, ")\n");
}

static void write_tile(emitter *e, const tile *t, text *out) {
  if (t->kind == TILE_SOLVED)
    write_solved(e, t, "0", 1, out);
  else
    (t->kind == TILE_PRODUCT ? write_product : write_transposed)(e, t, out);
  emit_add_size(e, TILE_CODE_SIZE, 0);
}

/* Defines ahead<n> for each array of which an item takes one piece: where the next item's starts.
 */
static void find_next_item(emitter *e, text *out) {
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  int64_t instances = extent_of(k, s->batched.instance_axis);
  uint64_t fetched = 0;
  source_constant(src, "PRODUCTS",
                  products_before(&s->batched, s->batched.tiles + s->batched.tile_count));
  text_add(&src->constants, "#define EACH_FETCHED(X)");
  FOR_VALUES (v, k) {
    if (!is_access(v) || fetched >> v->array & 1 || !index_is_affine(k, v->operands[0], v->axes))
      continue;
    int64_t step = index_scale(k, v->operands[0], s->inner_axis) * instances;
    if (step != kernel_points(k, k->values[v->operands[0]].axes & ~space_axes(&s->outputs)))
      continue;
    fetched |= (uint64_t)1 << v->array;
    int array = (int)v->array, bytes = (int)step * dtype_bytes(v->dtype);
    text_printf(&src->constants, " X(%d, %d)", array, bytes);
    text_printf(out, "const char *ahead%d;\n", array);
    emit_statement(e, v->operands[0], NO_VALUE, "ahead%d = (char *)((u64)(%s + $0) + %d);", array,
                   source_binding(src, v).chars, bytes);
  }
  text_add(&src->constants, "\n");
  for (int axis = 0; axis < k->axis_count; axis++)
    emit_coordinate(e, axis, "0", false);
  emit_coordinates(e, &s->outputs, "at[$0]", false);
  emit_first_lane(e, out);
}

static void fill(emitter *e, const cpu_tiling *tile) {
  use_blocks(e, tile);
  find_next_item(e, source_hole(&e->source, "body"));
  reserve_array(e, "char", "on_chip", e->source.schedule->batched.bytes);
  emit_batched(e, &(batched_methods){write_pass, write_tile, ""});
}

const cpu_skeleton cpu_batched = {embedded_cpu_batched, fit, size, fill};
