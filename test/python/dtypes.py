"""afc's dtypes by name, and the values that tests fill them with."""

import ml_dtypes
import numpy as np

BF16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
FLOATS = ["f16", "bf16", "f32", "f64"]
COMPLEX = ["c64", "c128"]
DTYPES = ["bool", *INTEGERS, *FLOATS]  # those with an order
ALL_DTYPES = [*DTYPES, *COMPLEX]  # as in afc_dtype
NUMPY_DTYPES = [name for name in ALL_DTYPES if name != "bf16"]
PARTS = {"c64": "f32", "c128": "f64"}
_CODES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", BF16, "f4", "f8", "c8", "c16"]
NUMPY = {name: np.dtype(code) for name, code in zip(ALL_DTYPES, _CODES, strict=True)}
NAME = {dtype: name for name, dtype in NUMPY.items()}
EDGE_COUNT = 40


def is_float(dtype):
    return NAME[dtype] in FLOATS


def bits(array):
    return array.view(f"u{array.itemsize}")


def paired(real, imag):
    """Unlike real + 1j * imag, this keeps infinities and the signs of zeros."""
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


def widen(array):
    """The same numbers as long doubles, which hold every value of every dtype."""
    if array.dtype.kind == "c":
        return array.astype(np.clongdouble)
    return (array.astype(np.float32) if array.dtype == BF16 else array).astype(np.longdouble)


def cast(array, dtype):
    """astype, except that floats saturate on their way to integers and bf16 passes through f32."""
    array = np.asarray(array)
    if array.dtype == BF16:
        array = array.astype(np.float32)
    if array.dtype.kind == "c" and dtype.kind not in "cb":
        raise TypeError("the imaginary part would be lost")
    if dtype == BF16:
        return array.astype(np.float32).astype(BF16)
    if array.dtype.kind == "f" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        array = np.nan_to_num(widen(array), nan=0)
        array = np.clip(array, np.longdouble(limits.min), np.longdouble(limits.max))
    return np.asarray(array).astype(dtype)


def ulp(values, dtype):
    """The distance between neighbouring floats of `dtype` around each of `values`."""
    info = ml_dtypes.finfo(dtype)
    exponent = np.frexp(np.maximum(np.abs(values), np.longdouble(float(info.tiny))))[1] - 1
    return np.ldexp(np.longdouble(1), exponent - info.nmant)


def edges(name):
    """EDGE_COUNT values where arithmetic tends to go wrong, the most telling first."""
    dtype = NUMPY[name]
    if name in COMPLEX:
        return paired(edges(PARTS[name]), np.roll(edges(PARTS[name]), 3))
    if name in FLOATS:
        info = ml_dtypes.finfo(dtype)
        sizes = [0, 1, np.inf, info.smallest_subnormal, info.max, 2.5, np.nan, info.tiny, 0.5, 2, 3]
        sizes += [0.1, 1 + float(info.eps), 1 - float(info.epsneg), 1.5, 128, 256]
        sizes += [2.0**31, 2.0**53, 2.0**63]
        return cast([sign * float(size) for size in sizes for sign in (1, -1)], dtype)
    if name == "bool":
        return np.arange(EDGE_COUNT) % 2 == 1
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [0, 1, -1, low, high, 2, -2, low + 1, high - 1, high // 2, high // 2 + 1, 3, -3, 7, -7]
    values += [8, 15, 16, 31, 32, 33, 39, 63, 64, 65, 127, 128, 255, 256, 257, 2049, 65504, 65520]
    values += [2**24 + 1, 2**24 + 2**16 + 1, 2**31, 2**32, 2**53 + 1, 2**60 + 2**36 + 1, -(2**40)]
    return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)


def sample(name, shape, kind, seed):
    """Random values of one kind:
    whole    small whole numbers, whose sums are exact in any order
    real     numbers of moderate size that use every digit
    special  whole numbers, so with many ties, and a few NaNs, infinities and extremes
    bits     any bit pattern
    """
    rng, dtype = np.random.default_rng(seed), NUMPY[name]
    if name in COMPLEX:
        return paired(*(sample(PARTS[name], shape, kind, [seed, part]) for part in range(2)))
    if name == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if kind == "bits":
        unsigned = np.dtype(f"u{dtype.itemsize}")
        return rng.integers(0, 256**dtype.itemsize, shape, unsigned).view(dtype)
    if kind == "real":
        return cast(rng.normal(0, 2 if name in FLOATS else 40, shape), dtype)
    values = cast(rng.integers(0 if dtype.kind == "u" else -6, 7, shape), dtype)
    if kind == "special" and values.size:
        count = 2 + int(values.size**0.3)
        values.flat[rng.integers(0, values.size, count)] = rng.choice(edges(name)[:14], count)
    return values


def scatter(values, seed):
    """The same values inside a larger array of other ones: strided, reversed or out of order."""
    rng = np.random.default_rng(seed)
    steps = rng.choice([1, 1, 1, -1, 2, -3] if values.ndim < 4 else [1, -1], values.ndim)
    spans = np.array(values.shape, int) * abs(steps) + (values.ndim < 4) * rng.integers(0, 3)
    order = rng.permutation(values.ndim) if rng.random() < 0.4 else np.arange(values.ndim)
    block = shift(sample(NAME[values.dtype], spans[order], "real", seed), rng.integers(0, 5))
    view = block.transpose(np.argsort(order))[(*(slice(None, None, s) for s in steps), ...)]
    view = view[(*map(slice, values.shape), ...)]
    view[...] = values
    return view


def shift(values, start):
    """The same values, dense, `start` elements into a larger array."""
    memory = np.ones(start + values.size + 3, values.dtype)
    view = memory[start : start + values.size].reshape(values.shape)
    view[...] = values
    return view
