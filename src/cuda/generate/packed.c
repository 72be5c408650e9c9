/* The loads of a point of packed weights, for both skeletons that take such points. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/words.h"

/* Makes later passes take loads out of pieces, which this one reads whole. It has the loads that
 * all results share, or else the others. */
static void load_pieces(emitter *e, bool are_shared, text *out) {
  source *src = &e->source;
  const kernel *k = src->kernel;
  piece_place places[MAX_VALUES];
  find_pieces(k, VECTOR_BYTES, places);
  value_set taken = {0};
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD) {
    int id = id_of(k, v), count = places[id].count;
    if (!steps_evenly(k, v) || are_shared != !(v->axes & ~k->reduced))
      continue;
    set_add(&taken, id);
    if (places[id].place)
      continue;
    value indexed = *v;
    indexed.dtype = indexed_dtype(v);
    const char *type = stored_type(v->dtype);
    int bytes = count * dtype_bytes(v->dtype), alignment = (int)min64(load_alignment(k, v), bytes);
    text_printf(out, "%s piece%d[RUNS][%d];\n", type, id, count);
    emit_statement(e, v->operands[0], NO_VALUE,
                   "load_run<%d, %d>((const %s *)(%s + $0), piece%d[l]);", count, alignment, type,
                   source_binding(src, &indexed).chars, id);
  }
  emit_pass(e, out);
  FOR_VALUES_IN (v, k, &taken) {
    piece_place at = places[id_of(k, v)];
    emit_substitute(e, id_of(k, v), snippet_printf("piece%d[l][%d]", at.first, at.place).chars,
                    true);
  }
}

/* One instruction masks and flips bits, but it has room for only one constant. */
static void pass_flipped_bits(emitter *e) {
  const kernel *k = e->source.kernel;
  FOR_VALUES_OF_KIND (v, k, VALUE_OP) {
    int bits = v->operands[1];
    if (v->op == OP_bitwise_xor && k->values[bits].kind == VALUE_NUMBER)
      emit_substitute(e, bits, source_index(&e->source, "bits", bits, k->values[bits].number).chars,
                      false);
  }
}

void load_packed(emitter *e, text *out) {
  load_pieces(e, false, out);
  /* The assembler would put some of those off to save registers, and then wait for each in turn. */
  text_add(out, "#if ARCHITECTURE\n__syncwarp(__activemask());\n#endif\n");
  load_pieces(e, true, out);
  pass_flipped_bits(e);
}
