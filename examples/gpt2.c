/* Continues a text with GPT-2, from a folder with config.json, model.safetensors and
 * tokenizer.json. Each token is drawn from the K most likely. gpt2_tokens.py must lie beside the
 * program. */
#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>

#include "gpt2_config.h"
#include "program.h"

static const char usage[] = "Usage: gpt2 FOLDER PROMPT [TOKENS [K [SEED]]]";

enum { MAX_TOKENS = 8192 };

/* What each token hands on: the next one, its position, and for each layer a cache of the keys and
 * the values so far, of the shape (2, heads, room, width / heads). */
enum { TOKEN, POSITION, CACHES, MAX_STATE = CACHES + MAX_LAYERS };

typedef struct weights {
  afc_array weight, bias;
} weights;

typedef struct layer {
  weights before_attention, into_attention, out_of_attention, before_mlp, into_mlp, out_of_mlp;
} layer;

typedef struct model {
  config config;
  afc_array tokens, places; /* their embeddings */
  afc_array outputs;        /* the embeddings that score the next token */
  layer layers[MAX_LAYERS];
  weights last_norm;
} model;

/* Some files have a prefix before every name. */
static const char *prefix_in(afc_context *context, const char *path) {
  afc_set_error_handler(NULL, NULL);
  bool has_prefix = afc_check(afc_load_tensor(context, path, "transformer.ln_f.bias")) == AFC_OK;
  afc_set_error_handler(stop_at_failure, NULL);
  return has_prefix ? "transformer." : "";
}

static afc_array load(afc_context *context, const config *c, const char *path, const char *prefix,
                      const char *part, const char *kind) {
  char name[128];
  snprintf(name, sizeof name, "%s%s.%s", prefix, part, kind);
  afc_array tensor = afc_load_tensor(context, path, name);
  if (c->dtype) {
    afc_replace(&tensor, afc_expr(c->dtype, AFC_ARRAYS(tensor)));
    afc_eval(tensor);
  }
  return tensor;
}

static void check_extent(const char *key, int wanted, afc_array tensor, int axis) {
  if (wanted && wanted != afc_shape(tensor).at[axis])
    errx(1, "\"%s\" is %d in config.json, but the weights have %lld", key, wanted,
         (long long)afc_shape(tensor).at[axis]);
}

static void load_model(afc_context *context, const char *folder, model *m) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/config.json", folder);
  m->config = read_config(path);
  const config *c = &m->config;

  snprintf(path, sizeof path, "%s/model.safetensors", folder);
  const char *top = prefix_in(context, path);
#define LOAD(prefix, part)                                                                       \
  (weights) {                                                                                    \
    load(context, c, path, prefix, part, "weight"), load(context, c, path, prefix, part, "bias") \
  }
  for (int n = 0; n < c->layers; n++) {
    char own[32];
    snprintf(own, sizeof own, "%sh.%d.", top, n);
    m->layers[n] =
        (layer){LOAD(own, "ln_1"), LOAD(own, "attn.c_attn"), LOAD(own, "attn.c_proj"),
                LOAD(own, "ln_2"), LOAD(own, "mlp.c_fc"),    .out_of_mlp = LOAD(own, "mlp.c_proj")};
    check_extent("n_inner", c->inner_width, m->layers[n].into_mlp.weight, 1);
  }
  m->last_norm = LOAD(top, "ln_f");
  m->tokens = load(context, c, path, top, "wte", "weight");
  m->places = load(context, c, path, top, "wpe", "weight");
  m->outputs = c->ties_embeddings ? m->tokens : load(context, c, path, "", "lm_head", "weight");
  check_extent("vocab_size", c->words, m->tokens, 0);
  check_extent("n_embd", c->width, m->tokens, 1);
  check_extent("n_positions", c->positions, m->places, 0);
  if (afc_shape(m->tokens).at[1] % c->heads)
    errx(1, "\"n_head\" is %d in config.json, which does not divide the width", c->heads);
}

static afc_array norm(const model *m, afc_array x, weights w) {
  return afc_expr(
      "x, w, b, e: d = x - mean(x, -1, True); d * rsqrt(mean(d * d, -1, True) + e) * w + b",
      AFC_ARRAYS(x, w.weight, w.bias, afc_float(m->config.epsilon)));
}

