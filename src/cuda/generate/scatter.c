/* Scatters: which phases one takes, where its slots are, and what a block caches. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/emit/collectives.h"

extern const char embedded_cuda_scatter[];

/* What a phase does, and what all of them do together. The skeleton has the same names. */
// clang-format off
#define TASKS(X)                                                                                  \
  X(COUNT) X(ADD_INTEGERS) X(ADD_FLOATS) X(FIND_EXTREME) X(FIND_EXPONENT) X(ADD_DIGITS)           \
  X(FIND_LAST) X(WRITE_LAST) X(FINISH)
#define METHODS(X)                                                                                \
  X(DIRECTLY) X(ADD_WRAPPING) X(ADD_EXACTLY) X(KEEP_LEAST) X(KEEP_LARGEST) X(KEEP_LAST)
// clang-format on
typedef enum task { TASKS(AS_ENUMERATOR) } task;
typedef enum method { METHODS(AS_ENUMERATOR) } method;

enum {
  MIN_HASHED_SPARSITY = 8, /* places for each value */
  CACHING_BLOCKS = 6,      /* for each multiprocessor: whole rounds of one, two or three */
  LIGHT_COUNT_WORK = 4,    /* with so little, three blocks have registers enough */
  DEPOSIT_SIZE = 12,       /* of the skeleton's code for each lane, without streaks and with them */
  STREAK_SIZE = 80,
  MAX_SPAN = 1 << 30, /* so that a cache's counters hold */
};

/* The phases of a scatter, and the words of each slot. */
typedef struct recipe {
  method method;
  int word_bytes, slot_words, phases;
  task tasks[3];
} recipe;

static recipe recipe_of(const kernel *k, const schedule *s) {
  afc_dtype dtype = collected_dtype(k);
  int bytes = (int)max64(dtype_bytes(dtype), 4);
  switch (find_collective(k)->op) {
  case SCATTER_count: return (recipe){DIRECTLY, bytes, 0, 1, {COUNT}};
  case SCATTER_min: return (recipe){KEEP_LEAST, bytes, 1, 2, {FIND_EXTREME, FINISH}};
  case SCATTER_max: return (recipe){KEEP_LARGEST, bytes, 1, 2, {FIND_EXTREME, FINISH}};
  case SCATTER_replace:
    if (bytes == 4 && s->options.index_bits == 32) /* the value fits beside its position */
      return (recipe){KEEP_LAST, 8, 1, 2, {FIND_LAST, FINISH}};
    return (recipe){KEEP_LAST, 8, 2, 3, {FIND_LAST, WRITE_LAST, FINISH}};
  default:
    if (dtype == AFC_F32 && s->options.fast_math)
      return (recipe){DIRECTLY, bytes, 0, 1, {ADD_FLOATS}};
    if (is_float(dtype))
      return (recipe){
          ADD_EXACTLY, 8, dtype == AFC_F64 ? 3 : 2, 3, {FIND_EXPONENT, ADD_DIGITS, FINISH}};
    if (dtype_bytes(dtype) < bytes)
      return (recipe){ADD_WRAPPING, bytes, 1, 2, {ADD_INTEGERS, FINISH}};
    return (recipe){DIRECTLY, bytes, 0, 1, {ADD_INTEGERS}};
  }
}

static int word_bytes(const recipe *r, task now) {
  return now == FIND_EXPONENT ? 4 : r->word_bytes;
}

/* Of one entry of the cache. The last digits are seldom needed, and are left out. */
static int entry_bytes(const recipe *r, task now) {
  return now == COUNT ? 4 : word_bytes(r, now) * (now == ADD_DIGITS ? r->slot_words - 1 : 1);
}

static bool is_hashed(const kernel *k, const recipe *r) {
  return r->method != DIRECTLY &&
         scatter_places(k) / MIN_HASHED_SPARSITY > kernel_points(k, all_axes(k));
}

/* An even number, so that each plane is aligned. */
static int64_t slot_count(const kernel *k, const recipe *r) {
  return is_hashed(k, r)         ? 2 * ceil_power_of_two(kernel_points(k, all_axes(k)))
         : r->method == DIRECTLY ? scatter_places(k)
                                 : round_up(scatter_places(k), 2);
}

/* Along an axis that the positions do not depend on, a warp's places lie side by side. */
static bool has_rows(const kernel *k, const schedule *s) {
  return s->outputs.rank &&
         index_scale(k, find_collective(k)->operands[0], space_inner(&s->outputs));
}

