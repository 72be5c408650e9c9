"""The formulas of problems/library_formulas.c, by each library's own routines."""

from collections.abc import Callable

from program_formulas import Array, Namespace

DOMINANCE = 5


def matmul(xp: Namespace, a: Array, b: Array) -> Array:
    return a @ b


def dense_gelu(xp: Namespace, x: Array, weights: Array, bias: Array) -> Array:
    y = x @ weights + bias
    return 0.5 * y * (1 + xp.tanh(0.7978845608028654 * (y + 0.044715 * y * y * y)))


def made_regular(xp: Namespace, a: Array) -> Array:
    places = xp.positions(a.shape[-1], a)
    return a + DOMINANCE * xp.cast(places[:, None] == places, "f32")


LIBRARY_FORMULAS: dict[str, Callable[..., Array]] = {
    "matmul_f32": matmul,
    "matmul_f64": matmul,
    "matmul_bf16": matmul,
    "gram": lambda xp, x: x.T @ x,
    "dense_gelu": dense_gelu,
    "tiny_products": matmul,
    "tiny_solves": lambda xp, a, b: xp.linalg.solve(made_regular(xp, a), b),
    "tiny_inverses": lambda xp, a: xp.linalg.inv(made_regular(xp, a)),
    "solve": lambda xp, a, x: xp.linalg.solve(a, a @ x),
    "fft": lambda xp, z: xp.fft.fft(z),
    "spectral": lambda xp, x, k: xp.fft.irfft2(xp.fft.rfft2(x) * k, x.shape),
    "complex_chain": lambda xp, z, v: z * xp.exp(-0.01j * (v + abs(z) ** 2)),
}
