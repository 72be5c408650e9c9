/* Shares a product of a batched kernel among the threads. Each keeps a few rows by a few columns in
 * its registers. Shared memory is the limit, so this tries each shape, and each order of the
 * threads, and takes the one that has the fewest turns at its banks. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/emit/batched.h"

enum {
  MAX_THREAD_SIDE = 8,
  MAX_SUM_WORDS = 32,
  MAX_UNROLLED_TERMS = 192,
  BUSY_WEIGHT = 4,       /* of a warp that works, beside one that waits */
  MAX_LOADED_AHEAD = 32, /* words */
  SCHEDULERS = 4,        /* of a multiprocessor, which share one path to shared memory */
};

typedef struct small_product {
  tile_loops loops, depth;
  int places[2]; /* of the rows and the columns among the loops */
  int words, threads;
} small_product;

/* A thread's rows, or its columns. */
typedef struct side {
  int count, run;
  int groups; /* of so many, along the loop */
} side;

typedef struct sharing {
  side sides[2];
  /* These count the threads. Along one of the first, a group's offsets are in the strides, and in
   * the second its number is. */
  tile_loops offsets, groups;
} sharing;

/* How many elements along the loop one access of the operand can take. */
static int run_along(const small_product *p, const tile_loop *along, int operand) {
  int64_t multiples = along->strides[operand] == 1 ? along->extent : 1;
  for (const tile_loops *loops = &p->loops; loops; loops = loops == &p->loops ? &p->depth : NULL)
    for (const tile_loop *loop = loops->at; loop < loops->at + loops->count; loop++)
      multiples |= loop == along ? 0 : loop->strides[operand];
  return shared_power_of_two(multiples, VECTOR_BYTES / 4 / p->words);
}

static int depth_run(const small_product *p, int operand) {
  return run_along(p, &p->depth.at[p->depth.count - 1], operand);
}

/* Adds a loop over the threads, for `count` groups of a side that are `step` groups apart. */
static void add_loop(sharing *s, const small_product *p, int place, int64_t count, int step) {
  tile_loop offset = p->loops.at[place], group = {count, {0}};
  offset.extent = count;
  for (int which = OF_LEFT; which <= OF_RIGHT; which++)
    for (int operand = OF_LEFT; operand <= OF_RESULT && place == p->places[which]; operand++) {
      offset.strides[operand] *= (int64_t)step * s->sides[which].run;
      group.strides[which] = step;
    }
  s->offsets.at[s->offsets.count++] = offset;
  s->groups.at[s->groups.count++] = group;
}

/* In the result's order, or the opposite. With `pairs`, two neighbouring groups of the innermost
 * loop come last, after the next loop, so that four neighbouring threads make a square. */
static void order_threads(sharing *s, const small_product *p, bool is_reversed, bool pairs) {
  int64_t counts[COUNT_OF(p->loops.at)];
  int order[COUNT_OF(p->loops.at)], rank = 0;
  for (int i = 0; i < p->loops.count; i++) {
    int place = is_reversed ? p->loops.count - 1 - i : i;
    counts[place] = place == p->places[OF_LEFT]    ? s->sides[OF_LEFT].groups
                    : place == p->places[OF_RIGHT] ? s->sides[OF_RIGHT].groups
                                                   : p->loops.at[place].extent;
    order[rank] = place;
    rank += counts[place] > 1;
  }
  int last = rank > 1 ? order[rank - 1] : -1;
  pairs &= rank > 1 && (last == p->places[OF_LEFT] || last == p->places[OF_RIGHT]) &&
           counts[last] % 2 == 0;
  s->offsets.count = s->groups.count = 0;
  for (int i = 0; i < rank - pairs; i++) {
    if (pairs && i == rank - 2)
      add_loop(s, p, last, counts[last] / 2, 2);
    add_loop(s, p, order[i], counts[order[i]], 1);
  }
  if (pairs)
    add_loop(s, p, last, 2, 1);
}

/* The turns that the first warp takes for one access of so many words a thread. It goes in as many
 * parts as a thread has words, or half as many if the threads read the same in pairs. Each part
 * takes as many turns as the most different elements in one bank. */
static int turns_of(const tile_loops *threads, int operand, int element_words, int run) {
  int64_t offsets[WARP_THREADS] = {0};
  bool has_twins[2] = {true, true};
  for (int lane = 0; lane < WARP_THREADS; lane++) {
    for (int64_t i = threads->count - 1, rest = lane; i >= 0; rest /= threads->at[i--].extent)
      offsets[lane] += rest % threads->at[i].extent * threads->at[i].strides[operand] / run;
    for (int bit = 0; bit < 2; bit++)
      has_twins[bit] &= offsets[lane] == offsets[lane & ~(1 << bit)];
  }
  int words = element_words * run, banks = WARP_THREADS / words, turns = 0;
  int part = words > 1 && (has_twins[0] || has_twins[1]) ? 2 * banks : banks;
  for (int start = 0; start < WARP_THREADS; start += part) {
    int in_bank[WARP_THREADS] = {0}, most = 0;
    for (int lane = start; lane < start + part; lane++) {
      int first = start;
      while (offsets[first] != offsets[lane])
        first++;
      most = (int)max64(most, in_bank[offsets[lane] % banks] += first == lane);
    }
    turns += most;
  }
  return turns;
}

