"""The table of workloads: afc, NumPy and the reference read each row alike."""

import csv

import numpy as np
import pytest

from bench_runs import FAULTS, SMALL, TINY_FLAGS, TRIED_ROWS, on_gpu, run, tiny
from catalog import WORKLOADS
from formulas import Formula
from libraries import Peer
from problems import Operand, Problem, Variation, Workload
from reference import answers


def solved(row, **change):
    problem = Problem(row, "cpu", Variation(**{"shrink": 4000} | change))
    problem.expected = answers(problem)
    return problem


def numpy_disagreement(problem):
    peer = Peer(False, 1)
    return peer.disagreement(problem, peer.function(problem)(*map(peer.make_input, problem.inputs)))


def test_afc_runs_the_rows_of_its_device():
    saved = tiny("workloads")
    wanted = [name for name in TRIED_ROWS if WORKLOADS[name].runs_on(saved["device"])]
    assert [row["name"] for row in saved["rows"] if row["us"] > 0] == wanted


@pytest.mark.parametrize("name", WORKLOADS)
def test_numpy_on_whole_arrays_gives_the_references_samples(name):
    shrink = 10**6 if WORKLOADS[name].only == "cuda" else 4000
    assert numpy_disagreement(solved(WORKLOADS[name], shrink=shrink)) == ""


@pytest.mark.parametrize(
    "formula, shapes",
    [
        ("f, p: f @ p @ f.mT", ["a,9,9"] * 2),
        ("u, v: stack([repeat(u, 2, 1), -v], 2)", ["a,3", "a,6"]),
        ("x, w: einsum('nij,ij->n', sliding_window_view(x, 3, 1), w)", ["a,6", "4,3"]),
        ("x: y = x[::-2, 1]; (mean(cumulative_sum(y, axis=1), 1), y.T)", ["a,3,5"]),
    ],
)
def test_a_new_row_needs_nothing_else(formula, shapes):
    row = Workload("new", formula, (40,), [Operand(shape) for shape in shapes], cpu=(40,))
    assert numpy_disagreement(solved(row, shrink=1)) == ""


def test_the_reference_never_makes_a_whole_array_of_a_large_row():
    (want,) = answers(Problem(WORKLOADS["huge_bcast"], "cuda", Variation(enlarge=1000)))
    assert want.positions[[0, -1]].tolist() == [0, np.prod(want.shape) - 1]


def test_a_peer_that_disagrees_gets_no_time():
    problem = solved(WORKLOADS["add"])
    problem.inputs[0].seed = 99
    assert Peer(False, 1).measure(problem, False).keys() == {"wrong"}


def test_a_formula_may_not_change_an_array():
    with pytest.raises(ValueError, match="x \\+= 1"):
        Formula("x: x += 1; x")


def test_views_stay_outside_the_arithmetic_that_a_peer_fuses():
    seen = []

    def fuse(arithmetic):
        seen.extend(arithmetic.members())
        return arithmetic.function({})

    formula, x = Formula("a, b: moveaxis(a[1:] + b.T, 0, 1)"), np.arange(6).reshape(3, 2)
    words = {"moveaxis": np.moveaxis, "dense": np.ascontiguousarray}
    assert formula.around(words, fuse)(x, x[:2]).tolist() == [[2, 5], [5, 8]]
    assert seen == ["view0 + view1"]


def test_enlarging_multiplies_the_first_extent():
    (given,) = Problem(WORKLOADS["scan_columns"], "cpu", Variation(enlarge=10)).inputs
    assert given.shape == (40960, 8192)


def test_first_calls_are_timed_cold_and_from_disk(tmp_path):
    process = run("workloads", *SMALL, "--rows=small_chain", "--csv", TMPDIR=str(tmp_path))
    (row,) = csv.DictReader(process.stdout.splitlines())
    assert row["first_cold_ms"] and row["first_disk_ms"]
    assert ("bare_launch_us" in process.saved["rows"][0]) == on_gpu()
    assert not list(tmp_path.iterdir())


def test_builds_runs_the_library_that_it_is_given():
    flags = [*TINY_FLAGS["builds"], "--rows=add", f"--baseline={FAULTS}"]
    process = run("builds", *flags, BENCH_FAULT="a + b")
    assert process.returncode == 1
    assert "the baseline: ValueError: wrong result" in process.saved["rows"][0]["failed"]
