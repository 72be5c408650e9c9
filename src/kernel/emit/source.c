#include "kernel/emit/source.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/error.h"
#include "core/integers.h"

extern const char embedded_kernel_basics[], embedded_kernel_ops[], embedded_kernel_reductions[];

snippet snippet_printf(const char *format, ...) {
  snippet s;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(s.chars, sizeof s.chars, format, arguments);
  va_end(arguments);
  return s;
}

void source_constant(source *s, const char *name, int64_t constant) {
  text_printf(&s->constants, "#define %s %" PRId64 "\n", name, constant);
}

void source_define(source *s, const char *line) {
  if (!strstr(text_string(&s->definitions), line))
    text_printf(&s->definitions, "%s\n", line);
}

static void add_word(source *s, uint64_t bits, int binding) {
  int slot = s->program->argument_count++;
  if (slot >= MAX_ARGUMENTS)
    return;
  s->program->arguments[slot] = bits;
  s->program->bindings[slot] = binding;
}

/* For 0 <= x < 2^(bits - 1), x / d is the high word of 2x * ceil(2^(bits - 1 + shift) / d), shifted
 * right by shift = ceil(log2 d). The multiplier fits a word for every d, 1 included. */
static void add_divisor_words(source *s, int64_t divisor) {
  int shift = ceil_log2(divisor);
  __extension__ unsigned __int128 power = (unsigned __int128)1
                                          << (s->schedule->options.index_bits - 1 + shift);
  add_word(s, (uint64_t)divisor, BIND_NOTHING);
  add_word(s, (uint64_t)((power + (uint64_t)divisor - 1) / (uint64_t)divisor), BIND_NOTHING);
  add_word(s, (uint64_t)shift, BIND_NOTHING);
}

static void add_field(source *s, const char *type, const char *name) {
  text_printf(&s->fields, "  WORD %s %s;\n", type, name);
}

void source_argument(source *s, const char *name, int64_t constant) {
  add_field(s, "index_t", name);
  add_word(s, (uint64_t)constant, BIND_NOTHING);
}

void source_bound_argument(source *s, const char *type, const char *name, int binding) {
  add_field(s, type, name);
  add_word(s, 0, binding);
}

void source_divisor(source *s, const char *name, int64_t divisor) {
  add_field(s, "divisor", name);
  add_divisor_words(s, divisor);
}

int64_t source_space(source *s, const char *name, const space *axes, const int64_t *extents) {
  int rank = axes->rank ? axes->rank : 1; /* C has no empty arrays */
  int64_t points = 1;
  source_constant(s, snippet_printf("%s_rank", name).chars, rank);
  add_field(s, "divisor", snippet_printf("%s[%d]", name, rank).chars);
  for (int i = 0; i < rank; i++) {
    int64_t extent = axes->rank ? extents[axes->axes[i]] : 1;
    add_divisor_words(s, extent);
    points *= extent;
  }
  return points;
}

int64_t source_tiles(source *s, int inner_side, int cross_side) {
  const schedule *plan = s->schedule;
  int64_t tiles[MAX_AXES];
  memcpy(tiles, s->kernel->extents, sizeof tiles);
  tiles[plan->inner_axis] = ceil_div(tiles[plan->inner_axis], inner_side);
  tiles[plan->cross_axis] = ceil_div(tiles[plan->cross_axis], cross_side);
  source_constant(s, "INNER_AXIS", space_place(&plan->outputs, plan->inner_axis));
  source_constant(s, "CROSS_AXIS", space_place(&plan->outputs, plan->cross_axis));
  source_argument(s, "inner_extent", s->kernel->extents[plan->inner_axis]);
  source_argument(s, "cross_extent", s->kernel->extents[plan->cross_axis]);
  return source_space(s, "outputs", &plan->outputs, tiles);
}

/* Arguments are named after their slots, so that kernels of one structure have one text. */
static bool is_new_argument(source *s, const char *role, int id, snippet *code) {
  int slot = 0, count = (int)min64(s->program->argument_count, MAX_ARGUMENTS);
  while (slot < count && (s->argument_keys[slot].id != id || !s->argument_keys[slot].role ||
                          strcmp(s->argument_keys[slot].role, role) != 0))
    slot++;
  *code = snippet_printf("a.%s%d", role, slot);
  if (slot == count && slot < MAX_ARGUMENTS) {
    s->argument_keys[slot].role = role;
    s->argument_keys[slot].id = id;
  }
  return slot == count;
}

static const char *field_of(const snippet *code) { return code->chars + strlen("a."); }

