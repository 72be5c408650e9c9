/* Sizes a workload, makes its inputs, checks it and times it. */
#include "problem.h"

#include "harness/die.h"
#include "harness/timing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_EXTENT = 4, CPU_SHRINK = 8 };

static bool is_prime(int64_t n) {
  for (int64_t factor = 2; factor * factor <= n; factor++)
    if (n % factor == 0)
      return false;
  return true;
}

static void choose_extents(const problem *p, int64_t *extents) {
  const workload *w = p->workload;
  bool cpu_has_own = !p->bench->on_gpu && w->cpu_extents[0];
  memcpy(extents, cpu_has_own ? w->cpu_extents : w->extents, sizeof w->extents);
  double shrink = fmax(p->variation.shrink, 1) * (p->bench->on_gpu || cpu_has_own ? 1 : CPU_SHRINK);
  for (int i = 0; i < MAX_EXTENTS && extents[i]; i++) {
    /* The slowest axes shrink first, so that rows keep their length. */
    double factor = fmin(shrink, (double)extents[i] / LEAST_EXTENT);
    shrink /= factor;
    int64_t enlarge = i == 0 && p->variation.enlarge ? p->variation.enlarge : 1;
    extents[i] = llround(extents[i] / factor) * enlarge + p->variation.grow;
    while (p->variation.prime && !is_prime(extents[i]))
      extents[i]--;
  }
}

static int64_t symbol_value(char symbol, const int64_t *extents) {
  return symbol >= 'a' ? extents[symbol - 'a'] : symbol - '0';
}

static afc_dims parse_shape(const char *text, const int64_t *extents) {
  afc_dims shape = AFC_NO_DIMS;
  for (char joiner = ','; *text; text++) {
    if (strchr(",*/+-", *text))
      joiner = *text;
    else if (joiner == ',')
      shape.at[shape.count++] = symbol_value(*text, extents);
    else if (joiner == '*')
      shape.at[shape.count - 1] *= symbol_value(*text, extents);
    else if (joiner == '/')
      shape.at[shape.count - 1] /= symbol_value(*text, extents);
    else
      shape.at[shape.count - 1] += (joiner == '+' ? 1 : -1) * symbol_value(*text, extents);
  }
  return shape;
}

static double bytes_of(afc_dtype dtype, afc_dims shape) {
  return (double)afc_dtype_size(dtype) * element_count(shape);
}

static afc_dtype dtype_named(const char *name, afc_dtype otherwise) {
  afc_dtype dtype = AFC_BOOL;
  while (name && strcmp(afc_dtype_name(dtype), name) != 0)
    dtype++;
  return name ? dtype : otherwise;
}

static void solve(problem *p) {
  const workload *w = p->workload;
  p->solution = calloc(element_count(w->output_shape ? p->output_shape : p->inputs[0].spec.shape),
                       sizeof(double));
  if (!p->solution)
    die("out of memory");
  int64_t count = w->solve(p->inputs, p->solution);
  if (!w->output_shape) {
    p->output_shape = AFC_DIMS(count);
    p->bytes += bytes_of(p->dtype, p->output_shape);
  }
}

bool problem_make(problem *p, bench *b, const workload *w, variation v) {
  *p = (problem){.bench = b, .workload = w, .variation = v, .output_count = 1 + w->extra_outputs};
  snprintf(p->name, sizeof p->name, "%s%s%s", w->name, v.name ? "/" : "", v.name ? v.name : "");
  int64_t extents[MAX_EXTENTS];
  choose_extents(p, extents);
  afc_dtype dtype = v.retyped ? v.dtype : w->dtype;
  p->dtype = dtype_named(w->output_dtype, dtype);
  p->output_shape = w->output_shape ? parse_shape(w->output_shape, extents) : AFC_DIMS(0);
  p->bytes = p->output_count * bytes_of(p->dtype, p->output_shape);
  if (w->bound == BOUND_ARITHMETIC)
    p->operations = 2.0 * extents[0] * extents[1] * extents[2];

  input_spec specs[MAX_INPUTS];
  int count = 0;
  for (const operand *o = w->inputs; o < w->inputs + COUNT(w->inputs) && o->shape;
       o += ++count >= o->copies) {
    specs[count] =
        (input_spec){.seed = count + 1,
                     .dtype = dtype_named(o->dtype, dtype),
                     .shape = parse_shape(o->shape, extents),
                     .low = o->low,
                     .high = o->below ? (double)parse_shape(o->below, extents).at[0] : o->high,
                     .pattern = count ? o->pattern : v.pattern,
                     .has_no_period = o->has_no_period,
                     .unaligned = v.unaligned,
                     .column_major = v.reversed,
                     .swap_last_two = v.transposed && count == 0};
    p->bytes += bytes_of(specs[count].dtype, specs[count].shape);
  }
  p->input_count = count;
  bool ok = bench_fits(b, p->name, p->bytes);
  for (int i = 0; i < count && ok; i++)
    ok = bench_ok(b, p->name, input_make(&p->inputs[i], b->context, specs[i]));
  if (ok && w->solve)
    solve(p);
  return ok;
}

