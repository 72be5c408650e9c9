/* How many kernels whole programs need, on a device that computes no values. */
#include "../c/support/network.h"

#include "idle_device.h"

static void start_counting(void) {
  set_variable("STANDIN_MULTIPROCESSORS", "132");
  forget_disk_cache();
  make_device_idle(context);
}

static afc_array stored(afc_dtype dtype, afc_dims shape) {
  return evaluated(afc_zeros(context, dtype, shape));
}

#define EXPR(text, ...) afc_expr(text, AFC_ARRAYS(__VA_ARGS__))

/* ---- Multigrid ---- */

static afc_array relax_twice(afc_array u, afc_array f) {
  static const int starts[][2] = {{1, 1}, {2, 2}, {1, 2}, {2, 1}};
  for (int part = 0; part < 8; part++)
    u = EXPR("u, f, i, j: u[i:-1:2, j:-1:2] = 0.25 * (f[i:-1:2, j:-1:2] + u[i-1:-2:2, j:-1:2]"
             "  + u[i+1::2, j:-1:2] + u[i:-1:2, j-1:-2:2] + u[i:-1:2, j+1::2]); u",
             u, f, afc_int(starts[part % 4][0]), afc_int(starts[part % 4][1]));
  return u;
}

static afc_array grid(int64_t side) { return afc_zeros(context, AFC_F64, AFC_DIMS(side, side)); }

static afc_array v_cycle(afc_array u, afc_array f, int64_t side) {
  u = relax_twice(u, f);
  if (side == 3)
    return u;
  afc_array residual = EXPR("u, f, r: r[1:-1, 1:-1] = f[1:-1, 1:-1] - 4 * u[1:-1, 1:-1]"
                            "  + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]; r",
                            u, f, grid(side));
  afc_array coarse = EXPR("r, c: c[1:-1, 1:-1] = 2 * r[2:-2:2, 2:-2:2] + 0.5 * (r[1:-3:2, 2:-2:2]"
                          "  + r[3:-1:2, 2:-2:2] + r[2:-2:2, 1:-3:2] + r[2:-2:2, 3:-1:2]); c",
                          residual, grid(side / 2 + 1));
  u = EXPR("u, e: u[::2, ::2] += e; u[1::2, ::2] += 0.5 * (e[:-1] + e[1:]);"
           "u[::2, 1::2] += 0.5 * (e[:, :-1] + e[:, 1:]);"
           "u[1::2, 1::2] += 0.25 * (e[:-1, :-1] + e[1:, :-1] + e[:-1, 1:] + e[1:, 1:]); u",
           u, v_cycle(grid(side / 2 + 1), coarse, side / 2 + 1));
  return relax_twice(u, f);
}

static int64_t compiles_of_a_cycle(int64_t side) {
  start_counting();
  afc_array u = grid(side), f = stored(AFC_F64, AFC_DIMS(side, side));
  int64_t before = counter(COMPILES);
  compiles_at_first_launch = 0;
  FOR_PASSES (cycle, 1)
    assert_ok(afc_replace(&u, v_cycle(u, f, side)));
  assert_ok(afc_eval(u));
  return counter(COMPILES) - before;
}

TEST(the_levels_of_a_multigrid_cycle_share_kernels) {
  int64_t small = compiles_of_a_cycle(513);
  assert_between(small, 5, 25);
  assert_between(compiles_of_a_cycle(4097), small, small + 10);
}

TEST(every_segment_is_compiled_before_the_first_runs) {
  compiles_of_a_cycle(129);
  assert_between(counter(PLANS), 5, 20);
  assert_counter(COMPILES, compiles_at_first_launch);
}

/* ---- Models ---- */

enum { HEAD = 64, LIMIT = 256 };

typedef struct model {
  afc_array words, places, square, up, down, gain, turns, keys, values, positions;
} model;

static model new_model(int64_t width) {
  start_counting();
  afc_dims cache = AFC_DIMS(width / HEAD, LIMIT, HEAD);
  return (model){stored(AFC_F32, AFC_DIMS(1000, width)),
                 stored(AFC_F32, AFC_DIMS(LIMIT, width)),
                 stored(AFC_F32, AFC_DIMS(width, width)),
                 stored(AFC_F32, AFC_DIMS(width, 2 * width)),
                 stored(AFC_F32, AFC_DIMS(2 * width, width)),
                 stored(AFC_F32, AFC_DIMS(width)),
                 stored(AFC_F32, AFC_DIMS(LIMIT, HEAD)),
                 stored(AFC_F32, cache),
                 stored(AFC_F32, cache),
                 stored(AFC_I32, AFC_DIMS(LIMIT))};
}

static afc_array embedded(const model *m, int64_t count) {
  static const int32_t tokens[LIMIT];
  return EXPR("w, t: w[t]", m->words, afc_from_host(context, tokens, AFC_I32, AFC_DIMS(count)));
}

static afc_array heads(const model *m, afc_array x) {
  return EXPR("x, w: moveaxis(reshape(x @ w, (x.shape[0], -1, 64)), 0, 1)", x, m->square);
}

