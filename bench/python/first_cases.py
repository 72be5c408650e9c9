"""Programs whose first result waits long for the compiler. Each runs on afc and on NumPy."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from formulas import Array


class Machine(Protocol):
    def put(self, host: np.ndarray) -> Array: ...
    def zeros(self, shape: tuple[int, ...], dtype: str) -> Array: ...
    def get(self, array: Array) -> np.ndarray: ...
    def __call__(self, text: str, *operands: Any) -> Array:
        """A formula of afc_expr."""

    def step(self, state: list[Array], change: Callable[..., list[Array]], *more: Any) -> None:
        """One pass of a loop: replaces the state by `change(*state, *more)`, in a scope."""


# A case puts its inputs on the machine and yields None. The clock then starts, and it yields each
# answer. A second None ends a warm-up, after which it should compile nothing.
Answers = Iterator[np.ndarray | None]
Case = Callable[[Machine], Answers]


def normal(seed: int, *shape: int, scale: float = 1, dtype: Any = np.float32) -> np.ndarray:
    return (np.random.default_rng(seed).standard_normal(shape, dtype) * scale).astype(dtype)


def formula(text: str, *shapes: tuple[int, ...], dtype: Any = np.float32) -> Case:
    def run(m: Machine) -> Answers:
        inputs = [m.put(normal(i, *shape, dtype=dtype)) for i, shape in enumerate(shapes)]
        yield None
        yield m.get(m(text, *inputs))

    return run


def loop(text: str, passes: int, length: int) -> Case:
    def run(m: Machine) -> Answers:
        state, r = [m.put(normal(0, length))], m.put(normal(1, length))
        yield None
        for k in range(1, passes + 1):
            m.step(state, lambda y, k: [m(text, y, r, k)], k)
        yield m.get(state[0])

    return run


def histogram(m: Machine) -> Answers:
    x, w = (m.put(normal(seed, 10**7, dtype=np.float64)) for seed in (0, 1))
    edges, bins = m.put(np.linspace(-3, 3, 999)), m.zeros((1000,), "f64")
    yield None
    text = "x, w, e, z: put(z, searchsorted(e, x), w, 0, mode='clip', combine='add')"
    yield m.get(m(text, x, w, edges, bins))


def adds_and_rolls(m: Machine) -> Answers:
    x, y = m.put(normal(0, 64)), m.put(normal(1, 64))
    yield None
    for _ in range(500):
        x = m("x, y: roll(x + y, 1, 0)", x, y)
    yield m.get(x)


# ---- Multigrid ----


def relax(m: Machine, u: Array, f: Array) -> Array:
    """A red-black sweep, as four strided assignments."""
    for i, j in (1, 1), (2, 2), (1, 2), (2, 1):
        u = m(
            """u, f, i, j: u[i:-1:2, j:-1:2] = 0.25 * (f[i:-1:2, j:-1:2] + u[i-1:-2:2, j:-1:2]
               + u[i+1::2, j:-1:2] + u[i:-1:2, j-1:-2:2] + u[i:-1:2, j+1::2]); u""",
            *(u, f, i, j),
        )
    return u


RESTRICT = """u, f, z: z[1:-1, 1:-1] = f[1:-1, 1:-1] - 4 * u[1:-1, 1:-1] + u[:-2, 1:-1]
    + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]; z"""
COARSEN = """r, c: c[1:-1, 1:-1] = r[2:-2:2, 2:-2:2] + 0.5 * (r[1:-3:2, 2:-2:2] + r[3:-1:2, 2:-2:2]
    + r[2:-2:2, 1:-3:2] + r[2:-2:2, 3:-1:2]) + 0.25 * (r[1:-3:2, 1:-3:2] + r[1:-3:2, 3:-1:2]
    + r[3:-1:2, 1:-3:2] + r[3:-1:2, 3:-1:2]); c"""
CORRECT = """u, e: u[::2, ::2] += e; u[1::2, ::2] += 0.5 * (e[:-1] + e[1:]);
    u[::2, 1::2] += 0.5 * (e[:, :-1] + e[:, 1:]);
    u[1::2, 1::2] += 0.25 * (e[:-1, :-1] + e[1:, :-1] + e[:-1, 1:] + e[1:, 1:]); u"""


def v_cycle(m: Machine, u: Array, f: Array, zeros: list[Array]) -> list[Array]:
    """`zeros` has an array for this level, and for each coarser one."""
    u = relax(m, relax(m, u, f), f)
    if len(zeros) > 1:
        coarse = m(COARSEN, m(RESTRICT, u, f, zeros[0]), zeros[1])
        u = m(CORRECT, u, v_cycle(m, zeros[1], coarse, zeros[1:])[0])
        u = relax(m, relax(m, u, f), f)
    return [u]


def multigrid(levels: int, cycles: int = 1) -> Case:
    def run(m: Machine) -> Answers:
        sides = [2**level + 1 for level in range(levels, 0, -1)]
        zeros = [m.zeros((side, side), "f64") for side in sides]
        f, state = m.put(normal(0, sides[0], sides[0], dtype=np.float64)), [m("z: z", zeros[0])]
        yield None
        for _ in range(cycles):
            m.step(state, lambda u: v_cycle(m, u, f, zeros))
        yield m.get(state[0])

    return run


# ---- Models ----

WIDTH, HEADS, INNER, WORDS, LIMIT = 256, 4, 512, 1000, 256
WARM_UP = sorted({2**i - less for i in range(LIMIT.bit_length()) for less in (0, 1)} - {0})
SOFTMAX = "e = exp(s - max(s, -1, keepdims=True)); p = e / sum(e, -1, keepdims=True);"
HEADS_OF = f"x, w: moveaxis(reshape(x @ w, (x.shape[0], -1, {WIDTH // HEADS})), 0, 1)"
MERGED = "reshape(moveaxis(p @ v, 0, 1), (x.shape[0], -1))"


def weights(m: Machine, layers: int, *shapes: tuple[int, ...]) -> list[list[Array]]:
    hosts = [normal(i, *shape, scale=shape[0] ** -0.5) for i, shape in enumerate(shapes)]
    return [[m.put(np.roll(host, layer)) for host in hosts] for layer in range(layers)]


def tokens(m: Machine, count: int) -> Array:
    return m.put(np.random.default_rng(count).integers(0, WORDS, count, np.int32))


def encoder_layer(m: Machine, x: Array, layer: list[Array]) -> list[Array]:
    *qkv, out, up, down, gain, bias = layer
    norm = """x, g, b: d = x - mean(x, -1, keepdims=True);
              d * rsqrt(mean(d * d, -1, keepdims=True) + 1e-5) * g + b"""
    attend = f"x, w, q, k, v: s = q @ k.mT * 0.125; {SOFTMAX} x + {MERGED} @ w"
    x = m(norm, m(attend, x, out, *(m(HEADS_OF, x, w) for w in qkv)), gain, bias)
    mlp = "x, up, down: h = x @ up; x + (0.5 * h * (1 + tanh(0.8 * h))) @ down"
    return [m(norm, m(mlp, x, up, down), gain, bias)]


def encoder(m: Machine) -> Answers:
    square, row = (WIDTH, WIDTH), (WIDTH,)
    layers = weights(m, 2, *[square] * 4, (WIDTH, INNER), (INNER, WIDTH), row, row)
    words, places = m.put(normal(0, WORDS, WIDTH)), m.put(normal(1, LIMIT, WIDTH))
    later = np.random.default_rng(0).permutation(LIMIT) + 1
    for lengths in WARM_UP, later.tolist():
        yield None
        for length in lengths:
            state = [m("w, p, t: w[t] + p[:t.shape[0]]", words, places, tokens(m, length))]
            for layer in layers:
                m.step(state, lambda x, layer: encoder_layer(m, x, layer), layer)
            yield m.get(m("x: mean(x, 0)", state[0]))


def llama_layer(
    m: Machine, x: Array, keys: Array, values: Array, layer: list[Array], *tables: Any
) -> list[Array]:
    wq, wk, wv, out, gate, up, down, gain = layer
    cos, sin, place, at = tables
    norm = "x, g: x * rsqrt(mean(x * x, -1, keepdims=True) + 1e-5) * g"
    turn = """x, cos, sin, at: n = x.shape[1]; h = x.shape[2] // 2;
              x * cos[at:at + n] + concat((-x[..., h:], x[..., :h]), -1) * sin[at:at + n]"""
    append = "cache, new, at: cache[:, at:at + new.shape[1]] = new; cache"
    h = m(norm, x, gain)
    q, k = (m(turn, m(HEADS_OF, h, w), cos, sin, at) for w in (wq, wk))
    keys, values = m(append, keys, k, at), m(append, values, m(HEADS_OF, h, wv), at)
    attend = f"""x, w, q, k, v, place, at: n = at + x.shape[0]; v = v[:, :n];
        s = where(place[:n] <= place[at:n, None], q @ k[:, :n].mT * 0.125, -inf);
        {SOFTMAX} x + {MERGED} @ w"""
    x = m(attend, x, out, q, keys, values, place, at)
    mlp = "x, h, gate, up, down: g = h @ gate; x + (g / (1 + exp(-g)) * (h @ up)) @ down"
    return [m(mlp, x, m(norm, x, gain), gate, up, down), keys, values]


def llama(depth: int, *rounds: list[tuple[int, int]]) -> Case:
    """A request has the length of its prompt, and the number of tokens that follow."""

    def run(m: Machine) -> Answers:
        square, wide, head = (WIDTH, WIDTH), (WIDTH, INNER), WIDTH // HEADS
        layers = weights(m, depth, *[square] * 4, wide, wide, (INNER, WIDTH), (WIDTH,))
        words, angles = m.put(normal(0, WORDS, WIDTH)), normal(1, LIMIT, head)
        tables = m.put(np.cos(angles)), m.put(np.sin(angles)), m.put(np.arange(LIMIT))
        empty = np.zeros((HEADS, LIMIT, head), np.float32)
        caches = [[m.put(empty), m.put(empty)] for _ in layers]

        def predict(count: int, at: int) -> np.ndarray:
            x = m("w, t: w[t]", words, tokens(m, count))
            for cache, layer in zip(caches, layers, strict=True):
                state = [x, *cache]
                m.step(state, lambda *a: llama_layer(m, *a), layer, *tables, at)
                x, *cache[:] = state
            return m.get(m("w, x: w @ x[-1]", words, x))

        for requests in rounds:
            yield None
            for prompt, more in requests:
                yield predict(prompt, 0)
                yield from (predict(1, prompt + i) for i in range(more))

    return run


def training_step(m: Machine, *arrays: Any) -> list[Array]:
    """Two convolutions with a pool between them, their gradients, and a step of Adam."""
    first, _, _, second, _, _, dense, _, _, _, images, targets, step = arrays
    windows = "sliding_window_view(x, (3, 3), (2, 3))"
    convolve = f"x, w: einsum('ncyxij,kcij->nkyx', {windows}, w)"
    of_weights = f"x, g: einsum('ncyxij,nkyx->kcij', {windows}, g)"
    a = m("x: reshape(maximum(x, 0), (32, 8, 13, 2, 13, 2))", m(convolve, images, first))
    pooled = m("a: max(a, (3, 5))", a)
    b = m("x: maximum(x, 0)", m(convolve, pooled, second))
    flat = m("b: reshape(b, (32, -1))", b)
    error = m("x, w, t: x @ w - t", flat, dense, targets)
    g = m("e, w, b: reshape(e @ w.T, b.shape) * (b > 0)", error, dense, b)
    padded = m("g: pad(g, ((0, 0), (0, 0), (2, 2), (2, 2)))", g)
    back = m(convolve, padded, m("w: moveaxis(flip(w, (2, 3)), 0, 1)", second))
    unpool = """b, p, a: reshape(b[:, :, :, None, :, None]
                * ((a == p[:, :, :, None, :, None]) & (a > 0)), (32, 8, 26, 26))"""
    h = m(unpool, back, pooled, a)
    slopes = m(of_weights, images, h), m(of_weights, pooled, g), m("x, e: x.T @ e", flat, error)
    adam = "w, m, v, t: w - 1e-4 * m / (1 - 0.9**t) / (sqrt(v / (1 - 0.999**t)) + 1e-8)"
    state = []
    for i, slope in enumerate(slopes):
        w, mean, square = arrays[3 * i : 3 * i + 3]
        mean = m("m, g: 0.9 * m + 0.1 * g", mean, slope)
        square = m("v, g: 0.999 * v + 0.001 * g * g", square, slope)
        state += [m(adam, w, mean, square, step), mean, square]
    return [*state, m("e: mean(e * e)", error)]


def training(m: Machine) -> Answers:
    state = []
    for i, shape in enumerate([(8, 1, 3, 3), (16, 8, 3, 3), (16 * 11 * 11, 10)]):
        state += [m.put(normal(i, *shape, scale=0.1)), m.zeros(shape, "f32"), m.zeros(shape, "f32")]
    state.append(m.zeros((), "f32"))
    images, targets = m.put(normal(3, 32, 1, 28, 28)), m.put(normal(4, 32, 10))
    yield None
    for step in range(1, 31):
        m.step(state, lambda *a: training_step(m, *a), images, targets, step)
        yield m.get(state[-1])


FILTER = "x, w: correlate(x, w, 'nearest')"
SERVED = [(int(n), 2) for n in np.random.default_rng(0).permutation(LIMIT - 2)[:40] + 1]

CASES: dict[str, Case] = {
    "histogram": histogram,
    "taps_127": formula(FILTER, (1 << 20,), (127,)),
    "taps_13x21": formula(FILTER, (512, 512), (13, 21)),
    "taps_500": formula(FILTER, (1 << 18,), (500,)),
    "multigrid_513": multigrid(9),
    "multigrid_4097": multigrid(12),
    "llama": llama(30, [(5, 31)]),
    "llama_served": llama(2, [(n, 0) for n in WARM_UP] + [(1, LIMIT - 1)], SERVED),
    "encoder_served": encoder,
    "training": training,
    "adds_and_rolls": adds_and_rolls,
    "drawdown": formula(
        "x: p = cumulative_sum(x); max(cumulative_max(p) - p)", (10**6,), dtype=np.float64
    ),
    "growing_flip": loop("y, r, k: y[:k] += flip(r[:k]); y", 999, 1000),
    "changing_roll": loop("y, r, k: 0.5 * y + roll(r, k, 0)", 999, 1000),
    "masked_count": loop("y, r, k: 0.5 * y + sum(r[r > 0.004 * k - 2])", 999, 1000),
}
