/* What the emitter needs to know of the CPU's lanes: which ops take whole arrays of them, and how
 * much code a value makes. */
#include <string.h>

#include "core/integers.h"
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

/* The one axis along which the lanes of a load count up; or NO_LOOP_AXIS. */
static int lane_axis_of(const emitter *e, const value *load) {
  axis_set varying = e->lanes.varying & load->axes;
  if (load->kind != VALUE_LOAD || e->values[id_of(e->source.kernel, load)].substitute ||
      load->operands[1] != NO_VALUE || __builtin_popcountll(varying) != 1)
    return NO_LOOP_AXIS;
  int axis = __builtin_ctzll(varying);
  return counts_lanes(e->lanes.coordinates[axis].chars) ? axis : NO_LOOP_AXIS;
}

static bool lies_in_order(const emitter *e, const value *load) {
  int axis = lane_axis_of(e, load);
  return axis != NO_LOOP_AXIS &&
         index_is_affine(e->source.kernel, load->operands[0], axis_bit(axis)) &&
         index_scale(e->source.kernel, load->operands[0], axis) == 1;
}

static const value *wrap_of(const emitter *e, const value *load) {
  int axis = lane_axis_of(e, load);
  return axis == NO_LOOP_AXIS ? NULL : find_wrap(e->source.kernel, load, axis);
}

/* Math functions pad their operands, and so need copies. */
static bool reads_in_place(const emitter *e, const value *call, const value *operand) {
  return call->kind == VALUE_OP && !op_is(call->op, call->dtype, MATH) && lies_in_order(e, operand);
}

/* Whether both are casts of loads alike, and then how many elements `other` lies after `cast`. */
static bool are_taps(const kernel *k, const value *cast, const value *other, int64_t *distance) {
  if (other->kind != VALUE_OP || other->op != OP_cast || other->dtype != cast->dtype)
    return false;
  const value *a = &k->values[cast->operands[0]], *b = &k->values[other->operands[0]];
  return b->kind == VALUE_LOAD && b->array == a->array && b->dtype == a->dtype &&
         index_distance(k, a->operands[0], b->operands[0], distance);
}

/* Whether it widens a load that is one of at least four in a row, as in a filter. */
static bool widens_a_run(const kernel *k, const value *cast) {
  enum { RUN = 4 };
  int64_t distance, count = 0;
  FOR_VALUES (v, k)
    count += are_taps(k, cast, v, &distance) && abs64(distance) < RUN;
  return count >= RUN;
}

/* The arrays of a loop's kernel may be registers, which cannot overlap as these do. */
static bool is_widened_ahead(const emitter *e, const value *op) {
  const kernel *k = e->source.kernel;
  const value *load = &k->values[op->operands[0]];
  return op->op == OP_cast && dtype_bytes(load->dtype) < 4 && op->dtype == AFC_F32 &&
         e->source.schedule->kind != SCHEDULE_LOOP && lies_in_order(e, load) &&
         (load->dtype == AFC_F16 || widens_a_run(k, op));
}

/* A load is found in the cache again, and a branch in each lane would cost more than it saves. */
static form form_of(const emitter *e, const value *v) {
  if (v->kind == VALUE_LOAD)
    return wrap_of(e, v) ? FORM_ARRAY_LOAD : FORM_REPEATED;
  if (v->kind != VALUE_OP)
    return FORM_LOOP;
  return is_widened_ahead(e, v)              ? FORM_ARRAY_LOAD
         : takes_arrays(e->source.kernel, v) ? FORM_ARRAY_CALL
                                             : FORM_LOOP;
}

/* The cast among these whose load is `distance` elements after that of `cast`, or NULL. */
static const value *neighbour_of(const kernel *k, const value_set *casts, const value *cast,
                                 int64_t distance) {
  int64_t found;
  FOR_VALUES_IN (v, k, casts)
    if (are_taps(k, cast, v, &found) && found == distance)
      return v;
  return NULL;
}

/* Fills the cast's array, and `reach` lanes past its end. */
static void write_widening(emitter *e, const value *cast, int reach, text *out) {
  const kernel *k = e->source.kernel;
  const value *load = &k->values[cast->operands[0]];
  snippet array = source_binding(&e->source, load);
  if (load->dtype == AFC_F16) {
    text_printf(out, "    %s_lanes(v%d, %s + v%d, %s + %d);\n", op_function(&e->source, cast).chars,
                id_of(k, cast), array.chars, load->operands[0], e->lanes.count, reach);
    return;
  }
  snippet element[3] = {snippet_printf("%s(%s[v%d + l])", dtype_table[load->dtype].unpack,
                                       array.chars, load->operands[0])};
  text_printf(out, "    FOR_LANES(%s + %d) v%d[l] = ", e->lanes.count, reach, id_of(k, cast));
  write_expression(&e->source, cast, element, out);
  text_add(out, ";\n");
  emit_add_size(e, LOOP_SIZE, 0);
}

/* Widens loads. Those that follow one another share one array. */
static void write_widenings(emitter *e, const value_set *casts, text *out) {
  enum { MAX_REACH = 48 }; /* a slot has room for so many more lanes */
  const kernel *k = e->source.kernel;
  FOR_VALUES_IN (v, k, casts)
    emit_want_in_loop(e, k->values[v->operands[0]].operands[0]);
  emit_open_block(e, FIRST_LANE, out);
  FOR_VALUES_IN (start, k, casts) {
    const value *first = neighbour_of(k, casts, start, -1) ? NULL : start, *next;
    for (int reach = 0; first; first = next, reach = 0) {
      while ((next = neighbour_of(k, casts, first, reach + 1)) && reach < MAX_REACH)
        text_printf(out, "    v%d = v%d + %d;\n", id_of(k, next), id_of(k, first), ++reach);
      write_widening(e, first, reach, out);
    }
  }
  text_add(out, "  }\n");
}

/* Copies the lanes a run at a time, each up to the end of its row. */
static void write_wrapped_load(emitter *e, const value *load, text *out) {
  const value *wrap = wrap_of(e, load);
  const char *count = e->lanes.count;
  emit_want_in_loop(e, load->operands[0]);
  emit_open_loop(e, snippet_printf("for (index_t l = 0; l < %s;)", count).chars, out);
  text_printf(out, "    const index_t first = l, run = SMALLER(%s - l, %s.value - v%d);\n", count,
              source_divisor_of(&e->source, wrap).chars, id_of(e->source.kernel, wrap));
  text_printf(out, "    FOR_LANES(run) (v%d + first)[l] = %s((%s + v%d)[l]);\n    l += run;\n  }\n",
              id_of(e->source.kernel, load), dtype_table[load->dtype].unpack,
              source_binding(&e->source, load).chars, load->operands[0]);
}

static void write_array_loads(emitter *e, const value_set *loads, text *out) {
  value_set casts = {0};
  FOR_VALUES_IN (v, e->source.kernel, loads) {
    if (v->kind == VALUE_LOAD)
      write_wrapped_load(e, v, out);
    else
      set_add(&casts, id_of(e->source.kernel, v));
  }
  if (!set_is_empty(&casts))
    write_widenings(e, &casts, out);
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