static afc_array linear(afc_array x, weights w) {
  return afc_expr("x, w, b: x @ w + b", AFC_ARRAYS(x, w.weight, w.bias));
}

/* `x` has a row for each new token, and `at` has their positions. */
static afc_array attend(const model *m, const layer *l, afc_array x, afc_array at,
                        afc_array *cache) {
  afc_array parts =
      afc_expr("x, heads: permute_dims(reshape(x, (x.shape[0], 3, heads, -1)), (1, 2, 0, 3))",
               AFC_ARRAYS(linear(x, l->into_attention), afc_int(m->config.heads)));
  afc_replace(cache, afc_expr("cache, at, parts: cache[:, :, at] = parts[1:]; cache",
                              AFC_ARRAYS(*cache, at, parts)));
  afc_array queries = afc_index(parts, 0, 0);
  if (m->config.upcasts_attention && afc_dtype_size(afc_dtype_of(queries)) < 4)
    queries = afc_astype(queries, AFC_F32);
  double scale = m->config.scales_by_width ? 1 / sqrt((double)afc_shape(queries).at[2]) : 1;
  scale /= m->config.scales_by_layer ? (double)(l - m->layers + 1) : 1;
  afc_array mixed =
      afc_expr("q, cache, scale, at:"
               "a = attention(q, cache[0], cache[1], scale=scale, causal=True, keys=at[-1] + 1);"
               "reshape(moveaxis(a, 0, 1), (q.shape[1], -1))",
               AFC_ARRAYS(queries, *cache, afc_float(scale), at));
  return linear(afc_astype(mixed, afc_dtype_of(x)), l->out_of_attention);
}

/* Adds tokens to the caches, and gives the last layer's row for each. */
static afc_array read_tokens(const model *m, afc_array tokens, afc_array at, afc_array *caches) {
  afc_array x = afc_expr("words, places, tokens, at: words[tokens] + places[at]",
                         AFC_ARRAYS(m->tokens, m->places, tokens, at));
  for (const layer *l = m->layers; l < m->layers + m->config.layers; l++) {
    x = afc_add(x, attend(m, l, norm(m, x, l->before_attention), at, caches++));
    afc_array inner = linear(norm(m, x, l->before_mlp), l->into_mlp);
    x = afc_add(x, linear(afc_expr(m->config.activation, AFC_ARRAYS(inner)), l->out_of_mlp));
  }
  return x;
}

/* The greatest, after Gumbel's noise is added, is a draw from the softmax. Each position takes its
 * own row of the noise, which is never stored. */
static afc_array draw(afc_array scores, int64_t k, uint64_t seed, afc_array position) {
  if (k == 1)
    return afc_argmax(scores, AFC_ALL_AXES, false);
  afc_selection best = afc_top_k(scores, k, 0, true);
  afc_array noise =
      afc_random_uniform(afc_context_of(scores), seed, AFC_F32, AFC_DIMS(MAX_TOKENS, k));
  return afc_expr("s, i, u, position: i[argmax(s - log(-log(u[position])))]",
                  AFC_ARRAYS(best.values, best.indices, noise, position));
}

static size_t state_count(const model *m) { return CACHES + (size_t)m->config.layers; }

/* The function from one state to the next. The weights are its constants. */
static afc_function compile_step(const model *m, afc_dims cache, int64_t k, uint64_t seed) {
  afc_context *context = afc_context_of(m->tokens);
  afc_array now[MAX_STATE], next[MAX_STATE];
  for (size_t i = 0; i < state_count(m); i++) {
    now[i] = i < CACHES ? afc_placeholder(context, AFC_I64, AFC_NO_DIMS)
                        : afc_placeholder(context, afc_dtype_of(m->tokens), cache);
    next[i] = afc_alias(now[i]);
  }
  afc_array x = read_tokens(m, afc_expand_dims(now[TOKEN], 0), afc_expand_dims(now[POSITION], 0),
                            next + CACHES);
  afc_array scores = afc_matmul(m->outputs, norm(m, afc_index(x, 0, 0), m->last_norm));
  next[TOKEN] = draw(scores, k, seed, now[POSITION]);
  next[POSITION] = afc_add(now[POSITION], afc_int(1));
  return afc_compile(state_count(m), now, state_count(m), next);
}