snippet source_index(source *s, const char *role, int id, int64_t constant) {
  snippet code;
  if (is_new_argument(s, role, id, &code))
    source_argument(s, field_of(&code), constant);
  return code;
}

snippet source_divisor_of(source *s, const value *division) {
  snippet code;
  if (is_new_argument(s, "divisor", id_of(s->kernel, division), &code))
    source_divisor(s, field_of(&code), division->constant);
  return code;
}

snippet source_binding(source *s, const value *v) {
  const char *role = v->kind == VALUE_LITERAL ? "literal" : v->kind == VALUE_LOAD ? "in" : "out";
  snippet code, type = snippet_printf("%s%s%s", v->kind == VALUE_LOAD ? "const " : "",
                                      stored_type(v->dtype), is_access(v) ? " *" : "");
  if (is_new_argument(s, role, (int)v->constant, &code))
    source_bound_argument(s, type.chars, field_of(&code), (int)v->constant);
  return code;
}

void source_describe(source *s, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(s->program->details, sizeof s->program->details, format, arguments);
  va_end(arguments);
}

text *source_hole(source *s, const char *name) {
  s->holes[s->hole_count].name = name;
  return &s->holes[s->hole_count++].code;
}

/* Such as afc_rows_multiply_sum_f32, for profilers and logs. */
static void name_program(source *s, const char *schedule_name) {
  enum { MAX_NAMED_OPS = 3 };
  snippet ops = {""};
  int named = 0;
  FOR_VALUES (v, s->kernel) {
    bool counts = v->kind == VALUE_REDUCE || (v->kind == VALUE_OP && v->op != OP_cast);
    if (!counts || named == MAX_NAMED_OPS)
      continue;
    const char *op = v->kind == VALUE_OP ? op_table[v->op].name : reduction_name(v->op);
    if (!strstr(ops.chars, op)) {
      ops = snippet_printf("%s_%s", ops.chars, op);
      named++;
    }
  }
  snprintf(s->program->name, sizeof s->program->name, "afc_%.12s%.40s_%.4s", schedule_name,
           named ? ops.chars : "_copy", afc_dtype_name(first_store(s->kernel)->dtype));
}

static void add_indented(text *out, const char *code, int indent) {
  for (const char *end; (end = strchr(code, '\n')); code = end + 1)
    text_printf(out, "%*s%.*s\n", indent, "", (int)(end - code), code);
}

static void fill_skeleton(source *s, const char *line, text *out) {
  for (const char *end; (end = strchr(line, '\n')); line = end + 1) {
    size_t indent = strspn(line, " ");
    const text *code = NULL;
    for (int i = 0; i < s->hole_count && line[indent] == 'H'; i++) {
      snippet marker = snippet_printf("HOLE(%s)", s->holes[i].name);
      if (strncmp(line + indent, marker.chars, strlen(marker.chars)) == 0)
        code = &s->holes[i].code;
    }
    if (code)
      add_indented(out, text_string(code), (int)indent);
    else
      text_append(out, line, (size_t)(end + 1 - line));
  }
}

static void consume(text *part, text *whole) {
  whole->failed |= part->failed;
  text_free(part);
}

afc_status source_finish(source *s, const char *prelude, const skeleton *parts) {
  program *p = s->program;
  text *out = &p->source;
  p->options = s->schedule->options;
  p->schedule_name = parts->name;
  name_program(s, parts->name);
  source_constant(s, "INDEX_BITS", p->options.index_bits);
  source_constant(s, "PLAIN_DIVISION", p->options.plain_division);
  source_constant(s, "SCALAR_ACCESS", p->options.scalar_access);
  source_constant(s, "FAST_MATH", p->options.fast_math);
  text_printf(out, "#define KERNEL_NAME %s\n%s", p->name, text_string(&s->constants));

  p->prelude_start = out->chars.count;
  text_add(out, embedded_kernel_basics);
  text_add(out, prelude);
  text_add(out, embedded_kernel_ops);
  text_add(out, s->kernel->reduced ? embedded_kernel_reductions : "");
  p->prelude_end = out->chars.count;

  text_printf(out, "%stypedef struct arguments {\n%s} arguments;\n", text_string(&s->definitions),
              text_string(&s->fields));
  text_add(out, parts->helpers);
  fill_skeleton(s, parts->code, out);
  consume(&s->constants, out);
  consume(&s->definitions, out);
  consume(&s->fields, out);
  for (int i = 0; i < s->hole_count; i++)
    consume(&s->holes[i].code, out);
  return text_status(out);
}
