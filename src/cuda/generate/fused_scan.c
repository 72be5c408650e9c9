/* Scans that share a kernel with other scans and with reductions. This chooses how many threads and
 * blocks share a row, and which arrays pass through shared memory. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/emit/collectives.h"

extern const char embedded_cuda_fused_scan[];

enum { ONE_CHUNK, SEVERAL_CHUNKS };

enum {
  MAX_ROW_STRIDE = 8, /* of an access that still counts as lying along the rows */
  MIN_COLUMNS = 8,    /* a sector's worth */
  MIN_MOVERS = 8,
  LEAST_THREADS = 128,
  WAVE_THREADS = 896, /* of the 1,024 that a multiprocessor holds, as clusters leave gaps */
  STATIC_SHARED_BYTES = 8 << 10, /* that a kernel may have, if it asks for more than usual in all */
  MAX_SERIAL_CHUNKS = 8,         /* so few take less time than the launches of separate scans */
};

static const gpu_tiling refusal = {.threads = 2 * MAX_BLOCK_THREADS};

static int row_axis(const schedule *s) { return s->reduced.axes[0]; }

static bool stores_rows(const kernel *k) { return largest_store(k)->axes & k->reduced; }

static bool lies_along_rows(const kernel *k, const schedule *s, const value *access) {
  return access_stride(k, access, row_axis(s)) <= MAX_ROW_STRIDE;
}

/* Whether neighbouring threads should take neighbouring rows. */
static bool runs_across_rows(const kernel *k, const schedule *s) {
  int inner = space_inner(&s->outputs);
  FOR_VALUES (v, k)
    if (is_access(v) && v->axes == all_axes(k) && !lies_along_rows(k, s, v) &&
        access_inner_axis(k, v) == inner)
      return true;
  return false;
}

/* The accesses that move in the order of memory, unless a scan or a reduction gives their index. */
static value_set staged_accesses(const kernel *k, const schedule *s, bool is_across) {
  value_set staged = {0}, late = {0};
  FOR_VALUES (v, k) {
    bool is_late = v->kind == VALUE_SCAN || v->kind == VALUE_REDUCE;
    FOR_INPUTS (input, k, v)
      is_late |= set_has(&late, input) && (v->kind != VALUE_STORE || which == 0);
    if (is_late)
      set_add(&late, id_of(k, v));
    else if (is_access(v) && v->axes & k->reduced &&
             (!is_across || (v->axes == all_axes(k) && lies_along_rows(k, s, v))))
      set_add(&staged, id_of(k, v));
  }
  return staged;
}

static int widest_of(const kernel *k, const value_set *values) {
  int widest = 0;
  FOR_VALUES_IN (v, k, values)
    widest = (int)max64(widest, dtype_bytes(v->dtype));
  return widest;
}

/* Runs are vectors if every whole array that is staged has them. */
static int staged_width(const kernel *k, const schedule *s, const value_set *staged) {
  if (set_is_empty(staged) || s->options.scalar_access)
    return 1;
  space row = s->reduced;
  FOR_VALUES_IN (v, k, staged)
    if (v->axes == all_axes(k) && !access_is_contiguous(k, v, &row))
      return 1;
  return extent_alignment(k, row_axis(s), VECTOR_BYTES / (int)max64(widest_of(k, staged), 2));
}

/* The registers that one lane takes. */
static int lane_words(const kernel *k) {
  int loaded = 0, scanned = 0;
  FOR_VALUES (v, k) {
    int words = (int)ceil_div(dtype_bytes(v->dtype), 4);
    loaded += v->kind == VALUE_LOAD && v->axes & k->reduced ? words : 0;
    scanned = (int)max64(scanned, v->kind == VALUE_SCAN ? words * input_count(v) : 0);
  }
  return (int)max64(loaded, scanned);
}

/* The fewest runs, from these on, that the skeleton can stage. */
static int stageable_runs(int64_t runs) {
  return (int)(runs == ceil_power_of_two(runs) ? runs : runs | 1);
}

