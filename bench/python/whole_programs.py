"""The five larger examples, as the peers run them. Each yields its result after every round."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from runners import Array, Runner, State

# A generator's first yield ends the reading of its inputs, which is not timed.
Rounds = Iterator[Any]


def poisson(run: Runner, side: int, problems: int) -> Rounds:
    yield None
    xp, spacing = run.xp, 2 * math.pi / side

    def neighbours(u: Array) -> Array:
        x, y, z = (xp.roll(u, 1, axis) + xp.roll(u, -1, axis) for axis in range(3))
        return x + y + z

    def begin(t: Array) -> State:
        e, g = xp.exp(xp.sin(t)), xp.sin(t) - xp.cos(t) ** 2
        exact = e[:, None, None] * e[:, None] * e
        f = exact * (g[:, None, None] + g[:, None] + g)
        b = spacing * spacing * (f - f.mean())
        p = b + 0.15 * neighbours(b)
        return exact - exact.mean(), (b * p).sum(), 0 * b, b, p

    def step(size: Array, u: Array, r: Array, p: Array) -> State:
        q = 6 * p - neighbours(p)
        length = size / (p * q).sum()
        r = r - length * q
        z = r + 0.15 * neighbours(r)
        new_size = (r * z).sum()
        return new_size, u + length * p, r, z + new_size / size * p

    def by_transforms(b: Array, angles: Array) -> Array:
        e = 2 - 2 * xp.cos(angles)
        e = e[:, None, None] + e[:, None] + e[: side // 2 + 1]
        return xp.fft.irfftn(xp.fft.rfftn(b) * xp.where(e > 0, 1 / e, 0), b.shape, (0, 1, 2))

    angles = run.array(np.arange(side) * spacing)
    start, transform, solve = run.compile(begin), run.compile(by_transforms), run.until_small(step)
    error = run.compile(lambda u, exact: abs(u - exact).max())
    for problem in range(1, problems + 1):
        exact, *state = start(angles + problem)
        float(error(transform(state[2], angles), exact))
        u = solve(1e-16 * float(state[0]), *state)[1]
        float(error(u, exact))
        yield u


ACROSS, DOWN = [0, 1, 0, -1, 0, 1, -1, -1, 1], [0, 0, 1, 0, -1, 1, 1, -1, -1]
WEIGHTS, OPPOSITE = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4, [0, 3, 4, 1, 2, 7, 8, 5, 6]


def lattice(run: Runner, height: int, rounds: int) -> Rounds:
    yield None
    xp = run.xp
    cx, cy, w = (run.array(np.array(t, np.float32)[:, None, None]) for t in (ACROSS, DOWN, WEIGHTS))
    x = np.arange(4 * height, dtype=np.float32)
    solid = run.array(
        (x - height) ** 2 + (x[:height, None] - 0.47 * height) ** 2 < (height / 10) ** 2
    )

    def equilibrium(density: Array, ux: Array, uy: Array) -> Array:
        s = 3 * (cx * ux + cy * uy)
        return w * density * (1 + s + 0.5 * s * s - 1.5 * (ux * ux + uy * uy))

    def step(f: Array) -> State:
        moved = [xp.roll(f[way], (DOWN[way], ACROSS[way]), (0, 1)) for way in range(9)]
        f = xp.stack(moved)
        density = f.sum(0)
        settled = equilibrium(density, (f * cx).sum(0) / density + 1e-6, (f * cy).sum(0) / density)
        return (
            xp.where(solid, xp.stack([moved[way] for way in OPPOSITE]), f + 1.9 * (settled - f)),
        )

    ones = run.array(np.ones((height, 4 * height), np.float32))
    f, advance = equilibrium(ones, 0.08 * ones, 0 * ones), run.repeated(step, 100)
    for _ in range(rounds):
        (f,) = advance(f)
        float(f.mean())
        yield lambda f=f: xp.stack([(f * cx).sum(0), (f * cy).sum(0)]) / f.sum(0)


def plasma(run: Runner, density: int, cells: int, end: int) -> Rounds:
    yield None
    xp, pairs = run.xp, density * cells // 2
    k = 2 * math.pi * np.fft.rfftfreq(cells)
    response = run.array(1j * np.append(0, 1 / density / k[1:]))

    def step(x: Array, v: Array, _: Array) -> State:
        left = xp.floor(x)
        part, i = x - left, run.cast(left, "int32") % cells
        count = run.add_at(cells, i, 1 - part) + run.add_at(cells, (i + 1) % cells, part)
        field = xp.fft.irfft(xp.fft.rfft(count) * response, cells)
        v = v - 0.1 * (field[i] * (1 - part) + field[(i + 1) % cells] * part)
        return x + 0.1 * v, v, field

    turns = (run.cast(run.arange(pairs), "float64") + 0.5) / pairs
    x = cells * (turns + 1e-6 * xp.sin(2 * math.pi * turns))
    v = 0 * x + math.sqrt(3 / 8) * cells / (2 * math.pi)
    state = xp.concatenate([x, x]), xp.concatenate([v, -v]), run.array(np.zeros(cells))
    del turns, x, v
    advance = run.repeated(step, 10)
    for _ in range(end):
        state = advance(*state)
        float((state[2] * state[2]).mean())
        yield state[2]


def photo(run: Runner, path: str, rounds: int) -> Rounds:
    pixels, xp = np.load(path), run.xp
    yield None

    def filtered(a: Array, weights: np.ndarray) -> Array:
        padded = run.pad_edges(a, weights.shape[0] // 2, weights.shape[1] // 2)
        terms = [float(w) * padded[i : i + a.shape[0], j : j + a.shape[1]]
                 for (i, j), w in np.ndenumerate(weights) if w]  # fmt: skip
        return sum(terms[1:], terms[0])

    taps, sobel = np.array([[1, 4, 6, 4, 1]]) / 16, np.outer([1, 2, 1], [-1, 0, 1])

    def edges(p: Array) -> Array:
        c = run.cast(p, "int32")
        gray = (77 * c[..., 0] + 150 * c[..., 1] + 29 * c[..., 2] + 128) >> 8
        below = run.cast(xp.cumsum(run.count(256, gray.reshape(-1)), 0), "float32")
        a = filtered(filtered((255 * below / below[-1])[gray], taps), taps.T)
        strength = xp.sqrt(filtered(a, sobel) ** 2 + filtered(a, sobel.T) ** 2)
        return run.cast(xp.clip(strength + 0.5, 0, 255), "uint8")

    find = run.compile(edges)
    for _ in range(rounds):
        yield run.host(find(run.array(pixels)))


def gpt2(run: Runner, folder: str, first_token: int, count: int) -> Rounds:
    xp, config = run.xp, json.loads(Path(folder, "config.json").read_text())
    named = {k: run.array(v) for k, v in load_file(Path(folder, "model.safetensors")).items()}
    heads, width, room = config["n_head"], config["n_embd"], count + 1
    layers = [
        {name.split(".", 2)[2]: a for name, a in named.items() if name.startswith(f"h.{n}.")}
        for n in range(config["n_layer"])
    ]
    weights = {name: a for name, a in named.items() if not name.startswith("h.")}, layers
    run.note_inputs(sum(a.nbytes for a in named.values()))
    yield None

    def norm(x: Array, w: dict[str, Array], name: str) -> Array:
        d = x - x.mean()
        return d / xp.sqrt((d * d).mean() + 1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]

    def linear(x: Array, w: dict[str, Array], name: str) -> Array:
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    @run.compile_part
    def embed(top: dict[str, Array], token: Array, seen: Array) -> State:
        return top["wte.weight"][token] + top["wpe.weight"][seen], seen + 1

    @run.compile_part
    def block(x: Array, w: dict[str, Array], keys: Array, values: Array, seen: Array) -> State:
        q, k, v = linear(norm(x, w, "ln_1"), w, "attn.c_attn").reshape(3, heads, 1, -1)
        keys, values = run.set_row(keys, seen, k), run.set_row(values, seen, v)
        s = xp.where(run.arange(room) <= seen, q @ keys.mT * (width // heads) ** -0.5, -math.inf)
        e = xp.exp(s - xp.amax(s, -1)[..., None])
        x = x + linear((e / e.sum(-1)[..., None] @ values).reshape(1, -1), w, "attn.c_proj")
        h = linear(norm(x, w, "ln_2"), w, "mlp.c_fc")
        h = 0.5 * h * (1 + xp.tanh(math.sqrt(2 / math.pi) * (h + 0.044715 * h * h * h)))
        return x + linear(h, w, "mlp.c_proj"), keys, values

    @run.compile_part
    def choose(x: Array, top: dict[str, Array]) -> Array:
        return xp.argmax(norm(x, top, "ln_f") @ top["wte.weight"].T, -1)

    def step(weights: Any, token: Array, seen: Array, *caches: Array) -> State:
        top, updated = weights[0], list[Array]()
        x, next_seen = embed(top, token, seen)
        for n, w in enumerate(weights[1]):
            x, *both = block(x, w, caches[2 * n], caches[2 * n + 1], seen)
            updated += both
        return choose(x, top), next_seen, *updated

    empty = np.zeros((heads, room, width // heads), np.float32)
    state = tuple(
        run.array(np.array(a)) for a in ([first_token], [0], *[empty] * (2 * len(layers)))
    )
    advance, tokens = run.repeated(step, 1, weights), [first_token]
    for _ in range(count):
        state = advance(*state)
        tokens.append(int(run.host(state[0])[0]))
        yield tokens


PROGRAMS: dict[str, Callable[..., Rounds]] = {
    program.__name__: program for program in (poisson, lattice, plasma, photo, gpt2)
}
