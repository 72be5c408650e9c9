"""Medians and other ranks of short rows, which fuse and store no sorted rows."""

import numpy as np
import pytest

from cases import draws, sized
from differential import assert_same, check
from dtypes import DTYPES, FLOATS, bits, sample

ROWS = 4099  # enough for a kernel of their own


@sized(("m", "n"), [(3, 3)], [(1, 2), (4, 1), (1, 11), (4, 5), (5, 5), (7, 7)])
def test_quantiles_of_windows(m, n):
    for draw in draws(m, n):
        x, q = draw.values((71, draw.pick([80, 131]))), draw.pick([None, None, 0.0, 0.25, 0.9, 1.0])

        def program(xp, draw=draw, x=x, q=q):
            windows = xp.sliding_window_view(draw.array(xp, x), (m, n), None)
            if q is None:
                return xp.median(windows, (2, 3), False)
            return xp.quantile(windows, q, (2, 3), False)

        check(program, draw.modes)


@pytest.mark.parametrize("length", [6, 13])
def test_every_rank_of_every_row_of_zeros_and_ones(xp, length):
    """A network that sorts those sorts anything."""
    rows = (np.arange(2**13)[:, None] >> np.arange(length) & 1).astype(np.uint8)
    x = xp.asarray(rows)
    for rank in range(length):
        assert_same(xp.index(xp.sort(x, 1, False), rank, 1).numpy(), np.sort(rows)[:, rank])


@pytest.mark.parametrize("descending", [False, True])
def test_a_rank_is_that_of_a_stable_sort(descending):
    for draw in draws(descending):
        length, dtype = draw.pick([3, 7, 9, 10]), draw.pick(FLOATS)
        choices = [0.0, -0.0, 0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1, -1]
        x = sample(dtype, (length, ROWS), "whole", 0)
        x[:] = np.random.default_rng(draw.seed).choice(choices, x.shape)
        x[:, ::3] = sample(dtype, x.shape, "bits", draw.seed)[:, ::3]
        highest = np.iinfo(bits(x).dtype).max  # the outermost NaNs, and the least number
        bits(x)[0, :99], bits(x)[1, :99:2], bits(x)[2, :99:3] = 1, highest, highest // 2

        def program(xp, draw=draw, x=x, length=length):
            ordered = xp.sort(draw.array(xp, x), 0, descending)
            return [xp.index(ordered, rank, 0) for rank in (0, length // 2, length - 1)]

        check(program, draw.modes)


def test_ranks_from_an_array():
    for draw in draws():
        x, q = draw.values((ROWS, 9), DTYPES), np.array([0.1, 0.5])
        check(lambda xp, x=x, q=q: xp.quantile(xp.asarray(x), xp.asarray(q), (1,), False))


@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        ("median(w, -1)", lambda w: np.median(w, -1)),
        ("sort(w)[..., 2]", lambda w: np.sort(w)[..., 2]),
        ("sum(sort(w)[..., 1:-1], -1)", lambda w: np.sort(w)[..., 1:-1].sum(-1)),
        (
            "median(abs(w - median(w, -1, keepdims=True)), -1)",
            lambda w: np.median(abs(w - np.median(w, -1, keepdims=True)), -1),
        ),
    ],
)
def test_windows_are_not_stored(xp, formula, reference):
    values = sample("f32", (100003,), "whole", 0)
    values[::1000] = np.nan
    x = xp.asarray(values)
    got = xp.expr(f"x: w = sliding_window_view(x, 7, 0); {formula}", [x]).numpy()
    assert xp.get_counter("launches") == 1
    assert xp.get_counter("bytes_peak") < 3 * values.nbytes
    assert_same(got, reference(np.lib.stride_tricks.sliding_window_view(values, 7)), 0)


def test_a_rank_under_a_long_broadcast_is_computed_once(xp):
    values = sample("f32", (2**14, 19), "whole", 0)
    x = xp.asarray(values)
    centred = xp.expr("x: x - sort(x)[:, 5:6]", [x])
    assert "kernel 2 of 2" in xp.output_of("explain", centred, None)
    assert_same(centred.numpy(), values - np.sort(values)[:, 5:6], 0)
    assert xp.get_counter("bytes_peak") < 2.2 * values.nbytes