/* How often the cache holds all the slots, or 0 if it cannot or they have too few values each. */
static int cache_copies(const gpu_target *t, const kernel *k, const schedule *s, const recipe *r) {
  task now = r->tasks[s->phase];
  int64_t slots = slot_count(k, r) + 1, bytes = entry_bytes(r, now);
  if (now == WRITE_LAST || slots > t->dynamic_bytes / (bytes + 2) ||
      kernel_points(k, all_axes(k)) < max64(64 * slots, SCATTER_SPAN))
    return 0;
  int copies = has_rows(k, s) ? 1 : WARP_THREADS;
  while (copies > 1 && slots * (copies * bytes + 2) > min64(SCATTER_COPIED_BYTES, t->dynamic_bytes))
    copies /= 2;
  return copies;
}

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  recipe r = recipe_of(k, s);
  task now = r.tasks[s->phase];
  int64_t slots = slot_count(k, &r), index_bytes = s->options.index_bits / 8;
  int64_t slot_bytes = (int64_t)r.word_bytes * r.slot_words + (r.method == ADD_EXACTLY ? 4 : 0) +
                       (is_hashed(k, &r) ? index_bytes : 0);
  gpu_tiling tile = {BLOCK_THREADS,      1,
                     .phases = r.phases, .method = now,
                     .places = slots,    .state_bytes = (int)slot_bytes};
  if (now == FINISH)
    return tile;

  int copies = tile.members = cache_copies(t, k, s, &r);
  bool only_counts = now == COUNT && copies;
  tile.width = has_rows(k, s) ? 1 : run_width(k, s, space_inner(&s->outputs), NULL);
  tile.width =
      kernel_points(k, all_axes(k)) < tile.width ? 1 : (int)min64(tile.width, only_counts ? 16 : 4);
  tile.runs = (int)max64(
      affordable_lanes(k, only_counts ? (int)max64(2L * tile.width, 16) : 8) / tile.width, 1);
  if (kernel_points(k, all_axes(k)) <= SCATTER_FEW_VALUES)
    tile.width = tile.runs = 1;
  tile.threads = copies ? 2 * BLOCK_THREADS : BLOCK_THREADS;
  tile.min_blocks = !copies ? 4 : only_counts && kernel_cost(k) <= LIGHT_COUNT_WORK ? 3 : 2;
  tile.dynamic_bytes =
      (int)(copies ? (slots + 1) * (copies * entry_bytes(&r, now) + (now == ADD_DIGITS ? 2 : 0))
                   : SCATTER_CACHE_ENTRIES * (entry_bytes(&r, now) + index_bytes));
  while (!copies && tile.dynamic_bytes > t->dynamic_bytes)
    tile.dynamic_bytes /= 2;
  return tile;
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  int64_t total = sizes_space(s, "outputs", &s->schedule->outputs, s->extents);
  sizes_index(s, "total", total);
  sizes_index(s, "slots", tile->places);
  sizes_index(s, "hash_shift", 64 - ceil_log2(tile->places));
  sizes_index(s, "digit_bits", 62 - ceil_log2(total));
  s->workspace_bytes = tile->places * tile->state_bytes;
  s->cleared_bytes = s->schedule->phase ? 0 : s->workspace_bytes;
  if (tile->method == FINISH) {
    s->blocks = ceil_div(tile->places, tile->threads);
    return;
  }
  /* A block with all the slots has much to write back, so there should be few. */
  int64_t step = (int64_t)tile->threads * tile->runs * tile->width;
  int64_t span =
      tile->members
          ? clamp64(ceil_div(total, (int64_t)CACHING_BLOCKS * t->multiprocessors), 4 * tile->places,
                    MAX_SPAN)
          : min64(ceil_div(total, (int64_t)BLOCKS_PER_MULTIPROCESSOR * t->multiprocessors),
                  SCATTER_SPAN);
  span = round_up(span, step);
  sizes_index(s, "span", min64(span, round_up(total, step)));
  s->blocks = ceil_div(total, span);
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
#define NAME(name) #name,
  static const char *const task_names[] = {TASKS(NAME)};
  emitter *e = &g->core;
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  const value *store = find_collective(k);
  recipe r = recipe_of(k, s);
  task now = (task)tile->method;
  TASKS(AS_CONSTANT)
  METHODS(AS_CONSTANT)
  source_constant(src, "TASK", now);
  source_constant(src, "HOW", r.method);
  source_constant(src, "WORD_BITS", 8L * word_bytes(&r, now));
  source_constant(src, "SLOT_WORDS", r.slot_words);
  source_constant(src, "SLOT_WORD_BYTES", (int64_t)r.word_bytes * r.slot_words);
  source_constant(src, "IS_HASHED", is_hashed(k, &r));
  source_constant(src, "COPIES", tile->members);
  source_constant(src, "CACHE_ENTRIES",
                  now == FINISH || tile->members
                      ? 1
                      : tile->dynamic_bytes / (entry_bytes(&r, now) + s->options.index_bits / 8));
  define_elements(src);
  source_workspace(src);
  if (now == FINISH || r.method == DIRECTLY)
    define_result(src, now == FINISH ? "bits_t" : "word");
  source_describe(src, "%s, %s", task_names[now],
                  is_hashed(k, &r) ? "in a hash table"
                  : tile->members  ? "all places cached"
                                   : "a slot for each place");
  if (now == FINISH)
    return;

  /* Measured: along a lone axis, a scatter is slower without its code for partial runs. */
  bool ragged = is_ragged(k, &s->outputs, tile->width) || (k->axis_count == 1 && tile->width > 1);
  source_constant(src, "MAY_DROP", k->values[store->operands[0]].low < 0);
  bool lanes_collide = !tile->members || now == ADD_FLOATS ||
                       (now != COUNT && tile->members < WARP_THREADS && !has_rows(k, s));
  source_constant(src, "HAS_STREAKS", lanes_collide);
  source_constant(src, "RUNS", tile->runs);
  source_constant(src, "RAGGED", ragged);
  substitute_position(e, &s->outputs);
  use_flat_runs(g, "RUNS * WIDTH", &s->outputs, tile->width, ragged);
  emit_statement(e, store->operands[0], NO_VALUE, "places[l] = $0;");
  if (now != COUNT)
    emit_statement(e, store->operands[1], NO_VALUE, "values[l] = BITS_OF($0);");
  e->copies = lanes_collide ? 1 : 2; /* whole steps and the last one are compiled apart */
  emit_add_size(e, 0, (lanes_collide ? STREAK_SIZE : DEPOSIT_SIZE) * (now == ADD_DIGITS ? 2L : 1));
  emit_pass(e, source_hole(src, "load"));
}

const gpu_skeleton gpu_scatter = {"", embedded_cuda_scatter, fit, size, fill};
