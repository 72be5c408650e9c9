"""Reductions along many odd or narrow rows, for which a GPU has small teams of threads."""

import pytest

from cases import LAYOUTS
from differential import assert_same
from dtypes import sample


@pytest.mark.parametrize(
    ("name", "dtype", "kind", "shape"),
    [
        ("sum", "u8", "bits", (17011, 151)),
        ("sum", "f16", "whole", (50021, 21)),
        ("argmax", "f32", "special", (17011, 131)),
    ],
)
def test_many_odd_rows(xp, name, dtype, kind, shape):
    values = sample(dtype, shape, kind, 0)
    got = xp.call(name, LAYOUTS["shifted"](xp, values, 1), (1,), False)
    assert_same(got.numpy(), getattr(values, name)(1), 0)