/* Gives each row as few members as hold it in one chunk with about `lanes` each, within a limit. */
static void share_row(gpu_tiling *tile, int64_t length, int lanes, int least, int most) {
  int most_runs = (int)max64(lanes / tile->width, 1);
  int64_t members = ceil_div(length, (int64_t)tile->cluster_blocks * (most_runs | 1) * tile->width);
  members = members * tile->spacing <= WARP_THREADS || tile->spacing > 1
                ? ceil_power_of_two(members)
                : round_up(members, WARP_THREADS);
  tile->method = members > most ? SEVERAL_CHUNKS : ONE_CHUNK;
  tile->members = (int)clamp64(members, least, most);
  int64_t threads = (int64_t)tile->cluster_blocks * tile->members;
  int64_t chunks = ceil_div(length, threads * (most_runs | 1) * tile->width);
  tile->runs = tile->method == SEVERAL_CHUNKS && chunks > MAX_SERIAL_CHUNKS
                   ? most_runs
                   : stageable_runs(ceil_div(length, chunks * threads * tile->width));
}

/* Rows get as many threads as all run at once: a second, small wave of long rows would double the
 * time. Few columns are taken in narrower strips. */
static void fit_chunks(const gpu_target *t, gpu_tiling *tile, int64_t rows, int64_t length,
                       int lanes, int least) {
  int64_t sharers = (int64_t)t->multiprocessors * WAVE_THREADS / rows;
  if (sharers * tile->spacing <= BLOCK_THREADS) /* small blocks are many, and fill any gaps */
    sharers = ceil_power_of_two(sharers - sharers / 7);
  sharers = max64(sharers, tile->spacing > 1 ? least : WARP_THREADS);
  while (tile->spacing > MIN_COLUMNS &&
         sharers * tile->spacing > (int64_t)BLOCK_THREADS * t->cluster_blocks)
    tile->spacing /= 2;
  bool needs_many = sharers * tile->spacing > (int64_t)BLOCK_THREADS * t->cluster_blocks;
  int64_t most = min64(sharers, (needs_many ? RESIDENT_THREADS : BLOCK_THREADS) / tile->spacing);
  most = ceil_power_of_two(most + 1) / 2;
  int64_t parts = min64(sharers / most, length / (most * lanes));
  tile->cluster_blocks = (int)clamp64(parts, 1, t->cluster_blocks);
  share_row(tile, length, lanes, least, (int)most);
}

/* A long row takes more blocks, then more lanes, then more threads, and then narrower strips. */
static void fit_whole_row(const gpu_target *t, gpu_tiling *tile, int64_t length, int lanes,
                          int most_lanes, int least) {
  for (;; tile->spacing /= 2) {
    int64_t members = ceil_div(length, lanes + 1) * tile->spacing;
    tile->cluster_blocks = (int)clamp64(members / RESIDENT_PART_THREADS, 1, t->cluster_blocks);
    share_row(tile, length, lanes, least, RESIDENT_THREADS / tile->spacing);
    if (tile->method == SEVERAL_CHUNKS)
      share_row(tile, length, most_lanes, least, RESIDENT_THREADS / tile->spacing);
    if (tile->method == ONE_CHUNK || tile->spacing <= MIN_COLUMNS)
      return;
  }
}

static state_sizes all_states(const kernel *k, const schedule *s, summation how) {
  state_sizes states = measure_states(k, s, how);
  states.widest_bytes = (int)round_up(max64(states.widest_bytes, scan_state_bytes(k)), 4);
  return states;
}

/* A scan by itself has schedules that share a kernel among all lengths and need few rows. They are
 * as fast only with small states and whole vectors of words, along short rows or across columns. */
