"""What products and Fourier transforms must give, and how far from it each element may be."""

import numpy as np

from dtypes import NUMPY, cast, is_float, ulp, widen
from model_elementwise import ANYTHING, EXACT, F32, convert, promote


def part_of(dtype):
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def contracted(function, operands):
    """Sums of whole numbers that fit are exact in any order, but for the sign of a zero."""
    dtype = promote(*operands)
    operands = [convert(x, dtype) for x in operands]
    if not is_float(part_of(dtype)):
        return function(*operands), EXACT
    wide = [widen(x) for x in operands]
    result, sizes = function(*wide), function(*(abs(x.real) + abs(x.imag) for x in wide))
    part = part_of(dtype)
    adding = F32 if part.itemsize < 4 else part
    is_whole = all((x == np.round(x)).all() for x in wide) and (ulp(sizes, adding) < 1).all()
    terms = function(*(np.ones(x.shape) for x in wide))
    error = (4 + np.sqrt(terms)) * ulp(sizes, adding) + np.where(is_whole, 0, ulp(sizes, part))
    if len(operands) > 2 or function is not np.matmul:  # partial results are rounded
        is_whole = is_whole and (ulp(sizes, part) < 1).all()
        error += len(operands) * ulp(sizes, part)
    is_finite = sizes < (6e4 if dtype == NUMPY["f16"] else np.finfo(adding).max / 4)
    is_finite &= all(np.isfinite(x).all() for x in wide) or len(operands) == 2
    return cast(result, dtype), np.where(is_finite, 0 if is_whole else error, ANYTHING)


def matmul(a, b):
    return contracted(np.matmul, [a, b])


def einsum(subscripts, operands):
    return contracted(lambda *arrays: np.einsum(subscripts, *arrays), operands)


def transform(name):
    def function(a, axes, *length):
        axes = tuple(range(a.ndim)) if axes is None else axes
        if len(set(np.lib.array_utils.normalize_axis_tuple(axes, a.ndim))) < ("r" in name):
            raise ValueError("there is no axis to halve")
        if name == "rfft" and a.dtype.kind == "c":
            raise TypeError("not real")
        is_single = is_float(part_of(a.dtype)) and part_of(a.dtype).itemsize <= 4
        lengths = [a.shape[axis] for axis in axes]
        lengths[len(lengths) - len(length) :] = length
        if min(lengths, default=1) < 1:
            raise ValueError("an empty axis")
        wide = widen(a)
        if length and not a.shape[axes[-1]]:  # NumPy would read memory that it never wrote
            wide = np.insert(wide, 0, 0, axes[-1])
        result = getattr(np.fft, name + "n")(wide, lengths, axes) if axes else wide + 0j
        dtype = NUMPY[["f64", "f32", "c128", "c64"][is_single + 2 * (result.dtype.kind == "c")]]
        size = np.prod(lengths)
        norm = np.sqrt((abs(wide) ** 2).sum(axes, keepdims=True)) / (size if name[0] == "i" else 1)
        peak = np.abs(result).max(axes, keepdims=True, initial=0)
        error = np.finfo(dtype).eps * (2 + np.log2(size)) * (8 * norm + peak)
        is_finite = norm * size < np.finfo(dtype).max / 4
        return result.astype(dtype), np.where(is_finite, error + np.finfo(dtype).tiny, ANYTHING)

    return function


def shift(function):
    return lambda a, axes: (function(a, axes) if a.ndim and axes != () else a, EXACT)


FUNCTIONS = {
    "matmul": matmul,
    "einsum": einsum,
    **{name: transform(name) for name in ["fft", "ifft", "rfft", "irfft"]},
    "fftshift": shift(np.fft.fftshift),
    "ifftshift": shift(np.fft.ifftshift),
}
