"""Views and reductions with arbitrary arguments: the shape, dtype or error is NumPy's.

Nothing is evaluated, so thousands of examples compile nothing.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import effort
import model_reductions
from binding import BORDERS
from differential import check_calls
from dtypes import DTYPES, NUMPY


def dims(low, high, longest=4):
    return st.lists(st.integers(low, high), max_size=longest).map(tuple)


def arrays(dtypes=("f32",), shapes=None):
    shapes = dims(0, 4) if shapes is None else shapes
    return st.builds(np.ones, shapes, st.sampled_from([NUMPY[name] for name in dtypes]))


ARRAY, ANY_ARRAY = arrays(), arrays(DTYPES)
AXIS = st.integers(-5, 4)
AXES = dims(-3, 3, 3)
BOUND = st.none() | st.integers(-6, 6) | st.sampled_from([2**63 - 1, -(2**63) + 1])
RANGES = st.lists(st.builds(slice, BOUND, BOUND, BOUND), max_size=3)
LITERAL = st.sampled_from([0, 5, -1, 300, 2.5])
BORDER = st.sampled_from(BORDERS)
NEIGHBOURS = st.lists(arrays(DTYPES, dims(1, 2, 2)), max_size=3)
PLANE, WIDTHS = arrays(DTYPES, st.tuples(*[st.integers(0, 3)] * 2)), dims(-1, 5, 2)
ARGUMENTS = {
    "add": [ARRAY, ARRAY],
    "where": [ARRAY, ARRAY, ARRAY],
    "broadcast_to": [arrays(shapes=dims(0, 2, 2)), dims(-1, 2)],
    "tile": [ARRAY, dims(-1, 3, 5)],
    "repeat": [ARRAY, st.integers(-1, 3), AXIS],
    "reshape": [ARRAY, dims(-1, 4)],
    "expand_dims": [ARRAY | arrays(shapes=st.just((1,) * 16)), AXIS],
    "squeeze": [arrays(shapes=dims(1, 2)), AXES],
    "permute_dims": [ARRAY, AXES],
    "matrix_transpose": [ARRAY],
    "flip": [ARRAY, st.none() | AXES],
    "roll": [ARRAY, st.integers(-(2**63), 2**63 - 1), AXIS],
    "slice": [ARRAY, RANGES],
    "index": [ARRAY, AXIS, AXIS],
    "with_slice": [ANY_ARRAY, RANGES, LITERAL | arrays(DTYPES, dims(1, 2, 2))],
    "concat": [NEIGHBOURS, AXIS],
    "stack": [NEIGHBOURS, AXIS],
    "pad": [PLANE, WIDTHS, WIDTHS, LITERAL],
    "pad_border": [PLANE, WIDTHS, WIDTHS, BORDER],
    "sliding_window_view": [ARRAY, dims(-1, 4, 2), st.none() | dims(-3, 3, 2)],
    "take": [ARRAY, arrays(DTYPES, dims(0, 2, 2)), AXIS, BORDER],
    **{name: [ANY_ARRAY, st.none() | AXES, st.booleans()] for name in model_reductions.NAMES},
}
for spread in "var", "std":
    ARGUMENTS[spread].append(st.sampled_from([0.0, 1.0, 9.0]))


@pytest.mark.parametrize("name", ARGUMENTS)
@effort.examples(100)
@given(st.data())
def test_shape_dtype_or_error(name, data):
    check_calls([(name, *data.draw(st.tuples(*ARGUMENTS[name])))], evaluate=False)
