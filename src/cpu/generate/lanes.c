/* What the emitter needs to know of the CPU's lanes: which ops take whole arrays of them, and how
 * much code a value makes. */
#include <string.h>

#include "cpu/generate/skeleton.h"

/* Sizes of code. They follow GCC's times for chains of each op, and for random graphs. */
enum {
  LOOP_SIZE = 40,    /* of what sets up a vectorized loop, and ends it */
  ROUNDING_SIZE = 8, /* to or from a half */
};

static bool converts_f16(const kernel *k, const value *op) {
  bool computes = op->op == OP_add || op->op == OP_subtract || op->op == OP_multiply;
  return (op->op == OP_cast || computes) &&
         (op->dtype == AFC_F16 || k->values[op->operands[0]].dtype == AFC_F16);
}

static bool takes_arrays(const kernel *k, const value *op) {
  bool divides_widely =
      (op->op == OP_floor_divide || op->op == OP_remainder) && dtype_bytes(op->dtype) == 8;
  return divides_widely || (op->op == OP_fmod && is_float(op->dtype)) ||
         op_is(op->op, op->dtype, MATH) || converts_f16(k, op);
}

/* Whether the coordinate is a plain sum with the lane's number in it, as "at[1] + l - start" is. */
static bool counts_lanes(const char *coordinate) {
  snippet sum = snippet_printf("+ %s +", coordinate);
  return !strchr(coordinate, '(') && (strstr(sum.chars, "+ l +") || strstr(sum.chars, "+ l -"));
}

static bool lies_in_order(const emitter *e, const value *load) {
  const kernel *k = e->source.kernel;
  axis_set varying = e->lanes.varying & load->axes;
  if (load->kind != VALUE_LOAD || e->values[id_of(k, load)].substitute ||
      load->operands[1] != NO_VALUE || __builtin_popcountll(varying) != 1)
    return false;
  int axis = __builtin_ctzll(varying);
  return index_is_affine(k, load->operands[0], varying) &&
         index_scale(k, load->operands[0], axis) == 1 &&
         counts_lanes(e->lanes.coordinates[axis].chars);
}

/* Math functions pad their operands, and so need copies. */
static bool reads_in_place(const emitter *e, const value *call, const value *operand) {
  return call->kind == VALUE_OP && !op_is(call->op, call->dtype, MATH) && lies_in_order(e, operand);
}

/* A load is found in the cache again, and a branch in each lane would cost more than it saves. The
 * arrays of a loop's kernel may be registers, which cannot overlap as widened loads do. */
static form form_of(const emitter *e, const value *v) {
  const kernel *k = e->source.kernel;
  if (v->kind == VALUE_LOAD)
    return FORM_REPEATED;
  if (v->kind != VALUE_OP || !takes_arrays(k, v))
    return FORM_LOOP;
  bool widens_load = v->op == OP_cast && v->dtype == AFC_F32 &&
                     lies_in_order(e, &k->values[v->operands[0]]) &&
                     e->source.schedule->kind != SCHEDULE_LOOP;
  return widens_load ? FORM_ARRAY_LOAD : FORM_ARRAY_CALL;
}

/* The cast among these whose load is `distance` elements after that of `cast`, or NULL. */
static const value *neighbour_of(const kernel *k, const value_set *casts, const value *cast,
                                 int64_t distance) {
  const value *load = &k->values[cast->operands[0]];
  FOR_VALUES_IN (v, k, casts) {
    const value *other = &k->values[v->operands[0]];
    int64_t found;
    if (other->array == load->array &&
        index_distance(k, load->operands[0], other->operands[0], &found) && found == distance)
      return v;
  }
  return NULL;
}

/* Widens loads of f16. Those that follow one another, as in a stencil, share one array. */
static void write_array_loads(emitter *e, const value_set *casts, text *out) {
  enum { MAX_REACH = 48 }; /* a slot has room for so many more lanes */
  const kernel *k = e->source.kernel;
  FOR_VALUES_IN (v, k, casts)
    emit_want_in_loop(e, k->values[v->operands[0]].operands[0]);
  emit_open_block(e, FIRST_LANE, out);
  FOR_VALUES_IN (start, k, casts) {
    const value *first = neighbour_of(k, casts, start, -1) ? NULL : start;
    for (int reach; first; first = neighbour_of(k, casts, first, reach + 1)) {
      const value *next, *load = &k->values[first->operands[0]];
      for (reach = 0; reach < MAX_REACH && (next = neighbour_of(k, casts, first, reach + 1));
           reach++)
        text_printf(out, "    v%d = v%d + %d;\n", id_of(k, next), id_of(k, first), reach + 1);
      text_printf(out, "    %s_lanes(v%d, %s + v%d, %s + %d);\n",
                  op_function(&e->source, first).chars, id_of(k, first),
                  source_binding(&e->source, load).chars, load->operands[0], e->lanes.count, reach);
    }
  }
  text_add(out, "  }\n");
}

/* Lanes whose addresses are not evenly spaced move one by one, even in a vectorized loop. */
static int access_size(const kernel *k, const value *v) {
  enum { GATHER_SIZE = 5 };
  return (v->dtype == AFC_BF16 ? ROUNDING_SIZE : 0) +
         (index_is_affine(k, v->operands[0], v->axes) ? 1 : GATHER_SIZE);
}

static int op_size(const kernel *k, const value *v) {
  enum { CALL_SIZE = 12, WIDE_DIVISION_SIZE = 60, PHILOX_SIZE = 60 };
  if (converts_f16(k, v))
    return ROUNDING_SIZE / 2;
  if (takes_arrays(k, v)) /* a function of libmvec is only called */
    return is_integer(v->dtype) ? WIDE_DIVISION_SIZE : CALL_SIZE;
  if (v->op == OP_philox_high || v->op == OP_philox_low)
    return PHILOX_SIZE * (widest_element(k) < 8 ? 2 : 1); /* narrow lanes span more vectors */
  if (v->dtype == AFC_BF16 || v->op == OP_round_to_odd)
    return ROUNDING_SIZE;
  return op_is(v->op, k->values[v->operands[0]].dtype, PRELUDE) ? op_table[v->op].cost / 2 : 1;
}

static int value_size(const kernel *k, const value *v) {
  return v->kind == VALUE_OP                                       ? op_size(k, v)
         : v->kind == VALUE_MAP                                    ? v->code->size
         : v->kind == VALUE_REDUCE                                 ? reduction_size(v)
         : v->kind == VALUE_QUOTIENT || v->kind == VALUE_REMAINDER ? 4
         : is_access(v)                                            ? access_size(k, v)
                                                                   : v->kind != VALUE_AXIS;
}

/* A loop is compiled as vectors, as narrower ones, and as single lanes. */
static int loop_copies(const emitter *e, axis_set axes) { return e->lanes.varying & axes ? 5 : 1; }

const lane_methods cpu_lanes = {form_of,
                                .write_array_loads = write_array_loads,
                                .max_chain = MAX_CHAIN,
                                .value_size = value_size,
                                .loop_copies = loop_copies,
                                .loop_size = LOOP_SIZE,
                                .load_pairs = 120,
                                .reads_in_place = reads_in_place};
