"""Convolution layers against NumPy and SciPy: as afc_conv, and written out over sliding windows."""

import numpy as np
import pytest
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view

import effort
from cases import LAYOUTS
from differential import assert_same
from dtypes import ALL_DTYPES, FLOATS, NAME, NUMPY, cast, sample


def exact(values):
    """Sums of small whole numbers are exact in any order, and are rounded once."""
    kind = values.dtype.kind
    return values.astype(np.complex128 if kind == "c" else np.int64 if kind in "iub" else float)


def convolved(x, w, stride, padding, dilation, groups, transposed=False):
    """The definition, a tap at a time."""
    dtype, x, w = x.dtype, exact(x), exact(w)
    spans = (np.array(w.shape[2:]) - 1) * dilation + 1
    w = w.reshape(groups, -1, *w.shape[1:])
    x = x.reshape(len(x), groups, -1, *x.shape[2:])
    if transposed:
        counts = np.array(x.shape[3:])
        out = np.zeros((len(x), groups, w.shape[2], *((counts - 1) * stride + spans)), x.dtype)
    else:
        x = np.pad(x, [(0, 0)] * 3 + [(p, p) for p in padding])
        counts = (x.shape[3:] - spans) // stride + 1
        out = np.zeros((len(x), groups, w.shape[1], *counts), x.dtype)
    for tap in np.ndindex(w.shape[3:]):
        starts = np.array(tap) * dilation
        places = (..., *map(slice, starts, starts + (counts - 1) * stride + 1, stride))
        if transposed:
            out[places] += np.einsum("ngc...,gck->ngk...", x, w[(..., *tap)])
        else:
            out += np.einsum("ngc...,gkc->ngk...", x[places], w[(..., *tap)])
    if transposed:
        out = out[(..., *(slice(p, -p or None) for p in padding))]
    return cast(out.reshape(len(out), -1, *out.shape[3:]), dtype)


def channels_last(xp, values, seed):
    return xp.moveaxis(xp.asarray(np.moveaxis(values, 1, -1)), -1, 1)


def pending(xp, values, seed):
    return xp.flip(xp.astype(xp.asarray(values[::-1]), NAME[values.dtype]), [0])


def later_rows(xp, values, seed):
    return xp.slice(xp.asarray(np.concatenate([values[:1], values])), [slice(1, None)])


WAYS = [*LAYOUTS.values(), channels_last, channels_last, pending, later_rows]


