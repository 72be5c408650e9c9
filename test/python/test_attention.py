"""Attention against its formula in NumPy, over options, views and dtypes."""

import os

import numpy as np
import pytest

import effort
from binding import Context, Error, Function, Status
from dtypes import NAME, NUMPY

TOLERANCES = {"f16": 3e-3, "bf16": 2e-2, "f32": 1e-5, "f64": 1e-13}


def expected(q, k, v, mask=None, scale=None, causal=False, keys=None):
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    count = k.shape[-2] if keys is None else int(keys)
    k, v = k[..., :count, :], v[..., :count, :]
    if q.ndim > 2:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) if x.ndim > 2 else x for x in (k, v))
    scores = q @ k.mT * (max(q.shape[-1], 1) ** -0.5 if scale is None else scale)
    if mask is not None:
        mask = mask[..., :count] if mask.ndim else mask
        is_bool = mask.dtype == bool
        scores = np.where(mask, scores, -np.inf) if is_bool else scores + mask.astype(np.float64)
    if causal:
        queries = q.shape[-2]
        scores = np.where(np.tri(queries, count, count - queries, bool), scores, -np.inf)
    greatest = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(greatest == -np.inf, 0, greatest))
    totals = weights.sum(-1, keepdims=True)
    return weights @ v / np.where(totals == 0, 1, totals)


