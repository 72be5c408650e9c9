"""Each benchmark runs, saves sound results, refuses bad flags and notices a wrong answer."""

import csv
import ctypes.util
import json
import shutil

import pytest

from bench_runs import BUILD, C_PROGRAMS, FAULTS, ROOT, TINY_FLAGS, execute, on_gpu, run, tiny


def test_every_program_is_covered_here():
    assert {path.stem for path in (ROOT / "bench").glob("*.c")} == set(C_PROGRAMS)


@pytest.mark.parametrize(
    "name, cpu_rows, gpu_rows, figure",
    [
        ("batched_add", 4, 4, "gbps"),
        ("index_types", 8, 8, "copy_percent"),
        ("library_calls", 21, 21, "us"),
        ("texts", 3, 3, "ratio"),
        ("loop_kernels", 3, 3, "ratio"),
        ("checks", 1, 1, "ratio"),
        ("builds", 1, 1, "ratio"),
        ("sweep", 7, 7, "us"),
        ("scaling", 2, 2, "us_1"),
        ("graph_size", 4, 4, "record_ns"),
        ("loops", 4, 4, "time_ratio"),
        ("calls", 8, 8, "whole_us"),
        ("stencil_loops", 2, 2, "speedup"),
        ("stream", 14, 14, "native_percent"),
        ("saxpy", 3, 3, "native_gbps"),
        ("tropical", 4, 4, "device_us"),
    ],
)
def test_runs_and_saves_its_rows(name, cpu_rows, gpu_rows, figure):
    saved = tiny(name)
    assert saved["benchmark"] == name and saved["copy_gbps"] > 0
    assert len(saved["rows"]) == (gpu_rows if on_gpu() else cpu_rows)
    assert all(row[figure] > 0 for row in saved["rows"])


@pytest.mark.parametrize("name", [*C_PROGRAMS, "workloads"])
def test_has_help_and_refuses_an_unknown_flag_or_device(name):
    assert "--device" in run(name, "--help").stdout
    refused = run(name, "--frobnicate")
    assert refused.returncode == 2 and "--frobnicate" in refused.stderr
    refused = run(name, "--device=abacus")
    assert refused.returncode == 1 and "abacus" in refused.stderr


@pytest.mark.parametrize(
    "name, flag, cause",
    [
        ("workloads", "--rows=add,nothing", "'nothing'"),
        ("index_types", "--rows=add,nothing", "'nothing'"),
        ("index_types", "--rows=", "needs a value"),
        ("tropical", "--index_bits=48", "0, 32 or 64"),
        ("tropical", "--csv=1", "takes no value"),
        ("stream", "--array-size=12x", "'12x'"),
        ("stream", "--array-size=99999999999999999999", "whole number"),
        ("stream", "--array-size=200000000000", "do not fit"),
        ("stream", "--number-runs=1", "from 2"),
        ("stream", "--run-kernels=copy", "all, triad or nstream"),
        ("stream", "--save=/proc/nowhere/x", "/proc/nowhere/x.json"),
        ("saxpy", "--first=200", "greater than --last"),
        ("batched_add", "--benchmark_frobnicate=1", "--benchmark_frobnicate"),
        ("batched_add", "--benchmark_filter=nothing", "nothing"),
    ],
)
def test_names_the_cause_of_a_bad_value(name, flag, cause):
    refused = run(name, flag)
    assert refused.returncode in (1, 2) and cause in refused.stderr


@pytest.mark.parametrize(
    "name, flags, fault",
    [
        ("batched_add", ["--benchmark_filter=broadcast.*N:512/batch:2$"], "afc_add"),
        ("index_types", [], "afc_add"),
        ("workloads", ["--rows=add"], "a + b"),
        ("checks", [], "'raise'"),
        ("library_calls", [], "fft"),
        ("graph_size", [], "afc_add"),
        ("loops", ["--rows=sweep"], "a[i] + 1"),
        ("loops", ["--rows=heston"], "0.04 - v"),
        ("calls", ["--rows=call_literal"], "+ rise"),
        ("calls", ["--rows=until"], "+ rise"),
        ("stream", ["--run-kernels=triad", "--dtypes=f32"], "afc_add"),
        ("saxpy", [], "x + y"),
        ("texts", [], "tanh"),
        ("tropical", ["--products=min_plus"], "+ b"),
    ],
)
def test_a_wrong_result_fails_the_run(name, flags, fault):
    broken = run(name, *TINY_FLAGS[name], *flags, fault=fault)
    assert broken.returncode == 1
    assert any("wrong result" in row.get("failed", "") for row in broken.saved["rows"])


def test_no_loop_is_planned_after_its_second_pass():
    assert [row["late_plans"] for row in tiny("loops")["rows"]] == [0] * 4


def test_each_link_of_calls_is_one_kernel():
    kernels = {row["name"]: row["launches"] for row in tiny("calls")["rows"]}
    names = "call_input", "call_constants", "step_of_1", "step_of_2", "step_of_8"
    assert [kernels[name] for name in names] == [3, 3, 1, 2, 8]


