"""afc_bitcast against NumPy's view."""

import numpy as np
import pytest

from binding import Error, Status
from cases import LAYOUTS
from dtypes import ALL_DTYPES, NUMPY, sample


def any_bits(name, shape, seed=0):
    """Every pattern of bits is likely, so that quiet and signalling NaNs are among them."""
    size = (*shape[:-1], shape[-1] * NUMPY[name].itemsize)
    raw = np.random.default_rng(seed).choice([0, 1, 0x7C, 0x7F, 0x80, 0x81, 0xF0, 0xFF, 0x35], size)
    return raw.astype(np.uint8).view(NUMPY[name]) if name != "bool" else raw > 0x7F


def viewed(values, name):
    values = np.ascontiguousarray(values)
    return values.view(np.uint8) != 0 if name == "bool" else values.view(NUMPY[name])


def assert_same_bytes(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tobytes() == want.tobytes()


def test_every_pair_of_dtypes(xp):
    """Results of one size share a kernel, and scalar code compiles fastest."""
    xp.set_option("scalar_access", 1)
    for target in ALL_DTYPES:
        inputs = [any_bits(name, (3, 80 // NUMPY[name].itemsize)) for name in ALL_DTYPES]
        results = [xp.bitcast(xp.asarray(values), target) for values in inputs]
        xp.eval_many(results)
        for values, result in zip(inputs, results, strict=True):
            assert_same_bytes(result.numpy(), viewed(values, target))


@pytest.mark.standin
@pytest.mark.parametrize("source, target", [("u8", "f16"), ("c64", "i16")])
def test_views_of_any_layout(xp, source, target):
    values = any_bits(source, (5, 3, 14))
    for seed, layout in enumerate(LAYOUTS.values()):
        result = xp.bitcast(layout(xp, values, seed + 1), target)
        assert_same_bytes(result.numpy(), viewed(values, target))


def test_it_fuses_with_both_sides(xp):
    values = sample("f32", (7, 33), "real", 0)
    x = xp.asarray(values)
    before = xp.get_counter("launches")
    result = xp.expr("x: bitcast(bitcast(2 * x.T, u16)[:, 1::2], bf16) + 1", [x]).numpy()
    assert xp.get_counter("launches") == before + 1
    want = viewed(viewed(2 * values.T, "u16")[:, 1::2], "bf16") + NUMPY["bf16"].type(1)
    assert_same_bytes(result, want)


@pytest.mark.parametrize("source, target", [("f32", "i32"), ("c64", "u64"), ("f64", "c64")])
def test_no_axis_is_needed_at_one_size(xp, source, target):
    values = any_bits(source, (1,)).reshape(())
    assert_same_bytes(xp.bitcast(xp.asarray(values), target).numpy(), values.view(NUMPY[target]))


def test_empty_arrays_and_the_most_axes(xp):
    assert xp.bitcast(xp.zeros("u8", (0, 8)), "f32").shape == (0, 2)
    assert xp.bitcast(xp.zeros("c64", (3, 0)), "u8").shape == (3, 0)
    values = any_bits("c64", (1,) * 15 + (2,))
    assert_same_bytes(xp.bitcast(xp.asarray(values), "u16").numpy(), viewed(values, "u16"))


@pytest.mark.parametrize(
    "shape, source, cause",
    [
        ((), "u8", "needs an axis"),
        ((), "f64", "needs an axis"),
        ((4, 6), "u8", r"4 of u8.*\(4, 6\)"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(xp, shape, source, cause):
    with pytest.raises(Error, match=cause) as refusal:
        xp.bitcast(xp.zeros(source, shape), "f32")
    assert refusal.value.status == Status.SHAPE


def test_a_literal_is_refused(xp):
    with pytest.raises(Error, match="afc_bitcast"):
        xp.bitcast(1.5, "i64")
