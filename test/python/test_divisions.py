"""Quotients and remainders have quick forms, which must give the exact bits for every input."""

import numpy as np
import pytest

import effort
from differential import assert_same
from dtypes import NUMPY, edges, sample

each_float = pytest.mark.parametrize("dtype", ["f32", "f64"])


def of_every_size(dtype, count, seed):
    """Runs of like size, since a GPU's thread takes the slow path for all its lanes or for none."""
    rng, info = np.random.default_rng([effort.seed, seed]), np.finfo(NUMPY[dtype])
    exponents = rng.integers(info.minexp - info.nmant, info.maxexp, count // 16).repeat(16)
    values = np.ldexp(rng.uniform(1, 2, count) * rng.choice([-1, 1], count), exponents)
    values[::97] = rng.choice(edges(dtype), values[::97].size)
    return values.astype(NUMPY[dtype])


@pytest.mark.parametrize("dtype", [pytest.param("f32", marks=pytest.mark.standin), "f64"])
def test_quotients_of_any_size(xp, dtype):
    a, b = of_every_size(dtype, 1 << 16, 0), of_every_size(dtype, 1 << 16, 1)
    assert_same(xp.divide(xp.asarray(a), xp.asarray(b)).numpy(), a / b)
    for divisor in [*edges(dtype), *b[:640:16]]:
        assert_same(xp.divide(xp.asarray(a[:4096]), float(divisor)).numpy(), a[:4096] / divisor)


@pytest.mark.standin
@each_float
def test_many_quotients_at_one_point(xp, dtype):
    """A stencil's thread checks its quotients and roots in batches, before any is used."""
    formula = "a = u[:, :-2]; b = u[:, 1:-1]; c = u[:, 2:]; "
    formula += "result = (a/b + c/b) / (3/a) + sqrt(abs(c/a)) - b/7"
    for u in of_every_size(dtype, 520 * 514 // 16 * 16, 2), sample(dtype, 520 * 514, "whole", 3):
        u = np.resize(u, (520, 514))
        names = {"u": u}
        exec(formula, {"sqrt": np.sqrt}, names)
        assert_same(xp.expr(f"u: {formula}; result", [xp.asarray(u)]).numpy(), names["result"])


@each_float
@pytest.mark.parametrize("op", ["fmod", "remainder", "floor_divide"])
def test_remainders_at_every_ratio(xp, op, dtype):
    rng, b = np.random.default_rng(effort.seed), of_every_size(dtype, 1 << 16, 4)
    bits = np.arange(-2, 126).repeat(b.size // 128)
    ratios = rng.uniform(-1, 1, b.size) * 2.0**bits
    multiples = (b * np.round(ratios)).astype(b.dtype)
    for a in (b * ratios).astype(b.dtype), multiples, np.nextafter(multiples, 0), b[::-1]:
        assert_same(xp.call(op, xp.asarray(a), xp.asarray(b)).numpy(), getattr(np, op)(a, b))


@pytest.mark.parametrize("dtype", ["u8", "i8", "u16", "i16"])
@pytest.mark.parametrize("op", ["floor_divide", "remainder"])
def test_every_narrow_integer(xp, op, dtype):
    info = np.iinfo(NUMPY[dtype])
    a = np.arange(info.min, info.max + 1).astype(NUMPY[dtype])
    b = a if a.size == 256 else np.concatenate([edges(dtype), a[:: 997 + effort.seed], a[-9:]])
    got = xp.call(op, xp.asarray(a), xp.asarray(b[:, None]))
    assert_same(got.numpy(), getattr(np, op)(a, b[:, None]))


def test_equal_numbers_in_a_formula_are_one_argument(xp):
    x = xp.asarray(np.ones(9, np.float32))
    source = xp.output_of("explain", xp.expr("x: (2*x + 3) * (2*x - 3) + 2", [x]), None)
    assert source.count("WORD f32 literal") == 2


def test_numbers_that_are_passed_may_be_equal_in_the_same_plan(xp):
    x = xp.asarray(np.ones(9, np.float32))
    for k in 1.0, 2.0, 3.0:
        assert xp.expr("x, k: k*x + 2*x + 3", [x, k]).numpy()[0] == k + 5
    assert xp.get_counter("plans") == 1