/* In turns at issuing an instruction. A warp that waits for the others costs something too. */
static int64_t cost_of(const sharing *s, const small_product *p) {
  int64_t sums = (int64_t)s->sides[OF_LEFT].count * s->sides[OF_RIGHT].count;
  int64_t steps = loops_points(&p->depth), turns = 0, issued = steps * sums * p->words;
  int stored_run = 1;
  for (int which = OF_LEFT; which <= OF_RIGHT; which++) {
    const side *own = &s->sides[which];
    int run = (int)max64(own->run, depth_run(p, which));
    turns += steps * own->count / run * turns_of(&s->offsets, which, p->words, run);
    issued += steps * own->count / run;
    stored_run *= (int)min64(own->run, run_along(p, &p->loops.at[p->places[which]], OF_RESULT));
  }
  turns += sums / stored_run * turns_of(&s->offsets, OF_RESULT, p->words, stored_run);
  int64_t threads = loops_points(&s->offsets);
  int64_t warps = BUSY_WEIGHT * round_up(threads, WARP_THREADS) + round_up(threads, p->threads);
  return warps * (SCHEDULERS * turns + issued + 8L * s->offsets.count);
}

static side side_of(const small_product *p, int which, int wanted) {
  const tile_loop *loop = &p->loops.at[p->places[which]];
  int run = shared_power_of_two(wanted, run_along(p, loop, which));
  int64_t count = round_up(ceil_div(loop->extent, ceil_div(loop->extent, wanted)), run);
  return (side){(int)count, run, (int)ceil_div(loop->extent, count)};
}

static sharing cheapest_sharing(const small_product *p) {
  sharing best = {0};
  int64_t least = INT64_MAX;
  for (int rows = 1; rows <= MAX_THREAD_SIDE; rows++)
    for (int columns = 1; columns <= MAX_THREAD_SIDE && rows * columns * p->words <= MAX_SUM_WORDS;
         columns++) {
      sharing s = {.sides = {side_of(p, OF_LEFT, rows), side_of(p, OF_RIGHT, columns)}};
      for (int way = 0;
           way < 4 && s.sides[OF_LEFT].count == rows && s.sides[OF_RIGHT].count == columns; way++) {
        order_threads(&s, p, way & 1, way & 2);
        int64_t cost = cost_of(&s, p);
        best = cost < least ? s : best;
        least = min64(least, cost);
      }
    }
  return best;
}

/* The compiler makes the loads along the depth for all of them at once, which takes registers. */
static int unrolled_steps(const small_product *p, const sharing *s) {
  int64_t most = MAX_UNROLLED_TERMS / (s->sides[OF_LEFT].count * s->sides[OF_RIGHT].count);
  int64_t steps = loops_points(&p->depth), run = 1, words = 0;
  for (int which = OF_LEFT; which <= OF_RIGHT; which++) {
    run = max64(run, depth_run(p, which));
    words += depth_run(p, which) > 1 ? s->sides[which].count * p->words : 0;
  }
  most = words ? min64(most, MAX_LOADED_AHEAD / words) : most;
  return (int)(run * ceil_div(steps / run, ceil_div(steps / run, max64(most / run, 1))));
}

/* Where the thread's matrix starts. The skeleton adds the offsets of its groups. */
static void write_origin(const sharing *s, int operand, int tile, text *out) {
  tile_loops loops = s->offsets;
  for (int i = 0; i < loops.count; i++)
    if (s->groups.at[i].strides[OF_LEFT] || s->groups.at[i].strides[OF_RIGHT])
      loops.at[i].strides[operand] = 0;
  text_printf(out, "tile%d + (", tile);
  write_tile_offset(&loops, operand, "item", out);
  text_add(out, ")");
}

void write_batched_product(emitter *e, const tile *t, text *out) {
  const kernel *k = e->source.kernel;
  const batched *b = &e->source.schedule->batched;
  small_product p = {product_loops(k, b, t, t->axes), product_loops(k, b, t, t->depth),
                     .words = dtype_bytes(t->dtype) / 4, tiling_of(e->source.schedule)->threads};
  p.places[OF_LEFT] = loop_without(&p.loops, OF_RIGHT, -1);
  p.places[OF_RIGHT] = loop_without(&p.loops, OF_LEFT, p.places[OF_LEFT]);
  sharing s = cheapest_sharing(&p);
  text_printf(out, "ROLLED for (u32 item = threadIdx.x; item < %d; item += THREADS) {\n",
              (int)loops_points(&s.offsets));
  text_printf(out, "  sums<%s, %d", element_type(t->dtype), t->is_fused);
  for (int which = OF_LEFT; which <= OF_RIGHT; which++) {
    const tile_loop *loop = &p.loops.at[p.places[which]];
    text_printf(out, ", side<%d, %d, %d, %d, %d>", (int)loop->extent, s.sides[which].count,
                s.sides[which].run, (int)loop->strides[which], (int)loop->strides[OF_RESULT]);
  }
  text_add(out, "> own = {};\n");
  for (int which = OF_LEFT; which <= OF_RIGHT; which++) {
    text_printf(out, "  own.%s.group = ", which ? "columns" : "rows");
    write_tile_offset(&s.groups, which, "item", out);
    text_add(out, ";\n");
  }
  int steps = (int)loops_points(&p.depth), sums = s.sides[OF_LEFT].count * s.sides[OF_RIGHT].count;
  int unrolled = unrolled_steps(&p, &s);
  text_printf(out, "#pragma unroll %d\n  for (int step = 0; step < %d; step++)\n    own.add(",
              unrolled, steps);
  for (int which = OF_LEFT; which <= OF_RIGHT; which++) {
    write_origin(&s, which, t->factors[which].tile, out);
    text_add(out, " + (");
    write_tile_offset(&p.depth, which, "step", out);
    text_add(out, which ? "));\n  own.put(" : "), ");
  }
  write_origin(&s, OF_RESULT, (int)(t - b->tiles), out);
  text_add(out, ");\n}\n");
  emit_add_size(e, (int64_t)(unrolled + 1) * sums, 0);
}
