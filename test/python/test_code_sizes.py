"""No kernel has so much code that its compile is a long wait. The tests look at afc's own estimate,
and at two sizes that do not depend on it: of the source, and of what the compiler makes."""

import os
import re
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest

import effort
from binding import Context, Function
from differential import assert_same, run
from large_graphs import LargeGraph, unread

MOST_VALUES = 3000  # that one source defines
MOST_COMPILED_BYTES = 200_000
NEEDS_NVRTC = pytest.mark.skipif(not find_library("nvrtc"), reason="needs NVRTC")
TARGETS = [None, pytest.param("sm_90", marks=NEEDS_NVRTC)]


@pytest.fixture
def cpu():
    with Context("cpu") as context:
        yield context


def small_kernels(xp, array, target):
    """The sources of the array's kernels, whose sizes this checks."""
    text = xp.output_of("explain", array, target).split("\nsteps:\n")[0]
    kernels = re.split(r"^kernel \d+ of \d+: ", text, flags=re.MULTILINE)[1:]
    assert kernels
    for kernel in kernels:
        head = kernel.split("  source:")[0]
        size, most = map(int, re.search(r"code size: (\d+) of (\d+)", head).groups())
        assert size <= most, head
        assert len(re.findall(r" v\d+(?:\[l\])? = ", kernel)) <= MOST_VALUES, head
        if target:
            assert int(re.search(r"compiled bytes: (\d+)", head)[1]) <= MOST_COMPILED_BYTES, head
    return [kernel.split("  source:")[1] for kernel in kernels]


