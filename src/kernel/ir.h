/* The kernel IR: what one kernel computes at one point of its loops.
 *
 * A kernel is a list of values, each defined from earlier ones. Equal values are one value, which
 * is all that common-subexpression elimination takes. The IR holds real sizes, so that the
 * simplifier can use them; the emitter turns them into arguments. */
#ifndef AFC_KERNEL_IR_H
#define AFC_KERNEL_IR_H

#include "core/ops.h"

enum {
  MAX_AXES = 40,
  MAX_VALUES = 4096,
  MAX_ADDENDS = 4 * MAX_VALUES,
  NO_VALUE = -1,
  ZERO_INDEX = 0, /* the first value of every kernel */
};

typedef uint64_t axis_set;
static inline axis_set axis_bit(int axis) { return (axis_set)1 << axis; }

typedef enum value_kind {
  /* Indices. */
  VALUE_AXIS,      /* the loop counter of axis `constant` */
  VALUE_SUM,       /* `constant` plus its addends */
  VALUE_QUOTIENT,  /* of a non-negative operand and `constant` */
  VALUE_REMAINDER, /* likewise */
  VALUE_CLAMP,     /* the operand, kept within [0, constant] */
  VALUE_ABS,
  VALUE_NONZERO,  /* 1 or 0 */
  VALUE_GATHERED, /* an element known to lie within [0, constant] */
  /* Elements. `constant` names the array or the literal, as the caller numbers them. */
  VALUE_POSITION, /* an index, as an element */
  VALUE_NUMBER,   /* the small integer `constant` */
  VALUE_LITERAL,
  VALUE_LOAD,   /* at operand 0; it is needed only where operand 1, if any, is 0 */
  VALUE_OP,     /* `constant` is 1 if the result need only be as precise as a half */
  VALUE_REDUCE, /* operand 0 over the reduced axes; operand 1 is the position that a search gives */
  VALUE_STORE,  /* operand 1 at operand 0 */
} value_kind;

typedef struct addend {
  int64_t scale;
  int atom; /* any index but a sum */
} addend;

typedef struct value {
  uint8_t kind, op, dtype;
  uint8_t alignment; /* of the first byte of a loaded or stored array, up to 16 */
  int operands[3];
  int64_t constant;
  int first_addend, addend_count;
  /* The rest follows from the above. */
  axis_set axes;     /* along which it varies */
  int64_t low, high; /* bounds on an index; for a load, the offsets that its array spans */
} value;

typedef struct kernel {
  int axis_count;
  int64_t extents[MAX_AXES];
  axis_set reduced;
  bool overflowed; /* it grew past a limit, and its values mean nothing */
  int value_count, addend_count;
  uint16_t lookup[2 * MAX_VALUES];
  value values[MAX_VALUES];
  addend addends[MAX_ADDENDS];
} kernel;

static inline axis_set all_axes(const kernel *k) { return axis_bit(k->axis_count) - 1; }

void kernel_reset(kernel *k);

/* A value of this kind with no operands. */
value value_of_kind(value_kind kind, afc_dtype dtype, int64_t constant);

/* Adds the value, unless the kernel has it. An index brings its own bounds. */
int kernel_add(kernel *k, value v, const addend *addends);

/* Drops the values and axes that no store needs. Nothing can be added afterwards. */
void kernel_prune(kernel *k);

static inline bool is_index(const value *v) { return v->kind <= VALUE_GATHERED; }
static inline bool is_access(const value *v) {
  return v->kind == VALUE_LOAD || v->kind == VALUE_STORE;
}

/* Operands and addends alike. */
int input_count(const value *v);
int input_at(const kernel *k, const value *v, int which);

#define FOR_INPUTS(input, k, v)                                                              \
  for (int which = 0, input; which < input_count(v) && ((input) = input_at(k, v, which), 1); \
       which++)

#define FOR_VALUES(v, k) \
  for (const value *v = (k)->values; (v) < (k)->values + (k)->value_count; (v)++)

static inline int id_of(const kernel *k, const value *v) { return (int)(v - k->values); }

/* A set of a kernel's values. */
typedef struct value_set {
  uint64_t words[MAX_VALUES / 64];
} value_set;

static inline bool set_has(const value_set *s, int id) {
  return s->words[id / 64] >> (id & 63) & 1;
}
static inline void set_add(value_set *s, int id) { s->words[id / 64] |= (uint64_t)1 << (id & 63); }

bool set_is_empty(const value_set *s);

#define FOR_VALUES_IN(v, k, set) \
  FOR_VALUES (v, k)              \
    if (set_has(set, id_of(k, v)))

/* Adds everything that the set's members are computed from. */
void set_add_inputs(const kernel *k, value_set *s);

/* The number of points in these axes. */
int64_t kernel_points(const kernel *k, axis_set axes);

/* The work at one point, in the op table's unit. */
int64_t kernel_cost(const kernel *k);

#endif
