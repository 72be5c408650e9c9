"""afc_expr against Python's own reading of the same text, with NumPy's functions."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import effort
from binding import Error
from dtypes import NUMPY, sample
from op_table import BINARY, UNARY

NAMES = {name: getattr(np, name) for name in dir(np) if not name.startswith("_")}
NAMES |= {name: getattr(np.fft, name) for name in "fft ifft rfft irfft fftshift ifftshift".split()}
NAMES |= {name: getattr(np.linalg, name) for name in "solve inv cholesky det diagonal".split()}
NAMES |= {name: dtype.type for name, dtype in NUMPY.items()}
NAMES["sliding_window_view"] = np.lib.stride_tricks.sliding_window_view
NAMES |= {"correlate": ndimage.correlate, "convolve": ndimage.convolve}

ARRAYS = {
    "x": sample("f64", (4, 5, 6), "whole", 1),
    "y": sample("f32", (5, 6), "whole", 2),
    "k": np.arange(30, dtype=np.int32).reshape(5, 6) * 7 % 11 - 5,
    "i": np.array([[2, -1, 0], [1, 3, -4]]),
    "v": np.array([1.0, 2.0, 4.0, 8.0, 9.0]),
    "s": np.array([[4.0, 1.0], [1.0, 3.0]]),
    "n": 2,
}


def in_python(body):
    *statements, result = body.split("; ")
    names = NAMES | {name: np.copy(a) if np.ndim(a) else a for name, a in ARRAYS.items()}
    exec("\n".join(statements), names)
    return np.asarray(eval(result, names))


def in_afc(xp, body):
    arrays = [xp.asarray(a) if np.ndim(a) else a for a in ARRAYS.values()]
    result = xp.expr(f"{', '.join(ARRAYS)}: {body}", arrays)
    is_number = not xp.context_of(result)
    values = (xp.full(result, result.dtype, ()) if is_number else result).numpy()
    for array, host in zip(arrays[:-1], ARRAYS.values(), strict=False):
        np.testing.assert_array_equal(array.numpy(), host)
    return values


def check(xp, body, reference=None):
    want = in_python(reference or body)
    rtol = 1e-5 if want.dtype in (np.float32, np.complex64) else 1e-10
    np.testing.assert_allclose(in_afc(xp, body), want, rtol, rtol, err_msg=body, strict=True)


AS_IN_NUMPY = """
    where(y > 0, f32(1), f32(0)) | clip(k, -1, 2) + clip(k, None, 0) + clip(k, min=1)
    astype(k, f32)
    real(y + 2j) + imag(y * (1 + 2j)) + angle(conj(y + 1j)) + (y * 1j).imag + (y + 1j).real
    copy(y) + full((5, 1), 2.5) + full(6, 3, i8) | broadcast_to(v, (2, 5)) | tile(v, 2)
    tile(v, (2, 1))
    repeat(i, 2) | repeat(i, 2, axis=1) | reshape(x, x.shape[:1] + (-1,)) | expand_dims(v, -1)
    squeeze(x[:1, :, None]) | permute_dims(x, (1, 0, 2)) | permute_dims(x) | x.T | x.mT | v.T
    matrix_transpose(y) | moveaxis(x, 0, -1) | diagonal(x, offset=-1) | tril(y, -1) + triu(y, k=2)
    flip(x) + flip(x, 1) + roll(x, 7) + roll(x, (1, -2), (0, 2)) + roll(x, 1, axis=(0, 1))
    concat([y, k]) | stack((y, y * 2), axis=-1) | pad(y, 1) | pad(y, (0, 2), 'edge')
    pad(y, ((1, 0), (2, 3)), constant_values=7) | pad(v, 2, mode="reflect")
    sliding_window_view(y, 3, axis=1) | take(y, i) | take(y, i + 4, 0, mode='clip')
    take_along_axis(y[:2], i, 1) | diff(x) | diff(k, 2, axis=0) | diff(y > 0, n=1)
    correlate(v, v[:3], mode='nearest') + convolve(v, v[:3], mode='constant')
    sum(x) + prod(v) + min(y) + max(k) + mean(y) + argmin(y) + argmax(v) + count_nonzero(k)
    sum(x, (0, -1), keepdims=True) | all(k, 0) ^ any(k, axis=0) | var(x, 0, ddof=1) + std(x, 0)
    cumulative_sum(y, axis=0, include_initial=True) | cumulative_prod(v)
    bincount(k[0] + 5, minlength=11)
    flatnonzero(k) | extract(k > 0, y) | compress(v > 2, y, 0) | sort(y) | sort(y, None)
    argsort(k, 0, stable=True)
    quantile(x, 0.25, 1) + median(x, axis=1) | searchsorted(v, y, side='right')
    y @ x.mT | matmul(v, y) | einsum('ij,kij->k', y, x)
    solve(s, s + 1) + inv(s) + cholesky(s) * det(s)
    fft(x) + ifft(x, axis=0) | rfft(x, 4) | fft(v, n=8) | irfft(rfft(x)) | irfft(rfft(v), 5)
    ifftshift(fftshift(x), 1)
    -n**2 + 2**-1 * 2**3**2 - ~n + +n | 7 // -2 * 3 % 5 << 2 >> 1 & 0xf_f ^ 0b11 + 0o7
    1_0.5e-1 + .5 + 1. + 1E2
    y * pi + (y < inf) + (y != nan) + True | k * -9223372036854775808.0
    u64(k + 5) * 0xffffffffffffffff
    y[k > 0] | x[x[:, :, 0] > 0] | y[v > 2] | x[:, v > 2] | x[1, :, i] | x[:, 1, i]
    x[..., None, i, 0]
    y[n:n + 2, -n] | y[:y.shape[0] // 2] | x[()] | k * y.shape[-1]
    y[k > 0] = 7; y | x[v[:4] > 1] *= 2; x | y += x[0]; y | k //= 2; k <<= 1; k **= 2; k | s @= s; s
    x[1, :, i[0]] = y.T[:3]; x | y[i[0]] += 1; y | y[:, None, 1] = v[:, None]; y
    x[1:, v > 2] = 0; x
    t = sum(v); t += v; t | max = max(v); max * 2 | pi = 3; pi * v | n += 0.5; n * y
"""
# Each beside what it must equal in NumPy.
BEYOND_NUMPY = {
    "slice(y, ((1, None, 2), (None, None, -1)))": "y[1::2, ::-1]",
    "with_slice(v, ((0, 2, 1),), 0) + index(y, -1, axis=1)": "v[:2] = 0; v + y[:, -1]",
    "pad_border(v, 1, 2, 'wrap')": "pad(v, (1, 2), 'wrap')",
    "fma(y, y, 2) + complex(y, 1)": "y * y + 2 + y + 1j",
    "cumulative_min(v[::-1]) + cumulative_max(y, 1)[:, -1]": "v[::-1] + max(y, 1)",
    "linear_recurrence(1, v)": "cumsum(v)",
    "put(v, i[0], 1, combine='add') + put(y, 3, 0)[0, 3]": "v + array([1, 0, 1, 0, 1])",
    "histogram(y, 4, range=(-2, 2))": "histogram(y, 4, (-2, 2))[0]",
    "sort(v, descending=True)": "v[::-1]",
    "solve_triangular(s, v[:2], lower=True) + lstsq(s, v[:2])": (
        "solve(tril(s), v[:2]) + solve(s, v[:2])"
    ),
    "fft(x, axes=(0, 1)) + ifft(x, axis=None)": (
        "fft(fft(x, axis=0), axis=1) + ifft(ifft(ifft(x), axis=0), axis=1)"
    ),
    "y[k > 0] = k; y": "where(k > 0, f32(k), y)",
    "astype(k, 'float32')\n  # a comment\r\n  + 1;": "f32(k) + 1",
}
LINES = [line.strip().split(" | ") for line in AS_IN_NUMPY.strip().splitlines()]


@pytest.mark.parametrize("texts", LINES, ids=lambda texts: texts[0])
def test_a_text_means_what_it_does_in_numpy(xp, texts):
    for text in texts:
        check(xp, text)


@pytest.mark.parametrize("text", BEYOND_NUMPY)
def test_what_numpy_spells_otherwise(xp, text):
    check(xp, text, BEYOND_NUMPY[text])


def test_every_function_of_arrays_is_in_the_language_and_tried(xp):
    headers = (Path(__file__).parents[2] / "include/afc").iterdir()
    declarations = "".join(path.read_text() for path in headers if path.name != "mpi.h")
    names = set(re.findall(r"^afc_array afc_(\w+)\([^)]*\bafc_array\b", declarations, re.M))
    names -= {"alias", "keep", "scope_return", "expr", "map"}  # handles, and texts
    tried = {*re.findall(r"(\w+)\(", AS_IN_NUMPY + " ".join(BEYOND_NUMPY)), *UNARY, *BINARY}
    assert len(names) > 130 and names <= tried
    for name in names:
        with pytest.raises(Error, match=f"{name}.* lacks its "):
            xp.expr(f": {name}()", [])


# ---- Random texts ----


def random_subscript(rng, shape):
    def bound():
        return rng.choice(["", "", "n", "-n", str(rng.randint(-7, 7))])

    parts, has_array = [], False
    for extent in shape[: rng.randint(1, len(shape))]:
        if rng.random() < 0.2:
            parts.append("None")
        kind = rng.choice(["slice", "slice", "stepped", "integer", "array"])
        if kind == "array" and not has_array:
            parts.append(rng.choice(["i[0]", "i[1, :1]", "i[1:]"]))
            has_array = True
        elif kind == "integer":
            parts.append(str(rng.randrange(-extent, extent)))
        else:
            parts.append(
                f"{bound()}:{bound()}" + f":{rng.choice([2, -1, -3])}" * (kind == "stepped")
            )
    if rng.random() < 0.3:
        parts.insert(rng.randint(0, len(parts)), "...")
    return f"[{', '.join(parts)}]"


def random_expression(rng, depth):
    """It has no brackets but by chance, so precedence decides what it means."""
    if depth == 0:
        return rng.choice(
            ["k", "k", "k.T[1:, :1]", "k[n]", "n", "3", "True"]
            + ["y", "0.5"] * (rng.random() < 0.2)
        )
    a, b = (random_expression(rng, rng.randrange(depth)) for _ in range(2))
    symbol = rng.choice("+ - * + - * // % & | ^ << >>".split())
    if symbol in ("//", "%", "<<", ">>"):
        return f"({a}) {symbol} {rng.randint(1, 3)} {rng.choice('+&|')} k[0, 1] ** 2"
    comparison = rng.choice("< <= > >= == !=".split())
    return rng.choice(
        [
            *[f"{a} {symbol} {b}"] * 5,
            f"({a} {symbol} {b})",
            f"{rng.choice('-+~')}k {symbol} {a}",
            f"-k ** 2 {symbol} {b}",
            f"where(k {comparison} {a}, k, {b})",
            f"({a} {comparison} {b}) * k",
            f"{rng.choice(['sum', 'max', 'min'])}(k + {a}, {rng.randint(-2, 1)}, keepdims=True)",
        ]
    )


def random_text(rng):
    form = rng.randrange(3)
    if form == 0:
        return f"t = {random_expression(rng, 3)}; k + {random_expression(rng, 4)} - t"
    subscript = random_subscript(rng, ARRAYS["x"].shape)
    if form == 1:
        return f"x{subscript}"
    value = rng.choice(["9", f"(x * 3){subscript}", f"(-x){subscript}[:1]"])
    return f"x{subscript} {rng.choice(['=', '=', '+=', '*='])} {value}; x"


@pytest.mark.parametrize("round", range(4))
def test_random_texts(xp, round):
    rng, compared = effort.generator("texts", round), 0
    while compared < effort.scaled(30):
        text = random_text(rng)
        try:
            in_python(text)
        except (TypeError, ValueError, IndexError, OverflowError):
            continue
        check(xp, text)
        compared += 1
