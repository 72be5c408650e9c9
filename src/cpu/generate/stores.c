/* The pass that stores a CPU kernel's results, past the cache when they are too large for it. */
#include "cpu/generate/interleaving.h"
#include "cpu/generate/skeleton.h"

bool stores_stream(const kernel *k, const schedule *s) {
  int64_t row_bytes = extent_of(k, s->inner_axis) * dtype_bytes(largest_store(k)->dtype);
  bool has_long_rows = row_bytes >= 4L * LINE_BYTES && !s->takes_turns;
  int64_t bytes = has_long_rows ? s->whole_bytes : 0;
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE)
    if (!s->is_region && bytes < MIN_STREAMED_BYTES)
      bytes += access_bytes(k, v);
  /* In place, the lines are in the cache already. */
  return bytes >= MIN_STREAMED_BYTES && !s->in_place && !s->options.scalar_access &&
         !s->options.few_threads;
}

/* An unrolled axis leaves stores that interleave, as r, g and b do. This finds those that fill the
 * gaps between the lanes of `first`, and gives their number, or 0 if some gap stays. */
static int find_record(const source *src, const value *first, const value *record[MAX_RECORD]) {
  const kernel *k = src->kernel;
  if (src->schedule->inner_axis == NO_LOOP_AXIS)
    return 0;
  int64_t stride = index_scale(k, first->operands[0], src->schedule->inner_axis), distance;
  if (!index_is_affine(k, first->operands[0], axis_bit(src->schedule->inner_axis)))
    return 0;
  if (stride > MAX_WAYS && !takes_two_rounds(k, src->schedule, first))
    return 0;
  int found = 0;
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE)
    if (v->array == first->array &&
        index_distance(k, first->operands[0], v->operands[0], &distance) && distance >= 0 &&
        distance < stride) {
      record[distance] = v;
      found++;
    }
  return found == stride ? found : 0;
}

/* Sets lanes<id> to where the first lane's record goes. */
static void point_at_record(emitter *e, const value *store, int fields, bool streams, text *open) {
  int id = id_of(e->source.kernel, store);
  snippet array = source_binding(&e->source, store);
  text_printf(open, "%s *%slanes%d;\n", stored_type(store->dtype), streams ? "restrict " : "", id);
  if (!streams) {
    emit_statement(e, store->operands[0], NO_VALUE, "lanes%d = %s + $0;", id, array.chars);
    return;
  }
  text_printf(open, "stream stream%d = {scratch + %d * SLOT_BYTES};\n", id, e->first_array);
  e->first_array += fields * dtype_words(store->dtype);
  emit_statement(e, store->operands[0], NO_VALUE, "lanes%d = stream_at(&stream%d, %s + $0);", id,
                 id, array.chars);
}

static void store_record(emitter *e, const value *first, bool streams, text *after) {
  const value *record[MAX_RECORD];
  int id = id_of(e->source.kernel, first), fields = find_record(&e->source, first, record);
  if (fields > MAX_WAYS)
    zip_stores(e, record, fields, after);
  for (int i = 0; i < fields && fields <= MAX_WAYS; i++)
    emit_statement(e, record[i]->operands[1], NO_VALUE, "lanes%d[%d * l + %d] = %s($0);", id,
                   fields, i, dtype_table[first->dtype].pack);
  if (!streams)
    return;
  text_printf(after, "stream_advance(&stream%d, count * %d);\n", id,
              fields * dtype_bytes(first->dtype));
  text_printf(source_hole(&e->source, "close"), "stream_close(&stream%d);\n", id);
}

void stores_emit(emitter *e) {
  text *open = source_hole(&e->source, "open"), *body = source_hole(&e->source, "body"),
       after = {0};
  const kernel *k = e->source.kernel;
  source_hole(&e->source, "close"); /* which may stay empty */
  value_set firsts = {0}, in_records = {0};
  bool streams = stores_stream(k, e->source.schedule);
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE) {
    const value *record[MAX_RECORD];
    int fields = set_has(&in_records, id_of(k, v)) ? 0 : find_record(&e->source, v, record);
    bool is_free = fields >= (streams ? 1 : 2);
    for (int i = 0; i < fields; i++)
      is_free &= !set_has(&in_records, id_of(k, record[i])) && !is_scatter(record[i]);
    if (!is_free)
      continue;
    for (int i = 0; i < fields; i++)
      set_add(&in_records, id_of(k, record[i]));
    set_add(&firsts, id_of(k, v));
    point_at_record(e, v, fields, streams, open);
  }
  if (e->statements.count)
    emit_first_lane(e, body);

  FOR_VALUES_OF_KIND (v, k, VALUE_STORE) {
    if (set_has(&firsts, id_of(k, v)))
      store_record(e, v, streams, &after);
    else if (!set_has(&in_records, id_of(k, v)))
      set_add(&e->stores, id_of(k, v));
  }
  emit_pass(e, body);
  text_add(body, text_string(&after));
  body->failed |= after.failed;
  text_free(&after);
}