@pytest.mark.parametrize("target", TARGETS)
def test_random_graphs_have_small_kernels(cpu, target):
    for number in range(effort.scaled(3 if target else 100)):
        graph = LargeGraph(cpu, effort.generator("sizes", target, number)).build()
        small_kernels(cpu, graph, target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("edges", ["stored", "pending"])
def test_a_weighted_histogram(cpu, target, edges):
    x, weights = unread(cpu, "f64", 10**7), unread(cpu, "f64", 10**7)
    ordered = unread(cpu, "f64", 1001) if edges == "stored" else cpu.linspace(0, 1, 1001, "f64")
    places = cpu.searchsorted(ordered, x, False)
    bins = cpu.put(cpu.zeros("f64", (1000,)), places, weights, 0, "clamp", "add")
    # NVRTC would try to fold a const value once for each path through the search.
    assert not re.search(r"const \w+ v\d+ =", cpu.output_of("explain", bins, None))
    assert len(small_kernels(cpu, bins, target)) <= 4


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("taps", [(127,), (13, 21), (500,), (512,), (513,)], ids=str)
def test_a_long_filter_is_a_pad_and_a_loop(cpu, target, taps):
    x = unread(cpu, "f32", *[(10**7,), (2048, 2048)][len(taps) - 1])
    filtered = cpu.correlate(x, unread(cpu, "f32", *taps), "zero")
    _, loop = small_kernels(cpu, filtered, target)
    assert 7 <= loop.count("fmaf(") < 64


def test_long_filters_share_their_kernels(xp):
    x = xp.asarray(np.ones(1 << 17, np.float32))
    for number, taps in enumerate([544, 768, 992]):
        weights = xp.asarray(np.full(taps, number, np.float32))
        before = xp.get_counter("compiles")
        assert xp.correlate(x, weights, "wrap").numpy()[0] == taps * number
        assert xp.get_counter("compiles") - before <= (0 if number else 2)


@pytest.mark.standin
@pytest.mark.parametrize("length", [1 << 20, (1 << 20) + 32, (1 << 20) + 3])
def test_a_long_array_is_read_to_its_end_with_or_without_code_for_a_tail(xp, length):
    values = np.arange(length, dtype=np.int32) % 7
    x = xp.asarray(values)
    assert_same((x + x).numpy(), values + values)
    assert xp.sum(x, (0,), False).numpy() == values.sum()
    assert xp.cumulative_sum(x, 0, False).numpy()[-1] == values.sum()
    assert_same(xp.bincount(x, 7).numpy(), np.bincount(values))


@pytest.mark.parametrize(
    ("target", "mark"),
    [(None, "#define LANE_UNIT 64"), pytest.param("sm_90", "#define RAGGED 0", marks=NEEDS_NVRTC)],
)
def test_only_a_long_array_of_whole_vectors_has_a_kernel_with_no_tail(cpu, target, mark):
    for length in 1 << 10, 1 << 20, (1 << 20) + 1:
        (source,) = small_kernels(cpu, unread(cpu, "f32", length) + 1, target)
        assert (mark in source) == (length == 1 << 20)


def divisions(xp, x, y):
    """Exact, and much code on both devices. Two values are alive throughout."""
    for name in "remainder floor_divide floor_divide remainder remainder floor_divide".split() * 2:
        x, y = xp.call(name, x * x + 12345, y * y + 3), x + y
    return xp.remainder(x + y, 1000)


def scattered(xp, a):
    return xp.put(xp.zeros("i64", (1000,)), a, a, 0, "clamp", "add")


@pytest.mark.parametrize(
    "last",
    [
        pytest.param(lambda xp, a: xp.sum(a, (1,), False), id="sum"),
        pytest.param(lambda xp, a: xp.cumulative_max(a, 1), id="scan"),
        pytest.param(lambda xp, a: xp.sort(a, 1, False), id="sort"),
        pytest.param(scattered, id="scatter"),
    ],
)
def test_a_kernel_that_is_cut_gives_the_same_results(cpu, last):
    def program(xp):
        x, y = np.random.default_rng(effort.seed).integers(0, 1000, (2, 30, 500))
        return last(xp, divisions(xp, xp.asarray(x), xp.asarray(y)))

    assert len(small_kernels(cpu, program(cpu), None)) > 1
    assert_same(run(program)[0], run(program, eager=True)[0])


def test_no_cut_stores_more_than_a_kernel_reads_or_writes(cpu):
    pairs = divisions(cpu, unread(cpu, "i64", 10**5, 1), unread(cpu, "i64", 10**5))
    assert "kernel 1 of 1" in cpu.output_of("explain", cpu.sum(pairs, (1,), False), None)


def kalman(xp, order, measured, lanes, steps):
    """The arguments of a filter's step, with a row of measurements for each step, and the step."""

    def step(x, p, z, f, h, q, r):
        x, p = xp.matmul(f, x), xp.expr("f, p, q: f @ p @ f.mT + q", [f, p, q])
        gain = xp.expr("p, h, r: p @ h.mT @ inv(h @ p @ h.mT + r)", [p, h, r])
        return [x + xp.matmul(gain, z - xp.matmul(h, x)), p - xp.matmul(gain, xp.matmul(h, p))]

    rng = np.random.default_rng(effort.seed)
    n, m = order, measured
    shapes = (lanes, n, 1), (lanes, n, n), (steps, lanes, m, 1), (n, n), (m, n), (n, n), (m, m)
    hosts = [(np.eye(*s[-2:]) + 0.1 * rng.random(s)).astype(np.float32) for s in shapes]
    arguments = [xp.asarray(host) for host in hosts]
    like = [*arguments[:2], xp.asarray(hosts[2][0]), *arguments[3:]]
    return arguments, hosts[2], Function(xp, step, like)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("order", "measured"), [(2, 2), (4, 2), (4, 3)])
def test_a_kalman_filter_is_one_small_kernel(cpu, target, order, measured):
    arguments, _, step = kalman(cpu, order, measured, 20001, 3)
    x, _ = step(*arguments, steps=3, carried=2, sliced=1)
    assert len(small_kernels(cpu, x, target)) == 1


