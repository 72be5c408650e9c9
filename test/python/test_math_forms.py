"""Literal powers and a GPU's sines have forms of their own, which keep the accuracy of math."""

import numpy as np
import pytest

from differential import check_calls
from test_ops import whole_range

WHOLE = [3, 4, 5, 6, 7, 12, 15, 16, -2, -3, -6, -16]
HALVES = [1.5, 2.5, -0.5, -1.5]


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
def test_literal_powers_over_the_whole_range(dtype):
    values = whole_range(dtype)
    check_calls([("pow", values, exponent) for exponent in WHOLE + HALVES])


def test_a_literal_power_calls_no_function(xp):
    x = xp.asarray(np.ones(9, np.float32))
    for exponent in [3, 12.0, -2, 1.5]:
        assert "pow" not in xp.output_of("explain", xp.pow(x, exponent), None)


@pytest.mark.standin
def test_sines_near_every_quarter_turn():
    turns = (np.arange(50_000) * (np.pi / 2)).astype(np.float32)
    values = np.concatenate([turns, -np.nextafter(turns, 0), turns + np.float32(np.pi / 4)])
    check_calls([("sin", values), ("cos", values)])
