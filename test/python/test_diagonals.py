"""Diagonals, triangles, differences and moved axes against NumPy's."""

import numpy as np
import pytest

from differential import assert_same
from dtypes import sample


@pytest.mark.standin
def test_diagonals_triangles_differences_and_moved_axes(xp):
    x = sample("i16", (2, 4, 5), "whole", 1)
    a = xp.asarray(x)
    for offset in -5, -4, -1, 0, 2, 5:
        assert_same(xp.diagonal(a, offset).numpy(), np.linalg.diagonal(x, offset=offset))
        assert_same(xp.tril(a, offset).numpy(), np.tril(x, offset))
        assert_same(xp.triu(xp.asarray(x[0, 0]), offset).numpy(), np.triu(x[0, 0], offset))
    for offset in -(2**63), 2**63 - 1:
        assert xp.diagonal(a, offset).shape == (2, 0)
        assert_same(xp.tril(a, offset).numpy(), x * (offset > 0))
    for order, axis in (0, 0), (1, 1), (3, -1), (4, 1), (2**31 - 1, 0):
        assert_same(xp.diff(a, order, axis).numpy(), np.diff(x, min(order, 9), axis))
    for source, destination in (0, -1), (2, 0), (1, 1):
        assert_same(
            xp.moveaxis(a, source, destination).numpy(), np.moveaxis(x, source, destination)
        )