@pytest.mark.standin
def test_a_kalman_filter_has_the_bits_of_its_calls(xp):
    arguments, rows, step = kalman(xp, 2, 2, 77, 3)
    state = arguments[:2]
    for row in rows:
        state = step(*state, xp.asarray(row), *arguments[3:])
    for got, wanted in zip(step(*arguments, steps=3, carried=2, sliced=1), state, strict=True):
        assert_same(got.numpy(), wanted.numpy())


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("sines", "has_loop"), [(15, True), (90, False)])
def test_a_loop_unrolls_less_and_then_goes_step_by_step(cpu, target, sines, has_loop):
    def step(x, row):
        for _ in range(sines):
            x = cpu.sin(x) + row
        return [x]

    x, rows = cpu.asarray(np.ones(999, "f")), cpu.asarray(np.ones((4, 999), "f"))
    (last,) = Function(cpu, step, [x, x])(x, rows, steps=4, carried=1, sliced=1)
    assert any("afc_loop" in source for source in small_kernels(cpu, last, target)) == has_loop


@pytest.mark.parametrize("target", TARGETS)
def test_the_size_of_a_stencil_loop_counts_its_steps(cpu, target):
    def step(u):
        return [cpu.expr("u: roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) - 3 * u", [u])]

    cpu.set_option("threads", 2)
    u = cpu.zeros("f32", (4096, 4096))
    (last,) = Function(cpu, step, [u])(u, steps=24, carried=1)
    assert "afc_stencil_loop" in small_kernels(cpu, last, target)[0]
    assert int(re.search(r"code size: (\d+)", cpu.output_of("explain", last, target))[1]) > 500


def test_much_wide_work_between_bools_gives_the_same_results():
    def program(xp):
        rng = np.random.default_rng(effort.seed)
        x, mask = xp.asarray(rng.random(1003)), xp.asarray(rng.random(1003) < 0.5)
        for _ in range(20):
            x = xp.expr("x, m: where(m & (x > 0.3), x * 0.9, x + 0.1)", [x, mask])
        return [x, xp.expr("x, m: (x > 0.5) ^ m", [x, mask])]

    for got, wanted in zip(run(program), run(program, eager=True), strict=True):
        assert_same(got, wanted)


DRAWDOWN = """
import sys, binding, numpy
binding.load(sys.argv[1])
with binding.Context("cpu") as xp:
    p = xp.cumulative_sum(xp.asarray(numpy.ones(10**6, "f")), 0, False)  # too long to fuse
    assert xp.max(xp.cumulative_max(p, 0) - p, (0,), False).numpy() == 0
"""


def test_scans_compile_to_about_as_much_code_as_a_reduction(tmp_path, pytestconfig):
    variables = {"AFC_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, "-c", DRAWDOWN, pytestconfig.getoption("library")]
    subprocess.run(command, env=os.environ | variables, check=True)
    sizes = sorted(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file())
    assert sizes[-1] < 1.3 * sizes[-3]  # the three largest files are the kernels


def three_products(xp, rows, dtype):
    """Of the same few rows, in whole numbers, and NumPy's answer."""
    rng = np.random.default_rng(effort.seed)
    shapes = (rows, 256), (256, 320), (256, 320), (256, 320)
    x, a, b, c = (rng.integers(-9, 9, shape).astype(dtype) for shape in shapes)
    text = "x, a, b, c: x = x[..., None]; sum(x * a, 1) * sum(x * b, 1) + sum(x * c, 1)"
    got = xp.expr(text, [xp.asarray(m) for m in (x, a, b, c)])
    return got, (x @ a) * (x @ b) + x @ c


@NEEDS_NVRTC
def test_many_sums_down_columns_merge_their_lanes_together(cpu):
    got, _ = three_products(cpu, 4, np.float32)
    assert "#define MERGES_LANES_TOGETHER 1" in small_kernels(cpu, got, "sm_90")[0]


@pytest.mark.standin
@pytest.mark.parametrize(("rows", "dtype"), [(4, np.float32), (8, np.float32), (3, np.float64)])
def test_many_sums_down_columns_are_right(xp, rows, dtype):
    got, wanted = three_products(xp, rows, dtype)
    assert_same(got.numpy(), wanted)


@NEEDS_NVRTC
def test_a_chain_of_index_divisions_takes_fewer_lanes(cpu):
    x, y = unread(cpu, "f32", 64), unread(cpu, "f32", 64)
    for _ in range(30):
        x = cpu.expr("x, y: roll(x + y, 1, 0)", [x, y])
    assert "#define WIDTH 1\n" in small_kernels(cpu, x, "sm_90")[0]
