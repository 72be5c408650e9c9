// The C face of Google Benchmark, and the only C++ among the benchmarks.
#include "google_benchmark.h"

#include <benchmark/benchmark.h>

struct gbench_state {
  benchmark::State &state;
};

void gbench_initialize(int *argc, char **argv) { benchmark::Initialize(argc, argv); }

void gbench_register(const char *name, void (*run)(gbench_state *, void *), void *argument,
                     double min_seconds) {
  auto body = [=](benchmark::State &state) {
    gbench_state wrapped{state};
    run(&wrapped, argument);
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns what it allocates
  auto *registered = benchmark::RegisterBenchmark(name, body)->Unit(benchmark::kMicrosecond);
  if (min_seconds > 0)
    registered->MinTime(min_seconds);
}

struct silence : benchmark::BenchmarkReporter {
  bool ReportContext(const Context &) override { return true; }
  void ReportRuns(const std::vector<Run> &) override {}
};

bool gbench_run(bool is_quiet) {
  silence quiet;
  size_t matched =
      is_quiet ? benchmark::RunSpecifiedBenchmarks(&quiet) : benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return matched > 0;
}

bool gbench_keep_running(gbench_state *state) { return state->state.KeepRunning(); }

void gbench_set_counter(gbench_state *state, const char *name, double value) {
  state->state.counters[name] = value;
}

void gbench_skip(gbench_state *state, const char *reason) { state->state.SkipWithError(reason); }