void problem_free(problem *p) {
  for (int i = 0; i < p->input_count; i++)
    input_free(&p->inputs[i]);
  free(p->solution);
  require(afc_trim(p->bench->context));
}

void problem_record(const problem *p, afc_array *outputs) {
  afc_array inputs[MAX_INPUTS];
  for (int i = 0; i < p->input_count; i++)
    inputs[i] = p->inputs[i].array;
  p->workload->record(inputs, outputs);
  for (int i = 0; i < p->output_count && p->variation.reversed; i++)
    outputs[i] = reversed_axes(outputs[i]);
}

/* One call as a user would make it: record, allocate, launch and release. */
static afc_status call(void *state) {
  const problem *p = state;
  afc_array outputs[MAX_OUTPUTS];
  afc_scope scope = afc_scope_begin(p->bench->context);
  problem_record(p, outputs);
  afc_status status = afc_eval_many(p->output_count, outputs);
  afc_scope_end(scope);
  return status;
}

typedef struct output {
  const problem *problem;
  int index;
} output;

static double reference_value(const void *state, const int64_t *at) {
  const output *o = state;
  const problem *p = o->problem;
  afc_dims position = {.count = p->output_shape.count};
  memcpy(position.at, at, position.count * sizeof *at);
  if (p->variation.reversed)
    position = reversed_dims(position);
  if (p->solution)
    return p->solution[position.count == 2 ? position.at[0] * p->output_shape.at[1] + position.at[1]
                                           : position.at[0]];
  double values[MAX_OUTPUTS];
  p->workload->reference(p->inputs, position.at, values);
  return values[o->index];
}

bool problem_check(problem *p) {
  bench *b = p->bench;
  afc_context *context = b->context;
  require(afc_trim(context));
  if (!bench_ok(b, p->name, poison_pool(context, p->output_count, p->dtype, p->output_shape)))
    return false;
  int64_t compiles = afc_get_counter(context, AFC_COUNTER_COMPILES);
  int64_t launches = afc_get_counter(context, AFC_COUNTER_LAUNCHES);

  afc_array outputs[MAX_OUTPUTS];
  double start = now();
  afc_scope scope = afc_scope_begin(context);
  problem_record(p, outputs);
  bool ok = bench_ok(b, p->name, afc_eval_many(p->output_count, outputs)) &&
            bench_ok(b, p->name, afc_sync(context));
  p->call_seconds = now() - start;
  p->compiles = afc_get_counter(context, AFC_COUNTER_COMPILES) - compiles;
  p->launches = afc_get_counter(context, AFC_COUNTER_LAUNCHES) - launches;
  p->index_bits = afc_get_counter(context, AFC_COUNTER_INDEX_BITS);
  p->peak_bytes = afc_get_counter(context, AFC_COUNTER_BYTES_PEAK);

  afc_dims shape = p->variation.reversed ? reversed_dims(p->output_shape) : p->output_shape;
  for (int i = 0; i < p->output_count && ok; i++) {
    expectation want = {p->dtype, shape, p->workload->scale, reference_value, &(output){p, i}};
    ok = check_result(b, p->name, outputs[i], want, &p->samples[i]);
  }
  afc_scope_end(scope);
  return ok;
}

bool problem_time(problem *p, double *seconds) {
  if (!bench_ok(p->bench, p->name, time_job(p->bench, (job){call, p, .native = false}, seconds)))
    return false;
  check_physical(p->bench, p->name, *seconds, p->bytes, p->operations);
  return true;
}

double problem_report(const problem *p, double seconds) {
  results *r = &p->bench->results;
  double share =
      p->workload->bound == BOUND_MEMORY ? p->bytes / seconds / p->bench->copy_rate : NAN;
  results_number(r, "megabytes", p->bytes / 1e6);
  results_number(r, "us", 1e6 * seconds);
  results_number(r, "gbps", p->bytes / seconds / 1e9);
  results_number(r, "copy_percent", 100 * share);
  results_number(r, "launches", p->launches);
  results_number(r, "index_bits", p->index_bits);
  return share;
}
