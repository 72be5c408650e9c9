"""f16 in each kind of loop. The CPU converts it in whole vectors, which must stay inside a row."""

import numpy as np
import pytest

from binding import Function
from differential import assert_same
from dtypes import NUMPY, sample
from guard_pages import guarded_rows

LENGTHS = [1, 3, 7, 8, 15, 16, 17, 33, 1023, 1025]


@pytest.mark.parametrize("at_end", [False, True])
def test_rows_of_any_length_are_read_exactly(xp, at_end):
    if xp.is_cuda:
        pytest.skip("the pages are the host's")
    for length in LENGTHS:
        window, x = guarded_rows(xp, sample("f16", (3, length + 2), "real", length), at_end)
        wide = x.astype(np.float32)
        results = xp.expr("x: x[:, :-2] * x[:, 2:] - x[:, 1:-1] + 0.3", [window])
        assert_same(results.numpy(), x[:, :-2] * x[:, 2:] - x[:, 1:-1] + np.float16(0.3))
        results = xp.expr("x: w = f32(x); f16(w[:, 2:] - w[:, :-2] * w[:, 1:-1])", [window])
        want = wide[:, 2:] - wide[:, :-2] * wide[:, 1:-1]
        assert_same(results.numpy(), want.astype(np.float16))
        assert_same(xp.max(window, (1,), False).numpy(), x.max(1))


@pytest.mark.parametrize(
    ("dtype", "result", "taps"),
    [("f16", "f16", 9), ("f16", "f16", 60), ("bf16", "bf16", 4), ("i8", "f32", 9)],
)
def test_a_filter_shares_its_widened_elements(xp, dtype, result, taps):
    x, weights = sample(dtype, (3, 7001), "whole", 0), sample(result, taps, "whole", 1)
    got = xp.correlate(xp.asarray(x), xp.asarray(weights), "zero").numpy()
    want = [np.correlate(row.astype(float), weights.astype(float), "same") for row in x]
    assert_same(got, np.array(want, np.float32).astype(NUMPY[result]))


def test_a_value_between_two_filters_is_stored_as_halves(xp):
    x, weights = xp.asarray(np.ones((2048, 2048), np.float16)), xp.asarray(np.ones(9, np.float16))
    blurred = xp.correlate(xp.correlate(x, weights[None], "clamp"), weights[:, None], "clamp")
    moved = [
        int(line.split(":")[1])
        for line in xp.output_of("explain", blurred, None).splitlines()
        if "bytes moved" in line
    ]
    assert sum(moved) < 4.1 * 2 * 2048**2


@pytest.mark.parametrize("lanes", [1, 5, 16, 77])
def test_a_loop_rounds_each_step(xp, lanes):
    state, rows = sample("f16", lanes, "real", 0), sample("f16", (20, lanes), "real", 1)
    arrays = [xp.asarray(state), xp.asarray(rows)]
    step = Function(xp, lambda h, x: [h * 0.75 + x], [arrays[0], arrays[0]])
    for row in rows:
        state = state * np.float16(0.75) + row
    assert_same(step(*arrays, steps=20, carried=1, sliced=1)[0].numpy(), state)
