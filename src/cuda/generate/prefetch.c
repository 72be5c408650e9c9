/* Brings the input of later blocks into L2.
 *
 * A thread has no loads in flight while it computes or waits at a barrier, so a kernel that does
 * much of either leaves memory idle. Where the grid sweeps through an array in order, each block
 * asks for the share of one that will start soon. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"

enum { MAX_PREFETCHED = 8 };

/* The bytes that the load passes through, if it does so in the order of the loops with few gaps. In
 * a patch, other loads fill the gaps. */
static int64_t swept_bytes(const source *src, const value *load) {
  const kernel *k = src->kernel;
  const value *index = &k->values[load->operands[0]];
  if (load->operands[1] != NO_VALUE || !index_is_affine(k, load->operands[0], all_axes(k)))
    return 0;
  int64_t span = 1, accesses = 0;
  FOR_VALUES (v, k)
    accesses += v->kind == VALUE_LOAD && v->array == load->array;
  for (int axis = k->axis_count - 1; axis >= 0; axis--) {
    int64_t stride = index_scale(k, load->operands[0], axis);
    bool is_filled = src->schedule->kind == SCHEDULE_PATCHES && stride / span <= accesses;
    if (stride < span || (stride > span + span / 8 && !is_filled))
      return 0;
    span = stride * k->extents[axis];
  }
  int64_t reach = index->high - index->low + 1; /* more than the span if a gather moves it */
  return reach <= span ? reach * dtype_bytes(load->dtype) : 0;
}

void prefetch_inputs(source *src, bool is_wanted) {
  text *out = source_hole(src, "prefetch");
  const kernel *k = src->kernel;
  const value *chosen[MAX_PREFETCHED];
  int count = 0;
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD) {
    bool is_new = count < MAX_PREFETCHED;
    for (int i = 0; i < count; i++)
      is_new &= chosen[i]->array != v->array;
    if (is_wanted && is_new && swept_bytes(src, v))
      chosen[count++] = v;
  }
  if (!count || !has_fixed_extents(k) || src->schedule->is_region)
    return;

  int64_t blocks = src->sizes.blocks - src->sizes.boundary_blocks, block_bytes = 0;
  bool is_worthwhile = blocks > 2;
  bool has_tickets =
      src->schedule->kind == SCHEDULE_ROW_SCAN || src->schedule->kind == SCHEDULE_COMPACTION;
  text_printf(out, "if (u32 later = block_to_prefetch(%s, a.blocks, a.lead, %s)) {\n",
              has_tickets ? "tile" : "block", has_tickets ? "0" : "a.backwards");
  for (int i = 0; i < count; i++) {
    int id = id_of(k, chosen[i]);
    double share = (double)swept_bytes(src, chosen[i]) / (double)blocks;
    block_bytes += (int64_t)share;
    is_worthwhile &= share >= MIN_PREFETCH_BYTES;
    snippet array = source_binding(src, chosen[i]);
    snippet first = source_index(src, "first", id, k->values[chosen[i]->operands[0]].low);
    text_printf(out, "  prefetch_share(%s + %s, later, %s);\n", array.chars, first.chars,
                source_index(src, "share", id, (int64_t)(256 * share)).chars);
  }
  text_add(out, "}\n");
  sizes_index(&src->sizes, "blocks", blocks);
  sizes_index(&src->sizes, "lead", is_worthwhile ? PREFETCH_LEAD_BYTES / block_bytes : 0);
}

/* Memory is slow to give strips narrower than a line, so the groups of blocks that will share a
 * slab two lines wide fetch a later slab between them, a line a thread. */
void prefetch_columns(gpu_emitter *g, int teams) {
  enum { LINE_BYTES = 128, SLAB_LINES = 2 };
  emitter *e = &g->core;
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  int bytes = 0;
  FOR_VALUES (v, k) {
    if (!is_strided_load(k, v) || access_stride(k, v, s->inner_axis) != 1 ||
        teams * dtype_bytes(v->dtype) >= LINE_BYTES || (bytes && dtype_bytes(v->dtype) != bytes))
      continue;
    bytes = dtype_bytes(v->dtype);
    emit_statement(e, v->operands[0], NO_VALUE, "prefetch_line(%s + $0);",
                   source_binding(src, v).chars);
  }
  if (!bytes)
    return;
  int64_t slab_bytes = space_points(k, &s->reduced) * SLAB_LINES * LINE_BYTES;
  source_constant(src, "LINE_COLUMNS", LINE_BYTES / bytes);
  source_constant(src, "SLAB_LINES", SLAB_LINES);
  sizes_index(&src->sizes, "slab_lead", max64(SLAB_LEAD_BYTES / slab_bytes, 1));
  text *out = source_hole(src, "prefetch");
  text_add(out, "later_line later = find_later_line(a, group, part);\nif (later.is_due)\n");
  use_runs(g, "1", &s->reduced, 1, false);
  emit_coordinates(e, &s->outputs, "later.column.at[0][$0]", false);
  emit_coordinates(e, &s->reduced, "later.row", false);
  emit_pass(e, out);
}
