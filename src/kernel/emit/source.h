/* Assembles a kernel's source text: its constants, its arguments, and a skeleton with holes. */
#ifndef AFC_KERNEL_EMIT_SOURCE_H
#define AFC_KERNEL_EMIT_SOURCE_H

#include "kernel/program.h"

/* A short piece of code. */
typedef struct snippet {
  char chars[160];
} snippet;

snippet snippet_printf(const char *format, ...) __attribute__((format(printf, 1, 2)));

typedef struct skeleton {
  const char *name; /* of its schedule */
  const char *helpers, *code;
} skeleton;

enum { MAX_HOLES = 5 };

typedef struct source {
  const kernel *kernel;
  const schedule *schedule;
  program *program;
  text constants, definitions, fields;
  int hole_count;
  struct {
    const char *name;
    text code;
  } holes[MAX_HOLES];
  struct {
    const char *role;
    int id;
  } argument_keys[MAX_ARGUMENTS];
} source;

/* The C type of an element in a variable, and in memory. */
static inline const char *element_type(afc_dtype dtype) { return dtype_table[dtype].variable_type; }
static inline const char *stored_type(afc_dtype dtype) { return dtype_table[dtype].memory_type; }

/* A #define ahead of everything else. */
void source_constant(source *s, const char *name, int64_t constant);

/* A line after the prelude, added once however often it is asked for. */
void source_define(source *s, const char *line);

/* Arguments that a skeleton knows by name. A space is an array of divisors: the `extents` of its
 * axes, whose product this returns. */
void source_argument(source *s, const char *name, int64_t constant);
void source_bound_argument(source *s, const char *type, const char *name, int binding);
void source_divisor(source *s, const char *name, int64_t divisor);
int64_t source_space(source *s, const char *name, const space *axes, const int64_t *extents);

/* For a schedule with an inner and a cross axis: the space of its tiles, the places of the two axes
 * in it, and their extents. Returns the number of tiles. */
int64_t source_tiles(source *s, int inner_side, int cross_side);

/* Arguments that values need. Each pair of a role and an id is added once; these give its code. */
snippet source_index(source *s, const char *role, int id, int64_t constant);
snippet source_divisor_of(source *s, const value *division);
snippet source_binding(source *s, const value *literal_or_access);

/* Says how the schedule was fitted, for afc_explain and the log. */
void source_describe(source *s, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The code that replaces the line HOLE(name) of the skeleton. */
text *source_hole(source *s, const char *name);

/* Names the program and writes its source. It frees the rest, whatever the result. */
afc_status source_finish(source *s, const char *prelude, const skeleton *parts);

#endif