static bool suits_plain_scan(const gpu_target *t, const kernel *k, bool is_across,
                             const value_set *staged, int width) {
  enum { SHORT_PLAIN_ROW = 4096 };
  int64_t length = kernel_points(k, k->reduced), rows = kernel_points(k, all_axes(k)) / length;
  bool is_simple = is_across ? set_is_empty(staged)
                             : width * widest_element(k) == VECTOR_BYTES &&
                                   length <= SHORT_PLAIN_ROW && scan_state_bytes(k) <= 8;
  return rows * length > CACHED_ELEMENTS &&
         rows >= (int64_t)t->multiprocessors * BLOCKS_PER_MULTIPROCESSOR &&
         (!is_simple || widest_element(k) == 2);
}

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  int64_t length = k->extents[row_axis(s)], rows = space_points(k, &s->outputs);
  bool is_across = runs_across_rows(k, s);
  value_set staged = staged_accesses(k, s, is_across);
  int words = lane_words(k), width = staged_width(k, s, &staged);
  if (is_plain_scan(k) && !suits_plain_scan(t, k, is_across, &staged, width))
    return refusal;
  /* More lanes share the cost of each merge along the row. */
  bool merges_often = !is_across && (s->kind == SCHEDULE_RESIDENT_SCAN || width > 4);
  int lanes = affordable_lanes(k, words == 1 && merges_often ? 32
                                  : words <= 3               ? 16
                                  : words <= 6               ? 8
                                                             : 4);
  gpu_tiling tile = {.width = (int)min64(width, lanes), .spacing = is_across ? WARP_THREADS : 1};
  /* Movers fill a sector, or half of one if they only load. */
  int least = set_is_empty(&staged) ? 1
              : is_across
                  ? MIN_MOVERS
                  : (int)min64(stores_rows(k) ? 4 : 2, ceil_power_of_two(ceil_div(length, 8)));
  if (s->kind == SCHEDULE_RESIDENT_SCAN)
    fit_whole_row(t, &tile, length, lanes,
                  affordable_lanes(k, (int)min64(2L * lanes, RESIDENT_LANES)), least);
  else
    fit_chunks(t, &tile, rows, length, lanes, least);
  /* Wide strips share few sectors with other blocks. */
  if (s->kind == SCHEDULE_CHUNKED_SCAN && tile.spacing == WARP_THREADS && tile.cluster_blocks == 1)
    while (2 * tile.spacing * tile.members <= (stores_rows(k) ? RESIDENT_THREADS : LEAST_THREADS) &&
           rows / tile.spacing >= 3L * t->multiprocessors)
      tile.spacing *= 2;

  int span = tile.members * tile.spacing;
  tile.threads = span * (int)max64(1, LEAST_THREADS / span);
  int64_t chunk = (int64_t)tile.cluster_blocks * tile.members * tile.runs * tile.width;
  int64_t blocks = ceil_div(rows, tile.threads / tile.members) * tile.cluster_blocks;
  if (tile.method == SEVERAL_CHUNKS &&
      (s->kind == SCHEDULE_RESIDENT_SCAN ||
       (2 * blocks < t->multiprocessors && length > MAX_SERIAL_CHUNKS * chunk)))
    return refusal;

  state_sizes states = all_states(k, s, SUM_CARRIED);
  int teams = tile.threads / tile.members;
  tile.element_bytes = widest_of(k, &staged);
  tile.state_bytes = states.widest_bytes;
  tile.shared_bytes = team_shared_bytes(tile.threads, states) +
                      2 * (tile.cluster_blocks * teams * states.widest_bytes + 8);
  if (tile.members > 1)
    tile.dynamic_bytes = (tile.threads * (tile.runs | 1) + teams) * tile.width * tile.element_bytes;
  if (tile.shared_bytes + tile.dynamic_bytes > MAX_SHARED_BYTES &&
      team_shared_bytes(tile.threads, states) > STATIC_SHARED_BYTES)
    return refusal;
  bool is_light =
      tile.runs * tile.width * words <= 40 && states.widest_bytes <= 16 && is_light_for(k, 32);
  tile.min_blocks = (int)max64(MULTIPROCESSOR_REGISTERS / ((is_light ? 64 : 96) * tile.threads), 1);
  return tile;
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  (void)t;
  sizes_index(s, "zero", 0);
  s->blocks = ceil_div(size_spaces(s), tile->threads / tile->members) * tile->cluster_blocks;
}

/* What each pass's lanes are: runs in the order of memory, or a member's successive elements. */
static void use_movers(gpu_emitter *g, int width) {
  emitter *e = &g->core;
  const schedule *s = e->source.schedule;
  use_runs(g, "RUNS * WIDTH", &s->reduced, width, false);
  emit_coordinates(e, &s->outputs, "moved.at[0][$0]", false);
  emit_coordinates(e, &s->reduced, "runs[l / WIDTH].at[l % WIDTH][0]", true);
  g->alive = "moved.alive && runs[l / WIDTH].alive";
}

static void use_members(gpu_emitter *g) {
  emitter *e = &g->core;
  const schedule *s = e->source.schedule;
  use_runs(g, "RUNS * WIDTH", &s->reduced, 1, false);
  emit_coordinates(e, &s->outputs, "out.at[0][$0]", false);
  emit_coordinates(e, &s->reduced, "SMALLER(first + l, a.reduced_count - 1)", true);
  e->lanes.owner = "out.alive && part == 0 && place.member == 0";
  g->alive = "out.alive && l < filled";
  g->has_stray_runs = true;
}

