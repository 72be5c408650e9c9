"""The workloads as a user of any NumPy-like library would write them.

`xp` holds the library's functions. Shapes, inputs and right answers are not here: they come from
the rows that the `workloads` program saves.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from collective_formulas import COLLECTIVE_FORMULAS
from library_formulas import LIBRARY_FORMULAS
from program_formulas import PROGRAM_FORMULAS, Array, Namespace


@dataclass(frozen=True)
class Formula:
    """Views stand apart from the arithmetic, since numexpr and cupy.fuse take only the latter."""

    arithmetic: Callable[..., Any]
    view_inputs: Callable[..., tuple[Array, ...]] | None = None
    view_output: Callable[[Namespace, Array], Array] | None = None
    is_mixed: bool = False  # views, joins or casts lie within the arithmetic

    def around(self, xp: Namespace, arithmetic: Callable[..., Any]) -> Callable[..., Any]:
        """The whole workload, given the library's form of its arithmetic."""
        view_inputs, view_output = self.view_inputs, self.view_output
        if view_inputs:
            return lambda *inputs: arithmetic(*view_inputs(xp, *inputs))
        if view_output:
            return lambda *inputs: view_output(xp, arithmetic(*inputs))
        return arithmetic


def add(xp: Namespace, a: Array, b: Array) -> Array:
    return a + b


def tiled(xp: Namespace, a: Array, b: Array) -> tuple[Array, Array]:
    return a, xp.tile(b, (a.shape[0] // b.shape[0], a.shape[1] // b.shape[1]))


def bias_gelu(xp: Namespace, x: Array, b: Array) -> Array:
    h = x + b
    return 0.5 * h * (1 + xp.tanh(0.7978845608 * (h + 0.044715 * h * h * h)))


def black_scholes(xp: Namespace, spot: Array, strike: Array, years: Array) -> tuple[Array, Array]:
    rate, volatility = 0.02, 0.3

    def normal_cdf(x: Array) -> Array:
        return 0.5 * (xp.erf(math.sqrt(0.5) * x) + 1)

    spread = volatility * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    discounted = strike * xp.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    return call, call - spot + discounted


def adam(xp: Namespace, p: Array, g: Array, m: Array, v: Array) -> tuple[Array, Array, Array]:
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return p - 0.001 * m / (xp.sqrt(v) + 1e-8), m, v


def softmax(xp: Namespace, x: Array) -> Array:
    e = xp.exp(x - xp.amax(x, -1, keepdims=True))
    return e / xp.sum(e, -1, keepdims=True)


def layernorm(xp: Namespace, x: Array, g: Array, b: Array) -> Array:
    d = x - xp.mean(x, -1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, -1, keepdims=True) + 1e-5) * g + b


def distances(xp: Namespace, p: Array, q: Array) -> Array:
    d = p - q
    return xp.sqrt(xp.sum(d * d, -1))


FORMULAS = {
    "add": Formula(add),
    "bcast_add": Formula(add),
    "saxpy": Formula(lambda xp, x, y: 3.1415 * x + y),
    "bcast_xyz": Formula(add),
    "bcast_odd": Formula(add),
    "tile_2d": Formula(add, tiled),
    "huge_bcast": Formula(add),
    "transpose_add": Formula(add, lambda xp, a, b: (a, b.T)),
    "image_norm": Formula(
        lambda xp, x, mean, scale: (x - mean) * scale,
        view_output=lambda xp, image: xp.dense(xp.moveaxis(image, 3, 1)),
    ),
    "stencil": Formula(
        lambda xp, up, down, left, right: 0.25 * (up + down + left + right),
        lambda xp, u: (u[:-2, 1:-1], u[2:, 1:-1], u[1:-1, :-2], u[1:-1, 2:]),
    ),
    "bias_gelu": Formula(bias_gelu),
    "black_scholes": Formula(black_scholes),
    "adam": Formula(adam),
    "dot": Formula(lambda xp, a, b: xp.sum(a * b)),
    "column_sum": Formula(lambda xp, a, b: xp.sum(a * b, 0)),
    "softmax": Formula(softmax),
    "layernorm": Formula(layernorm),
    "distances": Formula(distances, lambda xp, p, q: (p[:, None, :], q[None, :, :])),
    "max_plus": Formula(
        lambda xp, a, b: xp.amax(a + b, 1), lambda xp, a, b: (a[:, :, None], b[None, :, :])
    ),
    "small_chain": Formula(lambda xp, x, y: xp.tanh(2 * x + y) * x - y),
    **{function.__name__: Formula(function, is_mixed=True) for function in PROGRAM_FORMULAS},
    **{name: Formula(function, is_mixed=True) for name, function in COLLECTIVE_FORMULAS.items()},
    **{name: Formula(function, is_mixed=True) for name, function in LIBRARY_FORMULAS.items()},
}
