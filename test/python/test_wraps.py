"""Loads that go around a row, which the CPU copies in runs."""

import numpy as np
import pytest

from differential import assert_same
from dtypes import sample


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("f64", (9, 7, 48)), ("f32", (70, 128)), ("bf16", (5, 33)), ("i32", (2, 1501))],
)
def test_periodic_neighbours(xp, dtype, shape):
    u = sample(dtype, shape, "whole", 0)
    want = np.roll(u, 1, -1) - np.roll(u, -17, -1) + np.roll(u, 1, 0)
    formula = "u: n = roll(u, 1, -1) - roll(u, -17, -1) + roll(u, 1, 0)"
    assert_same(xp.expr(f"{formula}; n", [xp.asarray(u)]).numpy(), want)
    assert_same(xp.expr(f"{formula}; max(n, -1)", [xp.asarray(u)]).numpy(), want.max(-1))


def test_short_periodic_rows_need_no_boundary(xp):
    if xp.is_cuda:
        pytest.skip("a GPU's boundary has blocks of its own")
    for length, has_boundary in (128, False), (4096, True):
        u = xp.asarray(np.ones((50, length)))
        source = xp.output_of("explain", xp.expr("u: roll(u, 1, 1) + roll(u, -1, 1)", [u]), None)
        assert ("FIND_INTERIOR(" in source) == has_boundary
