"""afc_print writes what NumPy's str() gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import effort
from binding import Context
from dtypes import NUMPY, NUMPY_DTYPES, edges, sample

SHAPES = [(), (0,), (2, 0, 3), (1,), (40,), (1000,), (1001,), (3, 30), (7, 200), (500, 3)]
SHAPES += [(2, 3, 4), (7, 8, 20), (2, 1, 2, 1, 2), (2,) * 10]


def assert_prints_as_numpy(xp, values):
    assert xp.output_of("print", xp.asarray(values)) == f"{values!s}\n"


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@effort.examples(60)
@given(st.data())
def test_any_values(dtype, data):
    shapes = hnp.array_shapes(min_dims=0, max_dims=3, max_side=5)
    with Context() as xp:
        assert_prints_as_numpy(xp, data.draw(hnp.arrays(NUMPY[dtype], shapes)))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_edge_values(xp, dtype):
    for value in edges(dtype):
        for values in value, [value], [value, 1], [value, 100]:
            assert_prints_as_numpy(xp, np.array(values, NUMPY[dtype]))


@pytest.mark.parametrize("dtype", ["bool", "i16", "f16", "f32", "f64"])
def test_wrapping_and_abridging(xp, dtype):
    for shape in SHAPES:
        for kind in "whole", "real", "special", "bits":
            assert_prints_as_numpy(xp, sample(dtype, shape, kind, effort.seed))
