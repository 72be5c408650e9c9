#include "cpu/generate/interleaving.h"

#include "core/integers.h"
#include "cpu/generate/skeleton.h"

extern const char embedded_cpu_interleaving[];

enum {
  MIN_POINTS = 1 << 12, /* fewer are not worth the time to compile */
  MIN_LANES = 8,
  MAX_SHIFT = 16, /* records between loads that share planes. A slot has room for so many more. */
};

/* The ways of the round next to memory, or 1 if two rounds cannot make the stride. */
static int outer_ways(int64_t stride) {
  for (int ways = MAX_WAYS; ways > 1; ways--)
    if (stride % ways == 0 && stride / ways <= MAX_WAYS)
      return ways;
  return 1;
}

/* The access's stride along the lanes, if planes can serve it; or 0. */
static int stride_for_planes(const kernel *k, const schedule *s, const value *access) {
  if (s->inner_axis == NO_LOOP_AXIS || k->extents[s->inner_axis] < MIN_LANES ||
      s->options.scalar_access || kernel_points(k, all_axes(k)) < MIN_POINTS ||
      !index_is_affine(k, access->operands[0], axis_bit(s->inner_axis)))
    return 0;
  int64_t stride = index_scale(k, access->operands[0], s->inner_axis);
  bool suits = stride > 1 && outer_ways(stride) > 1 &&
               dtype_bytes(access->dtype) <= (stride > MAX_WAYS ? 2 : 8);
  return suits ? (int)stride : 0;
}

bool takes_two_rounds(const kernel *k, const schedule *s, const value *access) {
  return stride_for_planes(k, s, access) > MAX_WAYS;
}

bool has_planes(const kernel *k, const schedule *s) {
  FOR_VALUES (v, k)
    if (is_access(v) && stride_for_planes(k, s, v))
      return true;
  return false;
}

static const char *bits_type(const value *access) {
  static const char *const names[] = {[1] = "u8", [2] = "u16", [4] = "u32", [8] = "u64"};
  return names[dtype_bytes(access->dtype)];
}

/* Declares planes<id>, and defines the functions. Gives the first arguments of the macro to call.
 */
static snippet prepare_planes(emitter *e, const value *access, int stride, const char *direction) {
  source *src = &e->source;
  int outer = outer_ways(stride), inner = stride / outer;
  const char *type = bits_type(access);
  source_define(src, embedded_cpu_interleaving);
  source_define(src, snippet_printf("DEFINE_%s(%s, %d)", direction, type, outer).chars);
  text_printf(source_hole(src, "open"), "%s *planes%d = (void *)(scratch + %d * SLOT_BYTES);\n",
              stored_type(access->dtype), id_of(src->kernel, access), e->first_array);
  e->first_array += stride + (inner > 1 ? 2 * outer : 0);
  if (inner == 1)
    return snippet_printf("%s(%s, %d", direction, type, outer);
  source_define(src, snippet_printf("DEFINE_%s(%s, %d)", direction, type, inner).chars);
  return snippet_printf("%s_TWICE(%s, %d, %d", direction, type, outer, inner);
}

/* ---- Loads ---- */

/* Loads that lie in one run of records, as the taps of a row of a window do. */
typedef struct cluster {
  value_set loads;
  const value *first;
  int reach;       /* from the first to the last */
  uint32_t fields; /* that they read */
} cluster;

static bool lies_from(const kernel *k, const value *first, const value *v, int64_t *distance) {
  return v->kind == VALUE_LOAD && v->array == first->array &&
         index_distance(k, first->operands[0], v->operands[0], distance);
}

/* Starts at the lowest of the loads that move with this one and are not done. */
static cluster find_cluster(const kernel *k, const value *load, int stride, const value_set *done) {
  cluster c = {.first = load};
  int64_t distance;
  FOR_VALUES (v, k)
    if (!set_has(done, id_of(k, v)) && lies_from(k, c.first, v, &distance) && distance < 0)
      c.first = v;
  FOR_VALUES (v, k) {
    if (set_has(done, id_of(k, v)) || !lies_from(k, c.first, v, &distance) ||
        distance >= (int64_t)stride * MAX_SHIFT)
      continue;
    set_add(&c.loads, id_of(k, v));
    c.reach = (int)max64(c.reach, distance);
    c.fields |= 1U << distance % stride;
  }
  return c;
}

/* A compiler splits whole records itself, once it sees that their fields are neighbours. */
static void point_at_cluster(emitter *e, const cluster *c, int stride) {
  const kernel *k = e->source.kernel;
  int id = id_of(k, c->first);
  text_printf(source_hole(&e->source, "open"), "const %s *records%d;\n",
              stored_type(c->first->dtype), id);
  emit_statement(e, c->first->operands[0], NO_VALUE, "records%d = %s + $0;", id,
                 source_binding(&e->source, c->first).chars);
  FOR_VALUES_IN (v, k, &c->loads) {
    int64_t distance = 0;
    lies_from(k, c->first, v, &distance);
    snippet element = snippet_printf("%s(records%d[%d * l + %d])", dtype_table[v->dtype].unpack, id,
                                     stride, (int)distance);
    emit_substitute(e, id_of(k, v), element.chars, true);
  }
}

static void unzip_cluster(emitter *e, const cluster *c, int stride) {
  const kernel *k = e->source.kernel;
  int id = id_of(k, c->first);
  emit_statement(e, c->first->operands[0], NO_VALUE, "%s, planes%d, %s + $0, %d * (%s - 1) + %d);",
                 prepare_planes(e, c->first, stride, "UNZIP").chars, id,
                 source_binding(&e->source, c->first).chars, stride, e->lanes.count, c->reach + 1);
  FOR_VALUES_IN (v, k, &c->loads) {
    int64_t distance = 0;
    lies_from(k, c->first, v, &distance);
    snippet element =
        snippet_printf("%s(planes%d[%d * PITCH_OF(%s) + l + %d])", dtype_table[v->dtype].unpack, id,
                       (int)(distance % stride), bits_type(v), (int)(distance / stride));
    emit_substitute(e, id_of(k, v), element.chars, true);
  }
}

void unzip_loads(emitter *e, text *out) {
  const kernel *k = e->source.kernel;
  value_set done = {0};
  FOR_VALUES_OF_KIND (load, k, VALUE_LOAD) {
    int stride = index_is_gathered(k, load->operands[0])
                     ? 0
                     : stride_for_planes(k, e->source.schedule, load);
    while (stride && !set_has(&done, id_of(k, load))) {
      cluster c = find_cluster(k, load, stride, &done);
      FOR_VALUES_IN (v, k, &c.loads)
        set_add(&done, id_of(k, v));
      int fields = __builtin_popcount(c.fields);
      if (stride <= MAX_WAYS && fields == stride && c.reach < stride)
        point_at_cluster(e, &c, stride);
      else if (MAX_WAYS * fields >= stride)
        unzip_cluster(e, &c, stride);
    }
  }
  if (e->statements.count)
    emit_first_lane(e, out);
}

/* ---- Stores ---- */

void zip_stores(emitter *e, const value *const *record, int fields, text *after) {
  int id = id_of(e->source.kernel, *record);
  text_printf(after, "%s, lanes%d, planes%d, %s);\n",
              prepare_planes(e, *record, fields, "ZIP").chars, id, id, e->lanes.count);
  for (int i = 0; i < fields; i++)
    emit_statement(e, record[i]->operands[1], NO_VALUE, "planes%d[%d * PITCH_OF(%s) + l] = %s($0);",
                   id, i, bits_type(*record), dtype_table[(*record)->dtype].pack);
}
