#include "kernel/batched.h"

#include <string.h>

#include "core/integers.h"

enum { TILE_ALIGNMENT = 64 };

bool tile_axes_equal(tile_axes a, tile_axes b) {
  return a.rank == b.rank && memcmp(a.at, b.at, a.rank) == 0;
}

int64_t tile_points(const kernel *k, tile_axes axes) {
  axis_set all = 0;
  for (int i = 0; i < axes.rank; i++)
    all |= axis_bit(axes.at[i]);
  return kernel_points(k, all);
}

/* A CPU holds a half as an f32. */
static int tile_end(const kernel *k, const tile *t) {
  int64_t elements = tile_points(k, t->axes) / t->row * (t->row + t->padding);
  return t->offset + (int)round_up(elements * max64(dtype_bytes(t->dtype), 4), TILE_ALIGNMENT);
}

void lay_out_tiles(const kernel *k, bool pads, batched *b) {
  b->bytes = 0;
  for (tile *t = b->tiles; t < b->tiles + b->tile_count; t++) {
    t->row = 1;
    for (int i = t->axes.rank - 1; i > 0 && t->axes.at[i] != b->instance_axis; i--)
      t->row *= t->row == 1 || t->is_read_by_instance ? (int)k->extents[t->axes.at[i]] : 1;
    int run = t->is_read_by_instance ? 1 : MAX_ALIGNMENT / dtype_bytes(t->dtype);
    t->padding = pads && t->row % (2 * run) == 0 ? run : 0;
    t->offset = 0;
    for (const tile *other = b->tiles; other < t;) {
      bool collides = other->phase <= t->last_phase && t->phase <= other->last_phase &&
                      other->offset < tile_end(k, t) && t->offset < tile_end(k, other);
      t->offset = collides ? tile_end(k, other) : t->offset;
      other = collides ? b->tiles : other + 1;
    }
    b->bytes = (int)max64(b->bytes, tile_end(k, t));
  }
}

bool step_as_one(const kernel *k, const value_set *among, int outer, int inner) {
  FOR_VALUES_IN (v, k, among)
    for (int i = 0; i < COUNT_OF(v->operands) && v->operands[i] != NO_VALUE; i++) {
      int64_t across;
      if (is_index(&k->values[v->operands[i]]) &&
          (__builtin_mul_overflow(index_scale(k, v->operands[i], inner), k->extents[inner],
                                  &across) ||
           across != index_scale(k, v->operands[i], outer)))
        return false;
    }
  return is_fixed_axis(k, inner);
}

static int64_t view_stride(const kernel *k, const tile *t, tile_axes axes, int axis) {
  int64_t stride = 1;
  for (int i = axes.rank - 1; i >= 0; i--) {
    if (axes.at[i] == axis)
      return stride + stride / t->row * t->padding;
    stride *= k->extents[axes.at[i]];
  }
  return 0;
}

tile_loop product_loop(const kernel *k, const batched *b, const tile *product, int axis) {
  tile_loop loop = {k->extents[axis], {[OF_RESULT] = view_stride(k, product, product->axes, axis)}};
  for (int side = OF_LEFT; side <= OF_RIGHT; side++)
    loop.strides[side] =
        view_stride(k, &b->tiles[product->factors[side].tile], product->factors[side].axes, axis);
  return loop;
}

tile_loops product_loops(const kernel *k, const batched *b, const tile *product, tile_axes axes) {
  tile_loops loops = {0};
  for (int i = 0; i < axes.rank; i++) {
    tile_loop own = product_loop(k, b, product, axes.at[i]);
    bool merges = loops.count > 0;
    for (int which = OF_LEFT; which <= OF_RESULT && merges; which++)
      merges = loops.at[loops.count - 1].strides[which] == own.strides[which] * own.extent;
    own.extent *= merges ? loops.at[--loops.count].extent : 1;
    loops.at[loops.count++] = own;
  }
  return loops;
}

int64_t loops_points(const tile_loops *loops) {
  int64_t points = 1;
  for (int i = 0; i < loops->count; i++)
    points *= loops->at[i].extent;
  return points;
}

int loop_without(tile_loops *loops, int factor, int taken) {
  int best = loops->count;
  loops->at[best] = (tile_loop){1, {0}};
  for (int i = 0; i < loops->count; i++)
    if (i != taken && !loops->at[i].strides[factor] && loops->at[i].extent > loops->at[best].extent)
      best = i;
  loops->count += best == loops->count;
  return best;
}
