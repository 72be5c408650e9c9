"""Reductions down many short columns that feed their own input. A GPU takes them in wide strips."""

import numpy as np
import pytest

from dtypes import sample


@pytest.mark.parametrize(
    "dtype, length, threads", [("f32", 17, 2), ("f16", 43, 3), ("f64", 100, 7)]
)
def test_columns_less_their_greatest(xp, dtype, length, threads):
    x = sample(dtype, (length, 2**16 + 5), "whole", 1)
    result = xp.expr("x: x - max(x, 0)", [xp.asarray(x)])
    if xp.is_cuda:
        assert f"resident, teams of {threads} threads" in xp.output_of("explain", result, None)
    np.testing.assert_array_equal(result.numpy(), x - x.max(0))
