#include "kernel/emit/batched.h"

#include <string.h>

#include "core/integers.h"

extern const char embedded_kernel_small_matrices[], embedded_kernel_zero_determinant[];

void size_batched(sizes *s) {
  int inner = s->schedule->inner_axis, instance = s->schedule->batched.instance_axis;
  int64_t extents[MAX_AXES];
  memcpy(extents, s->extents, sizeof extents);
  extents[inner] = ceil_div(extents[inner], instance == NO_LOOP_AXIS ? 1 : extents[instance]);
  s->blocks = sizes_space(s, "outputs", &s->schedule->outputs, extents);
  sizes_index(s, "batch", s->extents[inner]);
}

void write_tile_offset(const tile_loops *loops, int operand, const char *counter, text *out) {
  int64_t inside = 1;
  text_add(out, "0");
  for (int i = loops->count - 1; i >= 0; inside *= loops->at[i--].extent)
    if (loops->at[i].strides[operand] && loops->at[i].extent > 1) {
      text_printf(out, " + %s / %d", counter, (int)inside);
      if (inside * loops->at[i].extent < loops_points(loops))
        text_printf(out, " %% %d", (int)loops->at[i].extent);
      text_printf(out, " * %d", (int)loops->at[i].strides[operand]);
    }
}

/* Of the one function in a piece of device code. */
static const char *body_of(const char *code) { return strstr(code, ") {\n") + strlen(") "); }

static void define_routines(source *src, small_routine routine) {
  text lines = {0};
  const char *code = embedded_kernel_small_matrices;
  text_append(&lines, code, (size_t)(strstr(code, "void small_routine") - code));
#define SMALL_NAME(name) #name ", "
  text_add(&lines, "enum { " SMALL_ROUTINES(SMALL_NAME) "};");
  source_define(src, text_string(&lines));
  src->definitions.failed |= lines.failed;
  text_free(&lines);
  if (routine != SMALL_IS_SINGULAR)
    return;
  text_printf(&lines, "enum { most_elements = %d };\n", MAX_SMALL_ORDER * MAX_SMALL_ORDER);
  text_printf(&lines,
              "OUT_OF_LINE int has_zero_determinant(const f64 *numbers, int side, int parts) %s",
              body_of(embedded_kernel_zero_determinant));
  source_define(src, text_string(&lines));
  src->definitions.failed |= lines.failed;
  text_free(&lines);
}

/* With fewer matrices than threads, several threads factorize each, and share its right sides. */
void write_solved(emitter *e, const tile *t, const char *thread, int threads, text *out) {
  const kernel *k = e->source.kernel;
  const batched *b = &e->source.schedule->batched;
  small_routine routine = t->routine->routine;
  tile_loop rows = product_loop(k, b, t, t->depth.at[0]),
            inner = product_loop(k, b, t, t->depth.at[1]);
  tile_axes others = {0};
  for (int i = 0; i < t->axes.rank; i++)
    if (t->axes.at[i] != t->depth.at[0])
      others.at[others.rank++] = t->axes.at[i];
  tile_loops loops = product_loops(k, b, t, others);
  tile_loop *place = &loops.at[loop_without(&loops, OF_LEFT, -1)], sides = *place;
  place->extent = 1;
  int matrices = (int)loops_points(&loops), order = (int)rows.extent;
  int sharers = routine == SMALL_CHOLESKY
                    ? 1
                    : (int)clamp64(threads / matrices, 1, ceil_div(sides.extent, order));

  define_routines(&e->source, routine);
  text_printf(out, "ROLLED for (u32 job = %s; job < %d; job += %d) {\n", thread, matrices * sharers,
              threads);
  text_printf(out, "  typedef %s T;\n  const u32 first = job / %d, item = job %% %d;\n",
              element_type(t->routine->work), matrices, matrices);
  text_printf(out,
              "  enum { routine = %d, order = %d, has_sides = %d, sides = %d, side_step = %d };\n",
              routine, order, t->factors[OF_RIGHT].axes.rank > 0, (int)sides.extent, sharers);
  const struct {
    char name;
    int tile;
    int64_t row, column;
  } operands[] = {
      {'a', t->factors[OF_LEFT].tile, rows.strides[OF_LEFT], inner.strides[OF_LEFT]},
      {'b', t->factors[OF_RIGHT].tile, inner.strides[OF_RIGHT], sides.strides[OF_RIGHT]},
      {'x', (int)(t - b->tiles), rows.strides[OF_RESULT], sides.strides[OF_RESULT]}};
  for (int i = OF_LEFT; i <= OF_RESULT; i++) {
    char name = operands[i].name;
    text_printf(out, "  enum { %c_row = %d, %c_column = %d };\n  %s *const %c = tile%d + ", name,
                (int)operands[i].row, name, (int)operands[i].column,
                element_type(b->tiles[operands[i].tile].dtype), name, operands[i].tile);
    write_tile_offset(&loops, i, "item", out);
    text_add(out, ";\n");
  }
  text_printf(out, "#undef IS_SINGULAR\n#define IS_SINGULAR(numbers, side) %s\n",
              routine == SMALL_IS_SINGULAR ? "has_zero_determinant(numbers, side, 1)" : "0");
  text_printf(out, "%s}\n", body_of(embedded_kernel_small_matrices));
  emit_add_size(e, 2L * order * order * order, 0);
}