def normal(shape, dtype="f32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(NUMPY[dtype])


def uploaded(xp, x):
    return xp.asarray(x) if isinstance(x, np.ndarray) else x


def attend(xp, *arrays, **options):
    return xp.attention(*(uploaded(xp, x) for x in arrays), {
        name: uploaded(xp, x) for name, x in options.items()
    })  # fmt: skip


def assert_close(found, wanted, dtype):
    assert (NAME[found.dtype], found.shape) == (dtype, wanted.shape)
    tolerance = TOLERANCES[dtype]
    np.testing.assert_allclose(found.astype(np.float64), wanted, tolerance, tolerance)


def as_view(xp, rng, values, is_aligned):
    """The values as a view of a window, among NaNs that would spoil a result that read them."""
    order = list(range(values.ndim))
    order[:-1] = rng.sample(order[:-1], values.ndim - 1)
    order = order if is_aligned else rng.sample(order, values.ndim)
    moved = values.transpose(order)
    margins = [rng.choice([0, 1]) for _ in moved.shape]
    margins[-1] = 8 * margins[-1] if is_aligned else 1
    filler = True if values.dtype == bool else np.nan
    whole = np.full(
        [n + 2 * m for n, m in zip(moved.shape, margins, strict=True)], filler, values.dtype
    )
    view = whole[tuple(slice(m, m + n) for n, m in zip(moved.shape, margins, strict=True))]
    view = view[::-1] if values.ndim > 1 and rng.random() < 0.2 else view
    view[...] = moved
    return xp.permute_dims(xp.window(view), np.argsort(order).tolist())


def random_case(rng, dtypes, widths, mask_dtype, rows, keys):
    key_heads, group = rng.choice([1, 2, 3]), rng.choice([g for g in (1, 2, 4) if rows % g == 0])
    batch = rng.choice([(), (2,), (2,), (2, 3), (2, 1, 2)] if rows * keys < 3000 else [(), (2,)])

    def some_of(shape):
        return tuple(rng.choice([n, n, 1]) for n in shape)

    seed, scores = rng.getrandbits(32), (*batch, key_heads * group, rows // group, keys)
    q = normal((*scores[:-1], widths[0]), dtypes[0], seed)
    k = normal((*some_of(batch), key_heads, keys, widths[0]), dtypes[1], seed + 1)
    v = normal((*some_of(batch), key_heads, keys, widths[1]), dtypes[1], seed + 2)
    options = {"causal": rng.random() < 0.5, "scale": rng.choice([None, None, 0.05, -0.1])}
    if mask_dtype:
        values = normal(some_of(scores)[rng.randrange(len(scores)) :], "f32", seed + 3)
        floats = np.where(values > -1, values, -np.inf)
        options["mask"] = values > -1 if mask_dtype == "bool" else floats.astype(NUMPY[mask_dtype])
    if rng.random() < 0.5:
        count = rng.choice([0, 1, keys, *[rng.randint(0, keys)] * 4])
        k[..., count:, :] = v[..., count:, :] = np.nan
        options["keys"] = np.array(count, rng.choice(["i4", "i8", "u2"]))
    return (q, k, v), options


def kinds(*rows):
    return [pytest.param(*row, marks=[pytest.mark.standin] * (row[0] == "standin")) for row in rows]


# Each row compiles a kernel, so it takes many cases. It says where it runs, the dtypes of q and of
# k and v, their widths, the mask's dtype, whether views are aligned, and numbers of rows and keys.
@pytest.mark.parametrize(
    "where, dtypes, widths, mask_dtype, is_aligned, rows, keys",
    kinds(
        ("standin", ("f32", "f32"), (40, 12), "bool", True, [20, 36], [1, 7, 70]),
        ("standin", ("f16", "f16"), (16, 24), "f16", True, [3, 4], [2, 150]),
        ("both", ("f32", "f32"), (64, 64), None, True, [130, 260], [64, 200, 333]),
        ("both", ("f32", "f32"), (33, 201), "f64", False, [17, 50], [5, 131]),
        ("both", ("f32", "bf16"), (21, 7), "bf16", False, [6, 8], [800, 1000]),
        ("both", ("bf16", "bf16"), (20, 36), "f32", False, [40], [40, 100]),
        ("both", ("f64", "f64"), (24, 50), None, True, [19, 72], [30, 97]),
        ("both", ("f64", "f32"), (300, 8), "bool", True, [2], [10, 300]),
        ("gpu", ("f32", "f32"), (128, 128), "f32", True, [24], [1000, 1700]),
        ("gpu", ("f32", "f32"), (64, 64), "bool", True, [1, 12], [1, 40, 3000]),
        ("gpu", ("f16", "f16"), (64, 64), "bool", True, [68, 200], [3, 77, 256]),
        ("gpu", ("f16", "f16"), (32, 32), "f16", True, [1, 2], [5, 400]),
        ("gpu", ("f16", "f16"), (72, 256), None, True, [24], [130]),
        ("gpu", ("bf16", "bf16"), (128, 128), None, True, [5, 8, 16], [33, 700]),
    ),
)
def test_random_options_and_views(xp, where, dtypes, widths, mask_dtype, is_aligned, rows, keys):
    if where == "gpu" and not xp.is_cuda:
        pytest.skip("the CPU has no other kernel for this")
    rng = effort.generator(dtypes, widths)
    for _ in range(effort.scaled(6)):
        arrays, options = random_case(
            rng, dtypes, widths, mask_dtype, rng.choice(rows), rng.choice(keys)
        )
        views = [as_view(xp, rng, x, is_aligned) for x in arrays]
        mask = {"mask": as_view(xp, rng, options["mask"], False)} if mask_dtype else {}
        result = attend(xp, *views, **options | mask)
        result = xp.multiply(result, 1) if rng.random() < 0.5 else result
        assert_close(result.numpy(), expected(*arrays, **options), dtypes[0])


@pytest.mark.standin
@pytest.mark.parametrize(
    "dtype, queries, keys, widths, mask, options, is_refused",
    [
        ("f16", 66, 66, (8, 8), None, {"causal": True}, False),
        ("bf16", 67, 13, (4, 11), ((2, 1, 1, 1, 13), "bool"), {"causal": True}, False),
        ("f16", 65, 9, (8, 8), ((65, 1), "f32"), {"scale": 0.7}, False),
        ("f16", 128, 6, (8, 8), None, {"keys": np.array(4), "causal": True}, False),
        ("f16", 128, 6, (8, 8), None, {"keys": np.array(0)}, False),
        ("f16", 128, 6, (8, 8), None, {}, True),
    ],
)
def test_many_halves_go_to_cudnn(
    xp, monkeypatch, dtype, queries, keys, widths, mask, options, is_refused
):
    if not xp.is_cuda:
        pytest.skip("cuDNN needs a GPU")
    monkeypatch.setenv("STANDIN_REFUSES_ATTENTION", str(int(is_refused)))
    heads, rng = 1024 // queries // 8 + (queries % 128 > 0), effort.generator(dtype, keys)
    q = normal((2, 2, 8 * heads, queries, widths[0]), dtype)
    k, v = (
        normal((2, 1, heads, keys, widths[0]), dtype, 1),
        normal((heads, keys, widths[1]), dtype, 2),
    )
    k[..., options.get("keys", keys) :, :] = v[..., options.get("keys", keys) :, :] = np.nan
    if mask:
        values = normal(mask[0])
        options = options | {"mask": values > -0.5 if mask[1] == "bool" else values}
    result = attend(xp, *(as_view(xp, rng, x, rng.random() < 0.7) for x in (q, k, v)), **options)
    if "standin" in os.environ.get("LD_LIBRARY_PATH", ""):
        assert ("cuDNN" in xp.output_of("explain", result, None)) != is_refused
    assert_close(xp.multiply(result, 1).numpy(), expected(q, k, v, **options), dtype)


def small(queries=12, keys=20, dtype="f32", heads=4, key_heads=2):
    shapes = (2, heads, queries, 16), (2, key_heads, keys, 16), (2, key_heads, keys, 16)
    return [normal(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("queries", [1, 24])
def test_a_query_that_sees_nothing_gives_zeros(xp, queries):
    arrays, mask = small(queries, 900), np.zeros((4, 1, 900), "f4")
    mask[1], mask[2, :, :-1] = -np.inf, -np.inf
    result = attend(xp, *arrays, mask=mask).numpy()
    assert not result[:, 1].any()
    assert_close(result, expected(*arrays, mask), "f32")


@pytest.mark.parametrize("queries", [1, 24])
def test_extreme_scores(xp, queries):
    q, k, v = small(queries, 900)
    mask = np.zeros((4, 1, 900), "f4")
    mask[0], mask[1, :, 5], mask[2, :, 700] = np.finfo("f4").min, 1e30, np.nan
    with np.errstate(invalid="ignore"):
        wanted = expected(q, k, v, mask)
    assert np.isnan(wanted[:, 2]).all()
    assert_close(attend(xp, q, k, v, mask=mask).numpy(), wanted, "f32")


@pytest.mark.parametrize(
    "q, k, v",
    [
        ((0, 2, 3, 4), (0, 2, 5, 4), (1, 2, 5, 6)),
        ((0, 3, 4), (0, 5, 4), (0, 5, 6)),
        ((2, 0, 4), (2, 5, 4), (2, 5, 6)),
        ((2, 3, 4), (2, 0, 4), (2, 0, 6)),
        ((2, 3, 0), (2, 5, 0), (2, 5, 6)),
        ((2, 3, 4), (2, 5, 4), (2, 5, 0)),
        ((3, 1), (5, 1), (5, 6)),
        ((2, 3, 1), (5, 1), (3, 2, 5, 6)),
    ],
)
def test_empty_and_missing_axes(xp, q, k, v):
    arrays = [normal(shape) for shape in (q, k, v)]
    wanted = expected(*arrays) if q[0] or q[1] == 2 else np.zeros((0, 3, 6))
    assert_close(attend(xp, *arrays).numpy(), wanted, "f32")


def test_promotion(xp):
    for dtypes, wanted in [("f16 bf16 bf16", "f32"), ("f16 f16 f64", "f64"), ("i8 u8 bool", "f64")]:
        arrays = [x.astype(NUMPY[dtype]) for x, dtype in zip(small(1), dtypes.split(), strict=True)]
        assert attend(xp, *arrays).dtype == wanted
    arrays = [np.round(x).astype("i4") for x in small(1)]
    assert_close(attend(xp, *arrays).numpy(), expected(*arrays), "f64")


def test_in_a_formula(xp):
    arrays, mask = small(), normal((12, 20)) > 0
    for text, options in [
        ("mask=m, causal=True, keys=15, scale=0.5", {"causal": True, "keys": 15, "scale": 0.5}),
        ("m, scale=0, keys=None", {"scale": 0}),
    ]:
        result = xp.expr(
            f"q, k, v, m: attention(q, k, v, {text})", [*map(xp.asarray, arrays), xp.asarray(mask)]
        )
        assert_close(result.numpy(), expected(*arrays, mask, **options), "f32")


@pytest.mark.standin
def test_heads_of_a_projection_need_no_copy_and_scores_no_memory(xp):
    values = normal((1, 200, 3 * 2 * 16))
    heads = "x: h = x.reshape(1, -1, 3, 2, 16).transpose(2, 0, 3, 1, 4);"
    x = xp.asarray(values)
    result = xp.expr(heads + "attention(h[0], h[1], h[2])", [x])
    xp.eval(result)
    assert xp.get_counter("launches") <= 1 + xp.is_cuda  # which splits the keys
    assert xp.get_counter("bytes_peak") < values.nbytes + 200 * 200 * 4  # the scores of one head
    wanted = expected(*values.reshape(1, -1, 3, 2, 16).transpose(2, 0, 3, 1, 4))
    assert_close(result.numpy(), wanted, "f32")
    text = heads + "attention(h[0], h[1], h[2]).swapaxes(1, 2).reshape(200, 32) @ x[0, :32]"
    product = xp.expr(text, [x])
    assert "elementwise" not in xp.output_of("explain", product, None).split("steps:")[1]
    wanted = wanted.swapaxes(1, 2).reshape(200, 32) @ values[0, :32]
    assert_close(product.numpy(), wanted, "f32")


@pytest.mark.standin
def test_one_function_serves_a_growing_cache(xp):
    q, k, v = (x.transpose(2, 1, 0, 3).copy() for x in small(6, 6, heads=2))
    empty = np.full((2, 2, 1000, 16), np.nan, "f4")

    def step(count, cache, q, new):
        cache = xp.expr("cache, n, new: cache[:, :, n] = new; cache", [cache, count, new])
        count, k, v = xp.add(count, 1), xp.index(cache, 0, 0), xp.index(cache, 1, 0)
        return [count, cache, attend(xp, q, k, v, keys=count, causal=True)]

    first = [xp.asarray(np.int64(0)), xp.asarray(empty)]
    new = np.stack([k[:, :, 0], v[:, :, 0]], 1)
    function = Function(xp, step, [*first, xp.asarray(q[0]), xp.asarray(new[0])])
    state, results, plans = first, [], []
    for i in range(6):
        *state, result = function(*state, xp.asarray(q[i]), xp.asarray(new[i]))
        results.append(result.numpy())
        seen = new[: i + 1].transpose(1, 2, 0, 3)
        assert_close(results[-1], expected(q[i], *seen, causal=True), "f32")
        plans.append(xp.get_counter("plans"))
    assert plans[-1] == plans[0]
    looped = function(*first, xp.asarray(q), xp.asarray(new), steps=6, carried=2, sliced=2)
    np.testing.assert_array_equal(looped[2].numpy(), results)


@pytest.mark.standin
def test_a_function_takes_views_that_are_not_aligned(xp):
    arrays = small(1)
    function = Function(xp, lambda *x: [attend(xp, *x)], [*map(xp.asarray, arrays)])
    for is_aligned in True, False:
        views = [as_view(xp, effort.generator(), x, is_aligned) for x in arrays]
        assert_close(function(*views)[0].numpy(), expected(*arrays), "f32")


@pytest.mark.parametrize("queries", [1, 24])
def test_bits_depend_on_neither_threads_nor_addresses(queries):
    arrays, results = small(queries, 900), []
    for threads in 1, 5:
        with Context(threads=threads) as xp:
            rng = effort.generator(threads)
            views = [as_view(xp, rng, x, threads == 1) for x in arrays]
            results.append(attend(xp, *views, mask=np.zeros(900, "f4")).numpy())
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    "changes, status, words",
    [
        ({"q": (16,)}, Status.SHAPE, "(16,), (2, 2, 20, 16) and (2, 2, 20, 16)"),
        ({"q": (2, 4, 12, 8)}, Status.SHAPE, "the same width"),
        ({"v": (2, 2, 19, 16)}, Status.SHAPE, "the same length"),
        ({"q": (2, 3, 12, 16)}, Status.SHAPE, "the 2 heads of k and v do not divide the 3 of q"),
        ({"v": (2, 4, 20, 16)}, Status.SHAPE, "as many heads"),
        ({"q": (3, 4, 12, 16)}, Status.SHAPE, "do not broadcast"),
        (
            {"mask": (2, 12, 20)},
            Status.SHAPE,
            "(2, 12, 20), which does not broadcast to the scores' (2, 4, 12, 20)",
        ),
        ({"mask": (1, 2, 4, 12, 20)}, Status.SHAPE, "does not broadcast"),
        ({"mask": np.ones(20, "i4")}, Status.DTYPE, "the mask is i32"),
        ({"q": np.ones((2, 1, 16), "c8")}, Status.DTYPE, "must be real"),
        ({"scale": np.inf}, Status.ARGUMENT, "must be finite"),
        ({"keys": 1.0}, Status.DTYPE, "must be an integer"),
        ({"keys": np.ones(2, "i4")}, Status.SHAPE, "keys has shape (2,)"),
        ({"keys": 21}, Status.INDEX, "keys=21, but k and v have a length of 20"),
        ({"keys": np.array(21)}, Status.INDEX, "keys=21, but k and v have a length of 20"),
        ({"keys": np.array(-1, "i1")}, Status.INDEX, "keys=-1"),
    ],
)
def test_bad_input(xp, changes, status, words):
    given = dict(zip("qkv", small(), strict=True))
    given |= {name: normal(x) if isinstance(x, tuple) else x for name, x in changes.items()}
    with pytest.raises(Error) as caught:
        attend(xp, *map(given.pop, "qkv"), **given).numpy()
    assert caught.value.status == status
    assert words in str(caught.value)
