/* Assembles a kernel's source text: its constants, its arguments, and a skeleton with holes. */
#ifndef AFC_KERNEL_EMIT_SOURCE_H
#define AFC_KERNEL_EMIT_SOURCE_H

#include "kernel/target.h"

/* A short piece of code. One that does not fit makes source_finish fail. */
typedef struct snippet {
  char chars[160];
} snippet;

snippet snippet_printf(const char *format, ...) __attribute__((format(printf, 1, 2)));

enum { MAX_HOLES = 8 };

typedef struct source_piece {
  const char *name;
  text code;
  bool is_placed;
} source_piece;

typedef struct source {
  const kernel *kernel; /* that is being written: the first, or one of the schedule's own */
  const kernel *first;
  const schedule *schedule;
  program *program;
  sizes sizes; /* at the kernel's largest extents */
  uint64_t words[MAX_ARGUMENTS];
  text constants, definitions, fields;
  VECTOR(const map_code *) maps;
  int hole_count;
  source_piece holes[MAX_HOLES];
  struct {
    const char *role;
    int id;
  } argument_keys[MAX_ARGUMENTS];
} source;

/* The C type of an element in a variable, and in memory. */
static inline const char *element_type(afc_dtype dtype) { return dtype_table[dtype].variable_type; }
static inline const char *stored_type(afc_dtype dtype) { return dtype_table[dtype].memory_type; }

/* `s` is zeroed. This declares the skeleton's own arguments, and the places of its axes. */
void source_begin(source *s, const target *t, const kernel *k, const schedule *plan, program *p);

/* A #define ahead of everything else. */
void source_constant(source *s, const char *name, int64_t constant);

/* The value of such code as "DEPTH * TILE / THREADS". A name that is no constant yet counts as 1.
 */
int64_t source_product(const source *s, const char *code);

/* For a list of names that a generator shares with its skeleton. The second needs a `src`. */
#define AS_ENUMERATOR(name) name,
#define AS_CONSTANT(name) source_constant(src, #name, name);

/* A line after the prelude, added once however often it is asked for. */
void source_define(source *s, const char *line);

/* Defines the function of a map, once, and gives its name. */
snippet source_map(source *s, const value *map);

/* What a kernel needs in order to be split: the constant SPLIT, and two arguments. */
void source_split_arguments(source *s);

/* The arguments `workspace`, a loop's `steps`, and `threads`, on which no result may depend. */
void source_workspace(source *s);
void source_steps(source *s);
void source_threads(source *s);

/* Arguments that values need. Each pair of a role and an id is added once; these give its code. */
snippet source_index(source *s, const char *role, int id, int64_t number);
snippet source_divisor_of(source *s, const value *division);
snippet source_binding(source *s, const value *parameter_literal_or_access);

/* The error word of a check, a comma, and the alarm. */
snippet source_error_word(source *s, const value *check);

/* Says how the schedule was fitted, for afc_explain and the log. */
void source_describe(source *s, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The code that replaces the line HOLE(name) of the skeleton. It is empty when first asked for. */
text *source_hole(source *s, const char *name);

/* A back end's code, in the order that it comes in. The last two have holes. */
typedef struct device_code {
  const char *prelude, *math, *helpers, *skeleton, *entry;
} device_code;

/* Names the program and writes its source. It frees the rest, whatever the result. */
afc_status source_finish(source *s, device_code code);

/* ---- Writing one value of the IR ---- */

const char *value_type(const value *v);

/* The right-hand side that defines a value. Addends are named v<id>, and operands as given.
 * A load with no name for its second operand is made unconditionally. */
void write_expression(source *s, const value *v, const snippet operands[3], text *out);

/* The prelude's function for an op that has one, which this also defines. */
snippet op_function(source *s, const value *op);

/* The function that takes a running maximum or minimum one element further. */
snippet extreme_function(afc_dtype dtype, bool larger);

/* The function, if one is needed, that gives an element's bits as an integer. */
const char *bits_function(afc_dtype dtype);

/* The highest or the lowest value of the dtype. */
snippet limit_of(afc_dtype dtype, bool highest);

/* Adds `code`, with $0, $1 and $2 replaced, and with what ops.h says of the dtype. */
void write_template(text *out, const char *code, const snippet operands[3], afc_dtype dtype);

#endif
