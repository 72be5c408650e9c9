"""AFC_OPTION_FAST_MATH stays within the bounds of docs/reference.md."""

import numpy as np
import pytest

import effort
from binding import Context
from differential import assert_same, check, check_calls
from dtypes import NUMPY, cast, sample, ulp, widen
from families import FAMILIES
from model_elementwise import EXACT
from op_table import BINARY

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -3.0]
each_dtype = pytest.mark.parametrize(
    "dtype", [pytest.param("f32", marks=pytest.mark.standin), "f64", "f16", "bf16"]
)


@pytest.fixture
def fast():
    with Context(fast_math=1) as context:
        yield context


def operands(dtype, decades):
    """Every pair of special values, then numbers spread over so many powers of ten."""
    rng = np.random.default_rng(effort.seed)
    spread = rng.normal(size=(2, 20000)) * 10.0 ** rng.uniform(-decades, decades, (2, 20000))
    return cast(
        np.hstack([np.reshape(np.meshgrid(SPECIAL, SPECIAL), (2, -1)), spread]), NUMPY[dtype]
    )


def assert_within(got, exact, ulps):
    got = got.numpy()
    want = cast(exact, got.dtype)
    finite = np.isfinite(widen(want))
    assert_same(got, want, np.where(finite, ulps * ulp(widen(want), got.dtype), EXACT))


@each_dtype
def test_division_and_square_root(fast, dtype):
    a, b = operands(dtype, 1 if dtype == "f16" else 12)
    x, y = fast.asarray(a), fast.asarray(b)
    assert_within(x / y, widen(a) / widen(b), 2)
    assert_within(x / 3.0, widen(a) / 3, 2)
    assert_within(fast.sqrt(x), np.sqrt(widen(a)), 2)


@each_dtype
def test_exp(fast, dtype):
    a = operands(dtype, 2)[0]
    a = a[~((abs(widen(a)) > 80) & (abs(widen(a)) < 1000))]
    bound = np.maximum(4, 2 + 1.2 * np.minimum(abs(widen(a)), 80))
    assert_within(fast.exp(fast.asarray(a)), np.exp(widen(a)), bound)


@each_dtype
def test_log(fast, dtype):
    a = operands(dtype, 2)[0]
    exact = np.log(widen(a))
    near_one = (widen(a) >= 0.5) & (widen(a) <= 2)
    bound = 4 + np.where(near_one, 2.0**-21 / ulp(exact, a.dtype), 0)
    assert_within(fast.log(fast.asarray(a)), exact, bound)


@each_dtype
def test_a_product_in_a_sum_is_rounded_or_not(fast, dtype):
    a, b = operands(dtype, 0.5)
    c = sample(dtype, a.size, "real", effort.seed)
    got = (fast.asarray(a) * fast.asarray(b) + fast.asarray(c)).numpy()
    product = widen(a) * widen(b)
    exact = product + widen(c)
    slack = ulp(product, a.dtype) + ulp(exact, a.dtype)
    assert_same(got, cast(exact, a.dtype), np.where(np.isfinite(exact), slack, EXACT))


def test_comparisons_and_integers_stay_exact():
    a, b = operands("f32", 3)
    tests = ["equal", "not_equal", "less", "greater_equal", "maximum", "minimum"]
    i, j = (sample("i32", a.size, "real", seed) for seed in (1, 2))
    whole = [op for op in BINARY if op.startswith(("bitwise", "floor", "remainder", "pow"))]
    calls = [(op, a, b) for op in tests] + [(op, a) for op in ("isnan", "isinf", "isfinite")]
    check_calls(calls + [(op, i, j) for op in whole], fast_math=1)


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "log_sum_exp"])
def test_rows_with_consumers(name):
    def program(xp):
        return FAMILIES[name].build(xp, lambda *s: xp.asarray(sample("f32", s, "real", 1)), 9, 1000)

    check(program, [{"fast_math": 1}], tolerance=1e-5)