def test_a_wrong_dot_fails_stream():
    broken = run("stream", *TINY_FLAGS["stream"], "--dtypes=f32", fault="afc_sum")
    assert broken.returncode == 1 and broken.stderr.count("FAILED") == 1
    assert [row["name"] for row in broken.saved["rows"] if "failed" in row] == ["Dot"]


def test_an_unsynced_timing_fails_on_a_gpu():
    if not on_gpu():
        pytest.skip("work on the CPU is done when the call returns")
    flags = ["--rows=saxpy", "--batch_us=20", "--no_first_calls"]
    broken = run("workloads", *flags, fault="afc_sync")
    assert broken.returncode == 1 and "physical limit" in broken.saved["rows"][0]["failed"]


def test_only_the_materialized_tile_allocates():
    rows = {row["variant"]: row for row in tiny("batched_add")["rows"]}
    assert rows["tile"]["name"] == "A[N,N,batch]+tile(B)/f32/N:512/batch:2"
    allocated = {variant: row["alloc_megabytes"] for variant, row in rows.items()}
    one_array = 512 * 512 * 2 * 4 / 1e6
    assert allocated == {"plain": 0, "broadcast": 0, "tile": 0, "eval(tile)": one_array}


def test_batched_add_answers_in_a_few_lines():
    process = run("batched_add", AFC_MEMORY_LIMIT="7000000")
    assert process.returncode == 0, process.stderr
    assert len(process.stdout.splitlines()) <= 12 and len(process.saved["rows"]) == 72
    assert "and saves 2 MB" in process.stdout and "With 64-bit indices" in process.stdout


def test_batched_add_prints_google_benchmarks_json():
    flags = [*TINY_FLAGS["batched_add"], "--benchmark_format=json", "--index_bits=64"]
    cases = json.loads(run("batched_add", *flags).stdout)["benchmarks"]
    assert [(case["time_unit"], case["index_bits"]) for case in cases] == [("us", 64)] * 4
    assert all(case["GB/s"] > 0 and case["peak_megabytes"] > 4 for case in cases)


@pytest.mark.parametrize(
    "name, flags", [("batched_add", []), ("workloads", ["--rows=add", "--shrink=1"])]
)
def test_a_case_that_is_too_big_is_skipped_with_the_reason(name, flags):
    process = run(name, *TINY_FLAGS[name], *flags, AFC_MEMORY_LIMIT="3000000")
    assert process.returncode == 0, process.stderr
    assert process.saved["rows"] and all(row["skipped"] for row in process.saved["rows"])


def test_index_types_runs_every_form():
    rows = tiny("index_types")["rows"]
    assert len({(row["access"], row["division"], row["index_bits"]) for row in rows}) == 8
    assert all(bool(row["registers"]) == on_gpu() for row in rows)


def test_csv_is_all_that_reaches_standard_output():
    flags = [*TINY_FLAGS["stream"], "--csv", "--run-kernels=nstream"]
    rows = list(csv.DictReader(run("stream", *flags).stdout.splitlines()))
    assert [(row["name"], float(row["megabytes"])) for row in rows] == [
        ("NStream", 4 * 10007 * 4 / 1e6),
        ("NStream", 4 * 10007 * 8 / 1e6),
    ]


def test_op_costs_measures_a_gpu_or_says_that_there_is_none():
    if on_gpu():
        assert [row["per_clock"] > 0 for row in tiny("op_costs")["rows"]] == [True] * 5
    process = run("op_costs", "--device=cpu")
    assert process.returncode == 0 and "GPU" in process.stdout and not process.saved


@pytest.mark.skipif(
    not (shutil.which("cuobjdump") and ctypes.util.find_library("nvrtc")),
    reason="needs NVRTC and cuobjdump",
)
def test_the_compiler_keeps_the_operations_of_op_costs():
    process = execute(BUILD / "bench" / "op_costs", "--sass=90")
    assert process.returncode == 0, process.stderr


@pytest.mark.skipif(not (BUILD / "bench" / "ranks").exists(), reason="built without MPI")
def test_ranks_runs_and_notices_a_wrong_result(tmp_path):
    command = ["mpirun", "-n", "2", BUILD / "bench" / "ranks", "--side=64", "--copy_mib=1"]
    process = execute(*command, f"--save={tmp_path}/run")
    assert process.returncode == 0, process.stderr
    rows = json.loads((tmp_path / "run.json").read_text())["rows"]
    assert [row["ranks"] for row in rows if row["us"] > 0] == [1, 1, 2, 2, 2, 2, 2]
    broken = execute(
        *command, f"--save={tmp_path}/run", LD_PRELOAD=str(FAULTS), BENCH_FAULT="afc_add"
    )
    assert broken.returncode != 0 and "wrong result" in broken.stderr