/* Defines the list of the staged accesses of one kind, and gives them. */
static value_set list_staged(source *src, const value_set *staged, value_kind kind,
                             const char *name) {
  const kernel *k = src->kernel;
  value_set chosen = {0};
  text_printf(&src->definitions, "#define %s(X)", name);
  FOR_VALUES_IN (v, k, staged)
    if (v->kind == kind) {
      set_add(&chosen, id_of(k, v));
      text_printf(&src->definitions, " X(%s, staged%d)", value_type(v), id_of(k, v));
    }
  text_add(&src->definitions, "\n");
  return chosen;
}

static void fill_holes(gpu_emitter *g, const gpu_tiling *tile) {
  emitter *e = &g->core;
  source *src = &e->source;
  const kernel *k = src->kernel;
  value_set staged = staged_accesses(k, src->schedule, tile->spacing > 1);
  value_set loads = list_staged(src, &staged, VALUE_LOAD, "EACH_STAGED_LOAD");
  value_set stores = list_staged(src, &staged, VALUE_STORE, "EACH_STAGED_STORE");
  int copies = tile->method == SEVERAL_CHUNKS ? 2 : 1;
  e->copies = copies;
  use_movers(g, tile->width);
  FOR_VALUES_IN (v, k, &loads)
    emit_statement(e, id_of(k, v), NO_VALUE, "staged%d[l] = $0;", id_of(k, v));
  emit_pass(e, source_hole(src, "load"));

  e->copies = 1;
  use_members(g);
  emit_substitute_all(e, &loads, "staged$0[l]", true);
  value_set direct = {0};
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE) {
    if (set_has(&stores, id_of(k, v)))
      emit_statement(e, v->operands[1], NO_VALUE, "staged%d[l] = $0;", id_of(k, v));
    else if (tile->method == ONE_CHUNK || v->axes & k->reduced)
      set_add(&direct, id_of(k, v));
  }
  if (tile->method == SEVERAL_CHUNKS)
    emit_reduction_steps(e, "r$0[0]", "l < filled");
  emit_store_pass(e, direct, "body");

  e->copies = copies;
  use_movers(g, tile->width);
  emit_substitute_all(e, &loads, NULL, false);
  FOR_VALUES_IN (v, k, &stores)
    emit_substitute(e, v->operands[1], snippet_printf("staged%d[l]", id_of(k, v)).chars, true);
  emit_store_pass(e, stores, "store");
  e->copies = 1;
  FOR_VALUES_IN (v, k, &stores)
    emit_substitute(e, v->operands[1], NULL, false);

  if (tile->method == SEVERAL_CHUNKS) {
    use_members(g);
    emit_substitute_reductions(e, "r$0_finish(r$0[0])", false);
    emit_store_pass(e, stores_along_reduced(k, false), "finish");
  }
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  source *src = &g->core.source;
  const kernel *k = src->kernel;
  bool is_chunked = tile->method == SEVERAL_CHUNKS;
  int parts = tile->cluster_blocks;
  define_states(src, is_chunked ? SUM_CARRIED : SUM_BRIEFLY);
  define_fused_scans(src);
  define_row_teams(src, tile);
  source_constant(src, "STATE_BYTES", tile->state_bytes);
  source_constant(src, "PACKET_BYTES", (int64_t)tile->width * tile->element_bytes);
  source_constant(src, "IS_CHUNKED", is_chunked);
  source_constant(src, "KEEPS_IN_STEP", is_chunked && tile->spacing > 1 && stores_rows(k));
  source_constant(src, "SAVES_REGISTERS", tile->runs * tile->width * (lane_words(k) + 1) > 40);
  /* Runs that end before this need no bounds check. It leaves a few lengths to each kernel. */
  int64_t movers = min64(tile->members, WARP_THREADS) * tile->width;
  source_constant(src, "SHORTEST_ROW",
                  is_chunked ? 0 : (fewest_points(k, k->reduced) - 1) / (2 * movers) * 2 * movers);
  source_describe(src, "teams of %d threads%s, %d x %d elements a thread%s", parts * tile->members,
                  parts > 1 ? " in a cluster" : "", tile->runs, tile->width,
                  is_chunked ? ", in chunks" : "");
  prefetch_inputs(src, !is_chunked && tile->spacing == 1 && tile->members > WARP_THREADS);
  fill_holes(g, tile);
  /* The skeleton takes each lane through two steps of each scan, and merges their states. */
  int64_t step_size =
      count_of_kind(k, VALUE_SCAN) * (scan_state_bytes(k) > 8 ? scan_state_bytes(k) : 3);
  emit_add_size(&g->core, 20 * step_size, 2 * step_size);
}

const gpu_skeleton gpu_fused_scan = {embedded_cuda_rows, embedded_cuda_fused_scan, fit, size, fill};
