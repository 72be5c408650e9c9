/* Packed weights that become halves, times rows of halves, on the tensor cores. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/axes.h"

extern const char embedded_cuda_half_tiles[];

enum {
  SIDE = 8,       /* the groups of a warp, each with some columns and one row */
  GROUP = 4,      /* its threads, and the terms that each gives to one instruction */
  MAX_TERMS = 64, /* of a sum at one point */
  MAX_SUMS = 16,
  MIN_BLOCKS = 3,
  WANTED_WARPS = 48, /* for each multiprocessor */
  BRIEF_STEPS = 64,  /* so few need no totals */
};

static int64_t count_tiles(const schedule *s, const int64_t *extents, int64_t *tiles) {
  int64_t count = 1;
  for (int axis = 0; axis < s->outputs.rank; axis++) {
    bool is_tiled = axis == s->inner_axis || axis == s->cross_axis;
    count *= tiles[axis] = ceil_div(extents[axis], is_tiled ? SIDE : 1);
  }
  return count;
}

/* The number of products in every sum, or 0 if they fill no whole tiles. */
static int count_terms(const kernel *k) {
  int terms[MAX_TERMS], count = 0, sums = count_of_kind(k, VALUE_REDUCE);
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE)
    count = list_partial_sums(k, v->operands[0], terms, MAX_TERMS);
  bool are_whole = count % GROUP == 0 && kernel_points(k, k->reduced) % GROUP == 0 && sums % 2 == 0;
  return are_whole && count <= MAX_TERMS && sums <= MAX_SUMS ? count : 0;
}

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  int64_t tiles[MAX_AXES], steps = kernel_points(k, k->reduced) / GROUP;
  int64_t wanted =
      ceil_div((int64_t)t->multiprocessors * WANTED_WARPS, count_tiles(s, k->extents, tiles));
  int64_t members =
      min64(ceil_power_of_two(min64(wanted, steps) + 1) / 2, BLOCK_THREADS / WARP_THREADS);
  return (gpu_tiling){count_terms(k) ? BLOCK_THREADS : INT32_MAX, MIN_BLOCKS,
                      .members = (int)members};
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  (void)t;
  const schedule *plan = s->schedule;
  int64_t tiles[MAX_AXES], count = count_tiles(plan, s->extents, tiles);
  sizes_space(s, "outputs", &plan->outputs, tiles);
  sizes_index(s, "tiles", count);
  sizes_index(s, "columns", s->extents[plan->inner_axis]);
  sizes_index(s, "rows", plan->cross_axis == NO_LOOP_AXIS ? 1 : s->extents[plan->cross_axis]);
  sizes_index(s, "depth", sizes_space(s, "reduced", &plan->reduced, s->extents));
  sizes_index(s, "member_bits", ceil_log2(tile->members));
  s->blocks = ceil_div(count * tile->members * WARP_THREADS, tile->threads);
}

/* The operand of a cast from this dtype, or NO_VALUE. */
static int cast_from(const kernel *k, int id, afc_dtype dtype) {
  const value *v = &k->values[id];
  bool is_cast =
      v->kind == VALUE_OP && v->op == OP_cast && k->values[v->operands[0]].dtype == dtype;
  return is_cast ? v->operands[0] : NO_VALUE;
}

/* Both factors are halves that were widened. The skeleton rounds weights two at a time, so it takes
 * one from before its rounding if it can. The second half of the sums has the rows of the first. */
static void request_factors(emitter *e, const value *product, int sum, int term, bool has_own_row) {
  const kernel *k = e->source.kernel;
  const schedule *s = e->source.schedule;
  int side = !(k->values[product->operands[0]].axes & axis_bit(s->inner_axis));
  int weight = product->operands[side], half = cast_from(k, weight, s->half);
  int unrounded = half == NO_VALUE ? NO_VALUE : cast_from(k, half, AFC_F32);
  emit_statement(e, unrounded == NO_VALUE ? weight : unrounded, NO_VALUE, "weights[%d][%d] = $0;",
                 sum, term);
  int row = product->operands[!side];
  half = cast_from(k, row, s->half);
  if (has_own_row)
    emit_statement(e, half == NO_VALUE ? row : half, NO_VALUE, "rows[%d][%d] = %s($0);", sum, term,
                   half == NO_VALUE ? "narrow_half" : "");
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  emitter *e = &g->core;
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  const char *half = element_type(s->half);
  int sums = count_of_kind(k, VALUE_REDUCE), sum = 0;
  source_constant(src, "SUMS", sums);
  source_constant(src, "TERMS", count_terms(k));
  source_constant(src, "RUNS", 1);
  source_constant(src, "HAS_ROWS", s->cross_axis != NO_LOOP_AXIS);
  source_constant(src, "CARRIES",
                  kernel_points(k, k->reduced) / GROUP / tile->members > BRIEF_STEPS);
  text_printf(
      &src->definitions,
      "#define HALF_NAME \"%s\"\n#define widen_half widen_%s\n#define narrow_half narrow_%s\n",
      half, half, half);
  source_describe(src, "teams of %d warps, %d x %d terms a thread", tile->members, sums,
                  count_terms(k));

  use_runs(g, "RUNS", &s->reduced, 1, false);
  g->alive = "true";
  emit_coordinates(e, &s->outputs, "out[$0]", false);
  emit_coordinate(e, s->inner_axis, "column", false);
  emit_coordinate(e, s->cross_axis, "row", false);
  emit_coordinates(e, &s->reduced, "in[$0]", true);
  load_packed(e, source_hole(src, "terms"));
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE) {
    int terms[MAX_TERMS], count = list_partial_sums(k, v->operands[0], terms, MAX_TERMS);
    for (int term = 0; term < count; term++)
      request_factors(e, &k->values[terms[term]], sum, term, sum < sums / 2);
    emit_add_size(e, count, 0);
    sum++;
  }
  emit_pass(e, source_hole(src, "terms"));

  emit_use_kernel(e, k); /* the pieces are gone */
  sum = 0;
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE) {
    emit_substitute(e, id_of(k, v),
                    snippet_printf("side ? sums[%d][1] : sums[%d][0]", sum, sum).chars, false);
    sum++;
  }
  emit_store_pass(e, values_of_kind(k, VALUE_STORE), "finish");
}

const gpu_skeleton gpu_half_tiles = {"", embedded_cuda_half_tiles, fit, size, fill};