void request_tile_pass(emitter *e, const tile_pass *pass, const char *condition,
                       const char *position) {
  const batched *b = &e->source.schedule->batched;
  for (int i = 0; i < b->tile_count; i++)
    if (pass->tiles >> i & 1)
      emit_statement(e, b->tiles[i].value, NO_VALUE, "if (%s) TILE%d(%s) = $0;", condition, i,
                     position);
  emit_stores(e, pass->stores);
}

static void write_pass(emitter *e, const batched_methods *methods, tile_axes axes, tile_pass *pass,
                       text *out) {
  const kernel *k = e->source.kernel;
  pass->needed = with_inputs(k, pass->needed);
  pass->points = tile_points(k, axes);
  for (int i = 0; i < axes.rank; i++) {
    int axis = axes.at[i];
    if (i == 0 || !step_as_one(k, &pass->needed, axes.at[i - 1], axis))
      pass->loops[pass->loop_count++].extent = 1;
    struct pass_loop *loop = &pass->loops[pass->loop_count - 1];
    bool has_instances = axis == e->source.schedule->batched.instance_axis && !pass->tiles;
    *loop = (struct pass_loop){axis, loop->extent * k->extents[axis],
                               has_instances ? 1 : loop->instance_points * k->extents[axis]};
    emit_coordinate(e, axis, "0", false);
  }
  if (!pass->loop_count)
    pass->loops[pass->loop_count++] = (struct pass_loop){NO_LOOP_AXIS, 1, 0};
  methods->write_pass(e, pass, out);
}

/* Tiles of one shape share a pass. */
static void write_phase(emitter *e, const batched_methods *methods, int phase, text *out) {
  const kernel *k = e->source.kernel;
  const batched *b = &e->source.schedule->batched;
  uint32_t done = 0;
  FOR_TILES (t, b) {
    if (t->phase != phase || t->kind != TILE_COMPUTED || done >> (t - b->tiles) & 1)
      continue;
    tile_pass pass = {0};
    FOR_TILES (like, b)
      if (like->phase == phase && like->kind == TILE_COMPUTED &&
          tile_axes_equal(like->axes, t->axes)) {
        pass.tiles |= 1U << (like - b->tiles);
        set_add(&pass.needed, like->value);
      }
    done |= pass.tiles;
    write_pass(e, methods, t->axes, &pass, out);
  }
  FOR_TILES (t, b)
    if (t->phase == phase && t->kind != TILE_COMPUTED)
      methods->write_tile(e, t, out);
  for (const store_range *r = b->ranges; r < b->ranges + b->range_count; r++) {
    tile_pass pass = {0};
    for (int id = r->first; id < r->end; id++)
      if (k->values[id].kind == VALUE_STORE)
        set_add(&pass.stores, id);
    pass.needed = pass.stores;
    if (r->phase == phase)
      write_pass(e, methods, r->axes, &pass, out);
  }
}

void emit_batched(emitter *e, const batched_methods *methods) {
  source *src = &e->source;
  const kernel *k = src->kernel;
  const batched *b = &src->schedule->batched;
  text *out = source_hole(src, "body");
  int products = 0, instances = (int)extent_of(k, b->instance_axis);
  source_constant(src, "INSTANCES", instances);
  for (int i = 0; i < b->tile_count; i++) {
    const tile *t = &b->tiles[i];
    const char *type = element_type(t->dtype);
    text_printf(out, "%s *const tile%d = (%s *)(on_chip + %d);\n", type, i, type, t->offset);
    text_printf(out, "#define TILE%d(at) tile%d[(at)", i, i);
    if (t->padding)
      text_printf(out, " + (u32)(at) / %d * %d", t->row, t->padding);
    text_add(out, "]\n");
    products += t->kind == TILE_PRODUCT || t->kind == TILE_SOLVED;
  }
  emit_coordinates(e, &src->schedule->outputs, "at[$0]", false);
  for (int phase = 0; phase < b->phases; phase++) {
    text_add(out, phase ? methods->barrier : "");
    write_phase(e, methods, phase, out);
  }
  source_describe(src, "%d product%s, %d of the batch at a time in %d bytes", products,
                  products == 1 ? "" : "s", instances, b->bytes);
}
