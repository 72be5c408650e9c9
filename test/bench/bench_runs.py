"""Runs the benchmarks of $AFC_BUILD_DIR at tiny sizes, on the device that $AFC_DEVICE names."""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("AFC_BUILD_DIR", ROOT / "build" / "release")).resolve()
SCRATCH = tempfile.TemporaryDirectory(prefix="afc-bench-test-")
SAVED = Path(SCRATCH.name)
sys.path.insert(0, str(ROOT / "bench" / "python"))

from catalog import FIELD_ROWS, WORKLOADS  # noqa: E402

# The rows of other fields would take another minute to compile.
TRIED_ROWS = [name for name in WORKLOADS if name not in FIELD_ROWS]
SMALL = ["--shrink=2000", "--batch_us=50"]
SWEPT = "prime,unaligned,reversed,random,descending"
C_PROGRAMS = {
    "batched_add": ["--benchmark_filter=N:512/batch:2$", "--benchmark_min_time=0.001"],
    "index_types": [*SMALL, "--rows=bcast_4d"],
    "texts": SMALL,
    "loop_kernels": [*SMALL, "--loops=heston,thomas_odd,lorenz_rows"],
    "graph_size": ["--nodes=40"],
    "loops": ["--shrink=300", "--rounds=1", "--rows=walled_64,gradients_256,heston,sweep"],
    "calls": ["--kernels=3", "--steps=10"],
    "stencil_loops": ["--shrink=30000", "--steps=3", "--problems=heat_fixed,wave"],
    "stream": ["--array-size=10007", "--number-runs=5"],
    "saxpy": ["--first=1", "--last=1", "--batch_us=50"],
    "tropical": ["--size=70", "--products=min_plus,max_times"],
    "op_costs": ["--cases=i64_div,f32_sin,load_stride_4,diverge_8,pipe_both"],
}
TINY_FLAGS = C_PROGRAMS | {
    "workloads": [*SMALL, "--no_first_calls", f"--rows={','.join(TRIED_ROWS)}"],
    "builds": [*SMALL, "--rows=adam", "--rounds=1", f"--baseline={BUILD}/libafc.so"],
    "sweep": [*SMALL, "--rows=transpose_add,sort", f"--perturbations={SWEPT}"],
    "scaling": [*SMALL, "--rows=add"],
    "library_calls": ["--shrink=100", "--batch_us=50"],
    "checks": [*SMALL, "--rows=gather", "--rounds=1"],
}
FAULTS = BUILD / "test" / "bench" / "libbench_faults.so"


def execute(*command, **environment):
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def run(name, *flags, fault=None, **environment):
    """Gives the finished process, with what it saved as `saved`."""
    if fault:
        environment |= {"LD_PRELOAD": str(FAULTS), "BENCH_FAULT": fault}
    with tempfile.TemporaryDirectory() as folder:
        shared = ["--copy_mib=1", f"--save={folder}/run"]
        if name in C_PROGRAMS:
            process = execute(BUILD / "bench" / name, *shared, *flags, **environment)
        else:
            process = python_tool(name, "--build", BUILD, *shared, *flags, **environment)
        saved = Path(folder, "run.json")
        process.saved = json.loads(saved.read_text()) if saved.exists() else None
    return process


@functools.cache
def tiny(name):
    """The results of a run that must succeed. They are also left in SAVED."""
    process = run(name, *TINY_FLAGS[name])
    assert process.returncode == 0, process.stderr
    if process.saved:
        (SAVED / f"{name}.json").write_text(json.dumps(process.saved))
    return process.saved


def on_gpu():
    return tiny("graph_size")["device"] != "cpu"


def python_tool(name, *arguments, **environment):
    environment["OPENBLAS_NUM_THREADS"] = "1"  # or each import of NumPy leaves threads spinning
    return execute(
        sys.executable, ROOT / "bench" / "python" / f"{name}.py", *arguments, **environment
    )