def check_random_layer(xp, rng, dtypes, channels, most, transposes=0.4):
    rank, groups, transposed = (
        rng.choice([1, 2, 2, 3]),
        rng.choice([1, 1, 2, 3]),
        rng.random() < transposes,
    )
    stride, dilation, taps = ([rng.choice([1, 1, 2, 3]) for _ in range(rank)] for _ in range(3))
    spans = [(k - 1) * d + 1 for k, d in zip(taps, dilation, strict=True)]
    padding = [rng.choice([0, span // 2, rng.randint(0, 3)]) for span in spans]
    extents = [
        rng.randint(0, round(most ** (1 / rank)))
        + (1 + 2 * p if transposed else max(span - 2 * p, 1))
        for span, p in zip(spans, padding, strict=True)
    ]
    inputs, outputs = rng.choice(channels), rng.choice(channels)
    shape = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    dtype, seed = rng.choice(dtypes), rng.getrandbits(32)
    x = sample(dtype, (rng.randint(1, 3), groups * inputs, *extents), "whole", seed)
    w = sample(dtype, (*shape, *taps), "whole", seed + 1)
    ways, options = rng.choices(WAYS, k=2), (stride, padding, dilation, groups)
    print(dtype, x.shape, w.shape, options, transposed, [WAYS.index(way) for way in ways])
    layer = xp.conv_transpose if transposed else xp.conv
    got = layer(ways[0](xp, x, seed), ways[1](xp, w, seed), options)
    assert_same(got.numpy(), convolved(x, w, *options, transposed), slack=0)


@pytest.mark.parametrize("case", range(6))
def test_random_layers_of_every_dtype(xp, case):
    for repetition in range(effort.scaled(1)):
        rng = effort.generator("any", case, repetition)
        check_random_layer(xp, rng, ALL_DTYPES, [1, 1, 2, 3], rng.choice([6, 3000]))


@pytest.mark.parametrize("case", [pytest.param(0, marks=pytest.mark.standin), *range(1, 6)])
def test_random_layers_with_many_channels(xp, case):
    for repetition in range(effort.scaled(1)):
        check_random_layer(xp, effort.generator("many", case, repetition), FLOATS, [8, 9, 16], 9)


@pytest.mark.parametrize("case", range(4))
def test_random_large_layers_with_few_channels(xp, case):
    for repetition in range(effort.scaled(1)):
        rng = effort.generator("few", case, repetition)
        check_random_layer(xp, rng, FLOATS, [1, 3, 5, 7], 40000, transposes=0)


@pytest.mark.parametrize(
    "dtype, x, w, options",
    [
        ("f16", (2, 3, 53, 61), (3, 3, 3, 2), ([1], [1], [1], 1)),
        ("i8", (1, 9, 257, 131), (2, 9, 3, 3), ([2, 1], [1], [1, 2], 1)),
        ("bool", (1, 2, 8999), (2, 2, 2), ([1], [2], [1], 1)),
        ("c64", (1, 2, 8999), (2, 2, 3), ([1], [2], [1], 1)),
        ("f32", (9, 41, 7, 7), (41, 1, 3, 3), ([1], [1], [1], 41)),
        ("i32", (1, 2, 17001), (1, 2, 75), ([1], [3], [1], 1)),
        ("f64", (1, 2, 95, 97), (2, 1, 9, 9), ([1], [4], [1], 2)),
    ],
)
def test_chains_of_taps(xp, dtype, x, w, options):
    x, w = sample(dtype, x, "whole", 1), sample(dtype, w, "whole", 2)
    got = xp.conv(LAYOUTS["shifted"](xp, x, 1), xp.asarray(w), options)
    each = [np.broadcast_to(option, x.ndim - 2) for option in options[:3]]
    assert_same(got.numpy(), convolved(x, w, *each, options[3]), slack=0)


@pytest.mark.parametrize("dtype, channels", [("f32", 1), ("f32", 8), ("f16", 8)])
@pytest.mark.parametrize("taps", [3, 4])
def test_an_infinity_reaches_only_its_own_windows(xp, dtype, channels, taps):
    x = np.ones((1, channels, 9, 9), NUMPY[dtype])
    w = np.ones((channels, channels, taps, taps), x.dtype)
    x[0, 0, 4, 5] = np.inf
    for layer, stride in (xp.conv, 1), (xp.conv_transpose, 2):
        options = [stride] * 2, [1, 1], [1, 1], 1
        got = layer(xp.asarray(x), xp.asarray(w), options)
        assert_same(got.numpy(), convolved(x, w, *options, transposed=stride == 2))


def test_one_channel_is_scipys_correlation(xp):
    x, w = sample("f64", (30, 41), "real", 1), sample("f64", (3, 4), "real", 2)
    arrays = xp.asarray(x[None, None]), xp.asarray(w[None, None])
    got = xp.expr("x, w: conv(x, w)", arrays).numpy()
    np.testing.assert_allclose(got[0, 0], scipy.signal.correlate(x, w, "valid"), atol=1e-12)
    got = xp.expr("x, w: conv_transpose(x, w)", arrays).numpy()
    np.testing.assert_allclose(got[0, 0], scipy.signal.convolve(x, w, "full"), atol=1e-12)


NUMPY_WORDS = {
    **{name: getattr(np, name) for name in "einsum pad reshape transpose flip".split()},
    "W": sliding_window_view,
    "f64": np.float64,
}
X, WEIGHTS = (2, 8, 6, 7), (10, 8, 3, 3)
PADDED = "pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))"
WINDOWS = [
    "W(x, (3, 3), (2, 3))",
    f"W({PADDED}, (3, 3), (2, 3))",
    "W(pad(x, ((0, 0), (0, 0), (2, 0), (0, 1))), (3, 3), (2, 3))",
    f"W({PADDED[:-1]}, 'reflect'), (3, 3), (2, 3))",
    f"W({PADDED[:-1]}, constant_values=1), (3, 3), (2, 3))",
    "W(pad(x, ((1, 0), (0, 0), (1, 1), (1, 1))), (3, 3), (2, 3))",
    "W(x, (3, 3), (2, 3))[:, :, 1::2, ::3]",
    "W(x, (5, 5), (2, 3))[..., ::2, ::2]",
    "W(x, (3, 3), (2, 3))[..., ::-1, :]",
    "f64(W(x, (3, 3), (2, 3)))",
]
GROUPED, GROUPS = "einsum('ngcyxij,gkcij->ngkyx', {}, w)", [(2, 16, 6, 7), (2, 9, 8, 3, 3)]
COLUMNS = "reshape(transpose(W(x, (3, 3), (2, 3)), (0, 2, 3, 1, 4, 5)), (40, 72))"
WRITTEN_OUT = [
    *((f"einsum('ncyxij,kcij->nkyx', {text}, w)", X, WEIGHTS) for text in WINDOWS),
    ("einsum('kcij,ncyxij->nkyx', w, W(x, (3, 3), (2, 3)))", X, WEIGHTS),
    ("einsum('nyxcij,ijck->nyxk', W(x, (3, 3), (1, 2)), w)", (2, 6, 7, 8), (3, 3, 8, 10)),
    ("einsum('cxi,kci->xk', W(x, 4, 1), w)", (8, 30), (9, 8, 4)),
    ("einsum('abcxi,kci->bakx', W(x, 3, 3), w)", (2, 3, 8, 9), (9, 8, 3)),
    (GROUPED.format("reshape(W(x, (3, 3), (2, 3)), (2, 2, 8, 4, 5, 3, 3))"), *GROUPS),
    (GROUPED.format(f"W(reshape({PADDED}, (2, 2, 8, 8, 9)), (3, 3), (3, 4))"), *GROUPS),
    (f"{COLUMNS} @ reshape(w, (10, 72)).T", X, WEIGHTS),
    ("einsum('ncyxij,nkyx->kcij', W(x, (3, 3), (2, 3)), w)", (8, 8, 6, 7), (8, 9, 4, 5)),
]


def calls_library(xp, array):
    return "convolution" in xp.output_of("explain", array, None).split("steps:")[-1]


def has_library(xp):
    x, w = xp.asarray(np.ones(X, np.float32)), xp.asarray(np.ones(WEIGHTS, np.float32))
    return calls_library(xp, xp.expr("x, w: conv(x, w)", [x, w]))


@pytest.mark.parametrize("case", WRITTEN_OUT, ids=lambda case: case[0])
def test_written_out_convolutions_are_recognized(xp, case):
    formula, *shapes = case
    x, w = (sample("f32", shape, "whole", seed) for seed, shape in enumerate(shapes))
    text = "x, w: " + formula.replace("W(", "sliding_window_view(")
    got = xp.expr(text, [xp.asarray(x), xp.asarray(w)])
    assert calls_library(xp, got) == has_library(xp)
    assert_same(got.numpy(), eval(formula, NUMPY_WORDS | {"x": x, "w": w}), slack=0)
