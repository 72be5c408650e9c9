/* What index arithmetic costs on this device: five adds, each with 32- and 64-bit indices, plain
 * division and multiply-and-shift, and scalar and vector access. */
#include "problems/problem.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
  const char *name;
} cases[] = {{"add"}, {"bcast_add"}, {"bcast_odd"}, {"tile_2d"}, {"bcast_4d"}};

static const column columns[] = {
    {"name", "workload", -9, 0},     {"access", "access", -6, 0}, {"division", "division", -8, 0},
    {"index_bits", "bits", 4, 0},    {"us", "us", 8, 1},          {"gbps", "GB/s", 5, 0},
    {"copy_percent", "%copy", 5, 1}, {"registers", "regs", 4, 0}, {.key = NULL}};

/* Registers per thread, as afc_explain gives them. It gives none on the CPU. */
static double count_registers(const problem *p) {
  static const char label[] = "registers: ";
  char *text;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  if (!out)
    die("out of memory");
  afc_array outputs[MAX_OUTPUTS];
  afc_scope scope = afc_scope_begin(p->bench->context);
  problem_record(p, outputs);
  require(afc_explain(outputs[0], NULL, out));
  require(afc_scope_end(scope));
  fclose(out);
  const char *line = strstr(text, label);
  double registers = line ? strtod(line + strlen(label), NULL) : NAN;
  free(text);
  return registers;
}

static void run_form(problem *p, bool scalar, bool plain, int bits) {
  bench *b = p->bench;
  require(afc_set_option(b->context, AFC_OPTION_SCALAR_ACCESS, scalar));
  require(afc_set_option(b->context, AFC_OPTION_PLAIN_DIVISION, plain));
  require(afc_set_option(b->context, AFC_OPTION_INDEX_BITS, bits));
  results_text(&b->results, "name", p->name);
  results_text(&b->results, "access", scalar ? "scalar" : "vector");
  results_text(&b->results, "division", plain ? "plain" : "multiply");
  double seconds;
  if (problem_check(p) && problem_time(p, &seconds)) {
    problem_report(p, seconds);
    results_number(&b->results, "registers", count_registers(p));
  }
  results_end_row(&b->results, true);
}

int main(int argc, char **argv) {
  bench b = {.name = "index_types",
             .summary = "Times five adds with {scalar, vector} access x {plain division, multiply\n"
                        "and shift} x {32, 64}-bit indices.",
             .columns = columns,
             .batch_us = 8000};
  bool chosen[COUNT(cases)];
  int64_t shrink = 1;
  const flag flags[] = {{"rows", "The adds to run", .list = CHOICES(cases, chosen)},
                        SHRINK_FLAG(shrink),
                        BATCH_FLAG(b),
                        END_OF_FLAGS};
  bench_parse(&b, flags, argc, argv);
  bench_start(&b);
  for (int i = 0; i < COUNT(cases); i++) {
    if (!chosen[i])
      continue;
    const char *name = cases[i].name;
    const workload *w = strcmp(name, bcast_4d.name) == 0 ? &bcast_4d : find_workload(name);
    problem p;
    if (problem_make(&p, &b, w, (variation){.shrink = shrink})) {
      for (int form = 0; form < 8; form++)
        run_form(&p, !(form & 4), !(form & 2), form & 1 ? 64 : 32);
    } else {
      results_text(&b.results, "name", name);
      results_end_row(&b.results, true);
    }
    problem_free(&p);
  }
  return bench_finish(&b);
}
