"""Many short rows, of which each lane takes one: alone, and over the distances between pairs."""

import numpy as np
import pytest

from cases import draws, sized
from differential import assert_same, check
from dtypes import NUMPY, sample, ulp


def distances(xp, points, centres):
    gaps = points[:, None] - centres
    return xp.sum(gaps * gaps, (2,), False)


def softmax(xp, x, axis):
    e = xp.exp(x - xp.max(x, (axis,), True))
    return e / xp.sum(e, (axis,), True)


@sized(("rows", "k", "depth"), [(6701, 13, 7)], [(4096, 6, 3), (10301, 20, 9), (140001, 5, 3)])
def test_a_mixture(rows, k, depth):
    for draw in draws(k, depth):
        dtype = draw.pick(["f32", "f32", "f64"])
        x, m = (sample(dtype, (n, depth), "whole", [draw.seed, n]) for n in (rows, k))

        def program(xp, draw=draw, x=x, m=m):
            return softmax(xp, distances(xp, draw.array(xp, x), xp.asarray(m)) / -64, 1)

        check(program, draw.modes, 32 * ulp(1, NUMPY[dtype]))


@pytest.mark.parametrize(("rows", "k", "depth"), [(4099, 5, 3), (10301, 20, 32), (36001, 70, 2)])
def test_nearest_centres_and_sums_over_all(rows, k, depth):
    for draw in draws(k, depth):
        x = draw.values((rows, depth), ["f32", "f64", "i32"], ["whole"])
        m = x[::7][:k] + 1

        def program(xp, draw=draw, x=x, m=m):
            d = distances(xp, draw.array(xp, x), xp.asarray(m))
            return [xp.argmin(d, (1,), False), xp.sum(d, (1,), False)]

        check(program, draw.modes)


@pytest.mark.parametrize("length", [5, 17, 32])
def test_each_stage_sees_the_earlier_ones(length):
    for draw in draws(length):
        axis = draw.pick([0, 1, 2])
        shape = [67, 67]
        shape.insert(axis, length)
        x = draw.values(tuple(shape), ["i8", "u16", "i64", "f16", "bf16", "f32"], ["whole"])

        def program(xp, draw=draw, x=x, axis=axis):
            a = draw.array(xp, x)
            lowered = a - xp.min(a, (axis,), True)
            top = xp.max(lowered, (axis,), True)
            is_top = xp.equal(lowered, top)
            count = xp.sum(is_top, (axis,), True)
            return [xp.where(is_top, count, xp.astype(a, "i64")), lowered + top, count]

        check(program, draw.modes)


@pytest.mark.parametrize(("members", "axis", "name"), [(51, 0, "sum"), (9, 1, "max")])
def test_all_the_pairs_of_a_small_set(xp, members, axis, name):
    x = sample("f32", (members, 512 * members + 1), "whole", members)
    a = xp.asarray(x.T if axis else x)
    gaps = xp.abs(xp.expand_dims(a, axis) - xp.expand_dims(a, axis + 1) * 2)
    result = xp.call(name, gaps, (axis, axis + 1), False)
    assert "schedule: short_rows" in xp.output_of("explain", result, None)
    few = x[:, ::64]
    assert_same(result.numpy()[::64], getattr(np, name)(abs(few - few[:, None] * 2), (0, 1)))


def test_small_tables_are_reduced_in_every_way_by_one_kernel(xp):
    tables = sample("i32", (4099, 3, 5), "whole", 0)
    formula = "o: sum(o * sum(o, 2, keepdims=True) - max(o, 1, keepdims=True), (1, 2))"
    want = (tables * tables.sum(2, keepdims=True) - tables.max(1, keepdims=True)).sum((1, 2))
    assert_same(xp.expr(formula, [xp.asarray(tables)]).numpy(), want)
    assert xp.get_counter("launches") == 1


def test_a_mixture_by_columns(xp):
    x, m = sample("f32", (7, 6701), "whole", 0), sample("f32", (13, 7), "whole", 1)
    formula = "x, m: d = sum((x - m[:, :, None])**2, 1); d - min(d, 0)"
    result = xp.expr(formula, [xp.asarray(x), xp.asarray(m)])
    assert "schedule: short_rows" in xp.output_of("explain", result, None)
    d = ((x - m[:, :, None]) ** 2).sum(1)
    assert_same(result.numpy(), d - d.min(0))


def test_a_mixture_stores_no_pairs(xp):
    x, m = xp.asarray(sample("f32", (50001, 7), "real", 0)), sample("f32", (13, 7), "real", 1)
    shares = softmax(xp, distances(xp, x, xp.asarray(m)) / -64, 1)
    assert "schedule: short_rows" in xp.output_of("explain", shares, None)
    assert_same(shares.numpy().sum(1), np.ones(50001, np.float32), 1e-6)
    assert xp.get_counter("launches") == 1
    assert xp.get_counter("bytes_peak") < 50001 * 4 * (7 + 13 + 3)
