/* Records afc_map, the caller's own elementwise code. The node carries that code as a C
 * function. */
#include "graph/elementwise.h"

#include "core/integers.h"
#include "core/spelling.h"
#include "core/text.h"

enum { CALL_COST = 20, GUESSED_PASSES = 32, MAX_COST = 1024 };

/* A guess from its operators, calls and loops. It decides only how the kernel is scheduled. */
static void weigh(const char *body, map_code *code) {
  static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  *code = (map_code){.cost = 1};
  for (const char *at = body; *at;) {
    size_t length = strspn(at, letters);
    bool loops = place_among_words("for while goto", at, length) >= 0;
    code->has_loop = code->has_loop || loops;
    if (length)
      code->cost += at[length] == '(' && !loops && strncmp(at, "if(", 3) != 0 ? CALL_COST : 0;
    else
      code->cost +=
          *at == '/' || *at == '%' ? op_table[OP_divide].cost : strchr("+-*<>&|^?", *at) != NULL;
    at += length ? length : 1;
  }
  code->size = (int16_t)min64(code->cost, MAX_COST);
  code->cost =
      (int32_t)min64((int64_t)code->cost * (code->has_loop ? GUESSED_PASSES : 1), MAX_COST);
}

static afc_status check_has_c_type(afc_dtype dtype, const char *what, int length) {
  if (!dtype_table[dtype].c_type)
    return fail(AFC_ERROR_DTYPE,
                "%.*s is %s, but must be real; afc_real, afc_imag and afc_complex part and join",
                length, what, afc_dtype_name(dtype));
  return AFC_OK;
}

/* The body keeps its lines and columns, for the compiler's messages. */
static afc_status write_code(const map_text *map, const operand *operands, text *out) {
  map_code header;
  weigh(map->text + map->body, &header);
  text_append(out, (const char *)&header, sizeof header);
  for (int i = 0; i < map->count; i++) {
    afc_dtype dtype = promote_operands(1, &operands[i]);
    const char *name = map->text + map->names[i].start;
    TRY(check_has_c_type(dtype, name, map->names[i].length));
    text_printf(out, "%s%s %.*s", i ? ", " : "(", dtype_table[dtype].c_type, map->names[i].length,
                name);
  }
  text_add(out, ") {\n#line 1\n");
  for (int i = 0; i < map->body; i++)
    text_add(out, map->text[i] == '\n' ? "\n" : " ");
  text_add(out, map->text + map->body);
  text_add(out, "\n}");
  text_append(out, (const char[sizeof(int64_t)]){0},
              sizeof(int64_t) - out->chars.count % sizeof(int64_t));
  return text_status(out);
}

static afc_dtype widened(afc_dtype dtype) { return is_half(dtype) ? AFC_F32 : dtype; }

node *node_map(graph *g, const map_text *map, afc_dtype result, const operand *operands) {
  afc_dims shape;
  REQUIRE(g, dtype_check(result), NULL);
  REQUIRE(g, check_has_c_type(result, "the result", INT32_MAX), NULL);
  REQUIRE(g, broadcast_operands(map->count, operands, &shape), NULL);
  text code = {0};
  afc_status status = write_code(map, operands, &code);
  node *inputs[MAX_MAPPED];
  for (int i = 0; i < map->count && status == AFC_OK; i++)
    inputs[i] = node_convert(g, operands[i], widened(promote_operands(1, &operands[i])));
  node *n = status == AFC_OK ? node_new_many(g, NODE_MAP, widened(result), &shape, map->count,
                                             inputs, code.chars.at, code.chars.count)
                             : node_refuse(g, status, NO_INPUTS);
  text_free(&code);
  return node_cast(g, n, result);
}
