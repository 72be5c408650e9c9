"""Gathers from small tables, which a GPU's blocks first copy into shared memory."""

import numpy as np
import pytest

from dtypes import sample

COUNT = 1_100_003


def positions(length, shape, dtype):
    return np.random.default_rng(length).integers(0, length + 2, shape).astype(dtype)


def assert_staged(xp, array, tables):
    if xp.is_cuda:
        assert xp.output_of("explain", array, None).count("copy_table<") == tables


@pytest.mark.standin
def test_rows_of_a_table_at_shifted_positions(xp):
    table, places = sample("f32", (12, 4), "whole", 1), positions(4, COUNT + 3, "u1")
    takes = [f"take(w[{4 * i - 1}], b[{i}:{i + COUNT}], 0, mode='clip')" for i in (1, 2, 3)]
    text = "x, w: b = i32(x); " + " + ".join(takes)
    result = xp.expr(text, [xp.asarray(places), xp.asarray(table)])
    assert_staged(xp, result, 3)
    wanted = sum(table[4 * i - 1].take(places[i : i + COUNT], mode="clip") for i in (1, 2, 3))
    np.testing.assert_array_equal(result.numpy(), wanted)


@pytest.mark.parametrize(
    "dtype, length, tables", [("i16", 1000, 1), ("f64", 77, 1), ("f32", 9000, 0)]
)
def test_sums_of_what_is_taken(xp, dtype, length, tables):
    table, places = sample(dtype, (length,), "whole", 1), positions(length, (211, 5003), "i4")
    result = xp.expr(
        "t, i: sum(take(t, i, 0, mode='wrap'), 1)", [xp.asarray(table), xp.asarray(places)]
    )
    assert_staged(xp, result, tables)
    np.testing.assert_array_equal(result.numpy(), table.take(places, mode="wrap").sum(1))


@pytest.mark.parametrize("part", [np.s_[::-1], np.s_[::2], np.s_[50:], np.s_[50:90], np.s_[:41]])
def test_views_of_a_table(xp, part):
    table = sample("f32", (100,), "whole", 1)
    view = xp.slice(xp.asarray(table), [part])
    places = positions(len(table[part]), COUNT, "i2")
    result = xp.take(view, xp.asarray(places), 0, "clamp")
    np.testing.assert_array_equal(result.numpy(), table[part].take(places, mode="clip"))
