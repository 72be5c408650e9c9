"""The formulas of problems/program_formulas.c, for any NumPy-like library."""

from typing import Any

Array = Any
Namespace = Any

LATTICE_X = (0, 1, 0, -1, 0, 1, -1, -1, 1)
LATTICE_Y = (0, 0, 1, 0, -1, 1, 1, -1, -1)
LATTICE_WEIGHTS = (4 / 9, *[1 / 9] * 4, *[1 / 36] * 4)


def lattice(xp: Namespace, planes: Array) -> Array:
    f = [xp.roll(planes[i], (LATTICE_Y[i], LATTICE_X[i]), (0, 1)) for i in range(9)]
    density = sum(f)
    x = sum(c * plane for c, plane in zip(LATTICE_X, f, strict=True) if c) / density
    y = sum(c * plane for c, plane in zip(LATTICE_Y, f, strict=True) if c) / density
    rest = 1 - 1.5 * (x * x + y * y)
    relaxed = []
    for plane, cx, cy, weight in zip(f, LATTICE_X, LATTICE_Y, LATTICE_WEIGHTS, strict=True):
        along = 3 * cx * x + 3 * cy * y
        settled = weight * density * (rest + along + 0.5 * along * along)
        relaxed.append(plane + 1.2 * (settled - plane))
    return xp.stack(relaxed)


def rope(xp: Namespace, x: Array, c: Array, s: Array) -> Array:
    a, b = x[..., : c.shape[1]], x[..., c.shape[1] :]
    return xp.concatenate([a * c - b * s, b * c + a * s], -1)


def warp(xp: Namespace, image: Array, down: Array, across: Array) -> Array:
    height, width = image.shape
    y = xp.positions(height, image)[:, None] + xp.cast(xp.floor(down), "i32")
    x = xp.positions(width, image)[None, :] + xp.cast(xp.floor(across), "i32")
    flat = image.reshape(-1)

    def blend(first: Array, second: Array, shift: Array) -> Array:
        return first + (second - first) * (shift - xp.floor(shift))

    def row(at: Array) -> Array:
        start = xp.clip(at, 0, height - 1) * width
        left, right = (flat[start + xp.clip(x + j, 0, width - 1)] for j in (0, 1))
        return blend(left, right, across)

    return blend(row(y), row(y + 1), down)


def gray(xp: Namespace, x: Array, w: Array) -> Array:
    return xp.cast(xp.sum(xp.cast(x, "f32") * w, 2) * 0.2, "u8")


def matvec_i8(xp: Namespace, a: Array, x: Array) -> Array:
    return xp.sum(xp.cast(a, "f32") * x, 1)


def variance(xp: Namespace, x: Array) -> Array:
    return xp.variance(x, 0)


def nbody(xp: Namespace, p: Array, w: Array) -> Array:
    d = p[None] - p[:, None]
    r = xp.rsqrt(xp.sum(d * d, -1, keepdims=True) + 0.01)
    return xp.sum(d * (r * r * r * w[None, :, None]), 1)


def mandelbrot(xp: Namespace, real: Array, imaginary: Array) -> Array:
    x, y, steps = real, imaginary, 0 * real
    for _ in range(32):
        xx, yy = x * x, y * y
        stays = xx + yy < 4
        y = xp.where(stays, 2 * x * y + imaginary, y)
        x = xp.where(stays, xx - yy + real, x)
        steps = xp.where(stays, steps + 1, steps)
    return steps


def conv3(xp: Namespace, x: Array, w: Array) -> Array:
    side = x.shape[2] - 2
    return sum(
        xp.sum(x[:, None, :, i : i + side, j : j + side] * w[:, :, i : i + 1, j : j + 1], 2)
        for i in range(3)
        for j in range(3)
    )


def shifted(xp: Namespace, x: Array, rows: int, columns: int, mode: str) -> list[Array]:
    """The array as each place of a window sees it."""
    height, width = x.shape
    padded = xp.border(x, rows // 2, columns // 2, mode)
    return [padded[i : i + height, j : j + width] for i in range(rows) for j in range(columns)]


def blur(xp: Namespace, x: Array, w: Array) -> Array:
    across = sum(w[i] * part for i, part in enumerate(shifted(xp, x, 1, 9, "edge")))
    return sum(w[i] * part for i, part in enumerate(shifted(xp, across, 9, 1, "edge")))


def correlate(xp: Namespace, x: Array, w: Array) -> Array:
    return sum(w[i // 7, i % 7] * part for i, part in enumerate(shifted(xp, x, 7, 7, "constant")))


def join(xp: Namespace, *pieces: Array) -> Array:
    return xp.concatenate(pieces, 0)


def stencil_3d(xp: Namespace, u: Array) -> Array:
    return sum((xp.roll(u, 1, axis) + xp.roll(u, -1, axis) for axis in range(3)), -6 * u)


def byte_filter(xp: Namespace, x: Array) -> Array:
    near = shifted(xp, xp.cast(x, "i32"), 3, 3, "edge")
    total = sum(w * part for w, part in zip((1, 2, 1, 2, 4, 2, 1, 2, 1), near, strict=True))
    return xp.cast((total + 8) >> 4, "u8")


def short_rows(xp: Namespace, x: Array) -> Array:
    return xp.sum(x, 1)


def batch_norm(xp: Namespace, x: Array) -> Array:
    d = x - xp.mean(x, (0, 2, 3), keepdims=True)
    return d * xp.rsqrt(xp.mean(d * d, (0, 2, 3), keepdims=True) + 1e-5)


def three_sums(xp: Namespace, x: Array) -> tuple[Array, Array, Array]:
    return xp.sum(x, 1), xp.sum(x * x, 1), xp.sum(x * x * x, 1)


def floor_divide(xp: Namespace, x: Array) -> Array:
    return x // 7


def argmax(xp: Namespace, x: Array) -> Array:
    return xp.argmax(x, 1)


def masked_exp(xp: Namespace, x: Array) -> Array:
    return xp.exp(x)


def row_power(xp: Namespace, a: Array, row: Array) -> Array:
    return a + row**1.7


def median(xp: Namespace, x: Array) -> Array:
    def middle(a: Array, b: Array, c: Array) -> Array:
        return xp.maximum(xp.minimum(a, b), xp.minimum(xp.maximum(a, b), c))

    near = shifted(xp, x, 3, 3, "edge")
    columns = [near[i::3] for i in range(3)]
    low = [xp.minimum(xp.minimum(a, b), c) for a, b, c in columns]
    high = [xp.maximum(xp.maximum(a, b), c) for a, b, c in columns]
    return middle(
        xp.maximum(xp.maximum(low[0], low[1]), low[2]),
        middle(*(middle(*column) for column in columns)),
        xp.minimum(xp.minimum(high[0], high[1]), high[2]),
    )


def few_rows(xp: Namespace, a: Array, b: Array) -> Array:
    return xp.sum(a[:, :, None] * b, 1)


PROGRAM_FORMULAS: list[Any] = [
    *(lattice, rope, warp, gray, matvec_i8, variance, nbody, mandelbrot, conv3),
    *(blur, correlate, join, stencil_3d, byte_filter, short_rows, batch_norm, three_sums),
    *(floor_divide, argmax, masked_exp, row_power, median, few_rows),
]
