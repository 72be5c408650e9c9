/* The loads of a point of packed weights, for both skeletons that take such points. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/words.h"

enum { PIECE_BYTES = 8 * VECTOR_BYTES, WORD_BYTES = 4 };

/* Words that may start at any byte are shifted out of aligned ones, except at the buffer's ends. */
static bool fetch_unaligned(emitter *e, const value *load, int count, text *out) {
  source *src = &e->source;
  const kernel_array *array = &src->kernel->arrays[load->array];
  if (load->op != LOAD_WORD || load_alignment(src->kernel, load) > 1 || array->first == array->end)
    return false;
  value indexed = *load;
  indexed.dtype = indexed_dtype(load);
  int id = id_of(src->kernel, load), bytes = count * WORD_BYTES;
  const value *index = &src->kernel->values[load->operands[0]];
  snippet low = source_index(src, "low", id, max64(array->first + WORD_BYTES, index->low));
  snippet last =
      source_index(src, "last_start", id, min64(array->end - bytes - WORD_BYTES, index->high));
  use_unaligned_runs(src);
  text_printf(out, "fetched_run<u8, %d, %d> fetched%d;\n", bytes, WORD_BYTES, id);
  emit_statement(e, load->operands[0], NO_VALUE,
                 "fetch_run(fetched%d, (const u8 *)%s + $0, $0 >= %s && $0 <= %s);", id,
                 source_binding(src, &indexed).chars, low.chars, last.chars);
  return true;
}

static void load_piece(emitter *e, const value *load, int count) {
  source *src = &e->source;
  value indexed = *load;
  indexed.dtype = indexed_dtype(load);
  int alignment =
      (int)min64(load_alignment(src->kernel, load), (int64_t)count * dtype_bytes(load->dtype));
  emit_statement(e, load->operands[0], NO_VALUE,
                 "load_run<%d, %d>((const %s *)(%s + $0), piece%d);", count, alignment,
                 stored_type(load->dtype), source_binding(src, &indexed).chars,
                 id_of(src->kernel, load));
}

/* Makes later passes take loads out of pieces, which this one reads whole. It has the loads that
 * all results share, or else the others. */
static void load_pieces(emitter *e, bool are_shared, text *out) {
  const kernel *k = e->source.kernel;
  piece_place places[MAX_VALUES];
  find_pieces(k, PIECE_BYTES, places);
  value_set taken = {0}, fetched = {0};
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD) {
    int id = id_of(k, v), count = places[id].count;
    if (!steps_evenly(k, v) || are_shared != !(v->axes & ~k->reduced))
      continue;
    set_add(&taken, id);
    if (places[id].place)
      continue;
    text_printf(out, "%s piece%d[%d];\n", stored_type(v->dtype), id, count);
    if (fetch_unaligned(e, v, count, out))
      set_add(&fetched, id);
    else
      load_piece(e, v, count);
  }
  emit_pass(e, out);
  FOR_VALUES_IN (v, k, &fetched)
    text_printf(out, "unpack_run(fetched%d, (u8 *)piece%d);\n", id_of(k, v), id_of(k, v));
  FOR_VALUES_IN (v, k, &taken) {
    piece_place at = places[id_of(k, v)];
    emit_substitute(e, id_of(k, v), snippet_printf("piece%d[%d]", at.first, at.place).chars, true);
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