/* The state at the prompt's last token. Those before it are read all at once. */
static void read_prompt(const model *m, const int32_t *tokens, int64_t count, afc_dims cache,
                        afc_array *state) {
  afc_context *context = afc_context_of(m->tokens);
  state[TOKEN] = afc_int(tokens[count - 1]);
  state[POSITION] = afc_int(count - 1);
  for (size_t i = CACHES; i < state_count(m); i++)
    state[i] = afc_zeros(context, afc_dtype_of(m->tokens), cache);
  if (count == 1)
    return;
  afc_scope scope = afc_scope_begin(context);
  read_tokens(m, afc_from_host(context, tokens, AFC_I32, AFC_DIMS(count - 1)),
              afc_arange(context, 0, (double)count - 1, 1, AFC_I32), state + CACHES);
  afc_scope_end(scope);
}

/* The shell takes the paths and the text from variables, so they need no quoting. */
static FILE *start_tokenizer(const char *folder, const char *text) {
  char program[PATH_MAX] = "";
  if (!realpath("/proc/self/exe", program) || setenv("GPT2_HOME", dirname(program), 1) ||
      setenv("GPT2_FOLDER", folder, 1) || setenv("GPT2_TEXT", text ? text : "", 1))
    err(1, "cannot start the tokenizer");
#define TOKENIZER "python3 \"$GPT2_HOME/gpt2_tokens.py\" \"$GPT2_FOLDER\""
  FILE *pipe = text ? popen(TOKENIZER " \"$GPT2_TEXT\"", "r") : popen(TOKENIZER, "w");
  if (!pipe)
    err(1, "cannot start the tokenizer");
  return pipe;
}

int main(int argc, char **argv) {
  if (argc < 3 || argc > 6)
    stop(usage);
  int64_t wanted = argument(argc, argv, 3, 60, 1, usage), k = argument(argc, argv, 4, 40, 1, usage);
  uint64_t seed = (uint64_t)argument(argc, argv, 5, 0, 0, usage);
  afc_context *context = start();
  static model m;
  load_model(context, argv[1], &m);

  static int32_t tokens[MAX_TOKENS];
  int64_t count = 0;
  FILE *pipe = start_tokenizer(argv[1], argv[2]);
  while (count < MAX_TOKENS && fscanf(pipe, "%d", &tokens[count]) == 1)
    count++;
  if (pclose(pipe) != 0)
    return 1;
  if (!count && (m.config.first_token < 0 || m.config.first_token >= afc_shape(m.tokens).at[0]))
    errx(1, "an empty prompt needs a \"bos_token_id\" in config.json that is one of the tokens");
  if (!count)
    tokens[count++] = m.config.first_token;
  int64_t room = count + wanted;
  if (room > m.config.positions || room > MAX_TOKENS)
    errx(1, "%lld tokens are more than the model has places for", (long long)room);

  afc_dims cache = AFC_DIMS(2, m.config.heads, room, afc_shape(m.tokens).at[1] / m.config.heads);
  stopwatch watch = {.start = milliseconds()};
  afc_function step = compile_step(&m, cache, k, seed);
  afc_array state[MAX_STATE], next[MAX_STATE];
  read_prompt(&m, tokens, count, cache, state);
  do {
    afc_scope scope = afc_scope_begin(context);
    afc_call(step, state_count(&m), next, state_count(&m), state);
    for (size_t i = 0; i < state_count(&m); i++)
      afc_replace(&state[i], next[i]); /* before any is read, so the caches are updated in place */
    tokens[count++] = (int32_t)item(state[TOKEN]);
    afc_scope_end(scope);
    end_round(&watch);
  } while (count < room && tokens[count - 1] != m.config.last_token);

  pipe = start_tokenizer(argv[1], NULL);
  for (int64_t i = 0; i < count; i++)
    fprintf(pipe, "%d\n", tokens[i]);
  return pclose(pipe) != 0 || finish(context, &watch, "A token");
}