static afc_array add_attention(const model *m, afc_array x, afc_array scores, afc_array values) {
  return EXPR("x, s, v, w: e = exp(s - max(s, -1, True));"
              "x + reshape(moveaxis(e / sum(e, -1, True) @ v, 0, 1), x.shape) @ w",
              x, scores, values, m->square);
}

static void encode(const model *m, int64_t length) {
  const char *norm = "x, g: d = x - mean(x, -1, True); d * rsqrt(mean(d * d, -1, True) + 1e-5) * g";
  afc_scope request = afc_scope_begin(context);
  afc_array x = EXPR("x, p: x + p[:x.shape[0]]", embedded(m, length), m->places);
  FOR_PASSES (layer, 2) {
    afc_array scores = EXPR("q, k: q @ k.mT * 0.125", heads(m, x), heads(m, x));
    afc_array y = EXPR(norm, add_attention(m, x, scores, heads(m, x)), m->gain);
    y = EXPR("x, up, down: x + tanh(x @ up) @ down", y, m->up, m->down);
    assert_ok(afc_replace(&x, EXPR(norm, y, m->gain)));
  }
  assert_ok(afc_eval(x));
  afc_scope_end(request);
}

/* Takes `count` tokens into a cache that holds `seen`. */
static void decode(model *m, int64_t count, int64_t seen) {
  const char *norm = "x, g: x * rsqrt(mean(x * x, -1, True) + 1e-5) * g";
  const char *turn = "x, t, at: t = t[at:at + x.shape[1]];"
                     "x * cos(t) + concat((-x[..., 32:], x[..., :32]), -1) * sin(t)";
  const char *append = "cache, new, at: cache[:, at:at + new.shape[1]] = new; cache";
  afc_scope request = afc_scope_begin(context);
  afc_array x = embedded(m, count), at = afc_int(seen), end = afc_int(seen + count);
  FOR_PASSES (layer, 2) {
    afc_array h = EXPR(norm, x, m->gain), q = EXPR(turn, heads(m, h), m->turns, at);
    afc_replace(&m->keys, EXPR(append, m->keys, EXPR(turn, heads(m, h), m->turns, at), at));
    afc_replace(&m->values, EXPR(append, m->values, heads(m, h), at));
    afc_array scores = EXPR("q, k, p, at, n: where(p[:n] <= p[at:n, None], q @ k[:, :n].mT, -inf)",
                            q, m->keys, m->positions, at, end);
    afc_array y = add_attention(m, x, scores, EXPR("v, n: v[:, :n]", m->values, end));
    assert_ok(afc_replace(&x, EXPR("x, h, up, down: g = h @ up; x + g / (1 + exp(-g)) @ down", y,
                                   EXPR(norm, y, m->gain), m->up, m->down)));
  }
  assert_ok(afc_eval(x));
  afc_scope_end(request);
}

/* Each power of two, and the length before it. */
static bool warms_up(int64_t length) {
  return !(length & (length - 1)) || !(length & (length + 1));
}

TEST(an_encoder_compiles_nothing_after_its_warm_up) {
  model m = new_model(256);
  for (int64_t length = 1; length <= LIMIT; length++)
    if (warms_up(length))
      encode(&m, length);
  int64_t warm = counter(COMPILES);
  for (int64_t length = 1; length <= LIMIT; length++) {
    describe_case(format_text("a length of %d", (int)length));
    encode(&m, length);
    assert_counter(COMPILES, warm);
  }
}

static void check_decoder(int64_t width) {
  model m = new_model(width);
  for (int64_t length = 1; length <= LIMIT; length++)
    if (warms_up(length)) {
      decode(&m, length, 0);
      decode(&m, 1, length - 1);
    }
  int64_t warm = counter(COMPILES);
  for (int64_t length = 1; length <= LIMIT; length++) {
    describe_case(format_text("a prompt of %d", (int)length));
    decode(&m, length, 0);
    assert_counter(COMPILES, warm);
    describe_case(format_text("token %d", (int)length));
    decode(&m, 1, length - 1);
    assert_counter(COMPILES, warm);
  }
}

TEST(a_decoder_compiles_nothing_after_its_warm_up) {
  check_decoder(256);
  if (!on_gpu() && !on_standin()) /* a GPU has a kernel for each few rows of a large product */
    check_decoder(1024);
}

TEST(training_compiles_few_kernels) {
  start_counting();
  network n = new_network();
  FOR_PASSES (step, 30)
    train(n.arrays, step);
  assert_between(counter(COMPILES), 5, 25);
}

TEST(a_chain_of_rolls_repeats_a_few_short_kernels) {
  start_counting();
  afc_array y = stored(AFC_F32, AFC_DIMS(64)), x = y;
  for (int pair = 0; pair < 500; pair++)
    x = afc_roll(afc_add(x, y), 1, 0);
  cost chain = cost_of(x);
  assert_between(chain.compiles, 1, 4);
  assert_between(chain.launches, 500 / 40, 500 / 16);
}
