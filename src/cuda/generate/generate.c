#include "cuda/generate/generate.h"

#include <inttypes.h>

#include "core/error.h"
#include "core/integers.h"

extern const char embedded_cuda_prelude[];

enum { MAX_UNROLLED_COST = 4096 };

int run_width(const emitter *e, int axis, const value_set *among) {
  const kernel *k = e->source.kernel;
  int widest = 0;
  FOR_VALUES (v, k) {
    if (is_access(v) && (!among || set_has(among, id_of(k, v))) && access_stride(k, v, axis) == 1)
      widest = (int)max64(widest, dtype_bytes(v->dtype));
  }
  if (e->source.schedule->options.scalar_access)
    return 1;
  return affordable_lanes(e, VECTOR_BYTES / (widest ? widest : 4));
}

int affordable_lanes(const emitter *e, int lanes) {
  int64_t cost = kernel_cost(e->source.kernel);
  while (lanes > 1 && lanes * cost > MAX_UNROLLED_COST)
    lanes /= 2;
  return lanes;
}

bool is_ragged(const emitter *e, const space *s, int width) {
  const kernel *k = e->source.kernel;
  /* A lone axis counts as ragged at any length, so that one kernel serves them all. */
  return width > 1 && (k->axis_count == 1 || extent_of(k, space_inner(s)) % width != 0);
}

void use_runs(emitter *e, const char *count, const space *s, int width, bool ragged) {
  e->lanes.count = count;
  e->lanes.width = width;
  e->lanes.run_space = ragged || s->rank == 0 ? *s : (space){1, {space_inner(s)}};
  e->lanes.filled = NULL;
}

void use_grid(emitter *e, int64_t blocks, int threads, int min_blocks) {
  program *p = e->source.program;
  p->grids[0] = (grid){.blocks = blocks, .threads = threads};
  p->launch_count = 1;
  source_constant(&e->source, "THREADS", threads);
  source_constant(&e->source, "MIN_BLOCKS", min_blocks);
  source_bound_argument(&e->source, "int", "backwards", BIND_BACKWARDS);
}

static bool comes_in_pairs(const value *v) {
  return is_half(v->dtype) && (v->op == OP_add || v->op == OP_subtract || v->op == OP_multiply);
}

static bool takes_lanes_exactly(const value *v) {
  return comes_in_pairs(v) || (v->dtype == AFC_F32 && (v->op == OP_divide || v->op == OP_sqrt));
}

/* Under 64-bit indices, a coordinate along one of several axes nearly always fits in 32 bits. */
static bool has_narrow_coordinates(const kernel *k, const schedule *s) {
  for (int axis = 0; axis < k->axis_count; axis++)
    if (k->extents[axis] > INT32_MAX)
      return false;
  return s->options.index_bits == 64 && k->axis_count > 1;
}

static skeleton fill(emitter *e, gpu_size size) {
  switch (e->source.schedule->kind) {
  case SCHEDULE_ELEMENTWISE: return generate_elementwise(e);
  case SCHEDULE_TRANSPOSED: return generate_transposed(e);
  case SCHEDULE_CONTRACTION: return generate_contraction(e, size.multiprocessors);
  case SCHEDULE_RESIDENT: return generate_resident(e, size.cluster_blocks);
  default: return generate_reduction(e, size.multiprocessors);
  }
}

afc_status cuda_generate(const kernel *k, const schedule *s, gpu_size size, program *p) {
  emitter *e = emit_begin(k, s, p, s->options.fast_math ? comes_in_pairs : takes_lanes_exactly);
  if (!e)
    return fail_out_of_memory();
  skeleton parts = fill(e, size);
  source_constant(&e->source, "NARROW_COORDINATES", has_narrow_coordinates(k, s));
  TRY(emit_finish(e, embedded_cuda_prelude, &parts));
  if (p->grids[0].blocks > INT32_MAX)
    return fail(AFC_ERROR_LIMIT, "%" PRId64 " blocks are more than CUDA launches at once",
                p->grids[0].blocks);
  return AFC_OK;
}
