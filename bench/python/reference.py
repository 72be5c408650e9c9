"""The right answers: each formula by NumPy in f64, at a sample of its result's positions.

Whole results would take minutes and more memory than a host has. So an array here is lazy: asked
for some elements, it asks its operands for just those that they depend on. A function that has no
rule for that gets whole operands.
"""

import functools
import math
import operator
from typing import Any

import numpy as np

from formulas import Formula, Function, Words
from problems import DTYPES, Input, Problem, Samples, Shape
from words import LAYER_PARTS, attention, conv, correlate, numpy_words

SAMPLES = 128
# An array of positions for each axis. They broadcast together.
Index = list[Any]


class Lazy:
    def __init__(self, shape: Shape, rule: Function, whole: Function | None = None) -> None:
        self.shape, self.rule, self.known = tuple(shape), rule, dict[Any, np.ndarray]()
        self.whole = whole or (lambda: self.at(list(np.ix_(*map(np.arange, shape)))))

    def at(self, index: Index) -> np.ndarray:
        """The index may have more axes than the array, or longer ones, as in broadcasting."""
        own = zip(index[len(index) - len(self.shape) :], self.shape, strict=True)
        index = [np.asarray(places if extent > 1 else 0) for places, extent in own]
        key = tuple((places.shape, places.tobytes()) for places in index)
        if key not in self.known:
            shape = np.broadcast_shapes(*(places.shape for places in index))
            self.known[key] = np.broadcast_to(self.rule(index), shape)
        return self.known[key]

    def lines(self, index: Index, axes: list[int]) -> np.ndarray:
        """All the elements along those axes, which come first, through each position."""
        depth, index = max(map(np.ndim, index)), index[len(index) - len(self.shape) :]
        for k, axis in enumerate(reversed(axes)):
            index[axis] = np.arange(self.shape[axis]).reshape(-1, *[1] * (depth + k))
        values = self.at(index)
        return np.broadcast_to(values, np.broadcast_shapes(values.shape, *map(np.shape, index)))

    def __getitem__(self, key: Any) -> "Lazy":
        key = key if isinstance(key, tuple) else (key,)
        key += (...,) * (... not in key)
        rest = len(self.shape) - sum(k is not None and k is not ... for k in key)
        key = key[: key.index(...)] + (slice(None),) * rest + key[key.index(...) + 1 :]
        extents = iter(self.shape)
        picks: list[Any] = [None if k is None else range(next(extents))[k] for k in key]
        shape = [1 if p is None else len(p) for p in picks if not isinstance(p, int)]

        def rule(index: Index) -> np.ndarray:
            places = iter(index)
            pairs: Any = [(p, None if isinstance(p, int) else next(places)) for p in picks]
            moved = [p.start + p.step * i if isinstance(p, range) else p for p, i in pairs]
            return self.at([places for places in moved if places is not None])

        return Lazy(tuple(shape), rule)

    def __matmul__(self, other: "Lazy") -> "Lazy":
        def rule(index: Index) -> np.ndarray:
            return np.einsum("k...,k...->...", self.lines(index, [-1]), other.lines(index, [-2]))

        if min(len(self.shape), len(other.shape)) < 2:
            return on_whole(np.matmul)(self, other)
        shape = (*np.broadcast_shapes(self.shape[:-2], other.shape[:-2]), self.shape[-2])
        return Lazy((*shape, other.shape[-1]), rule, lambda: self.whole() @ other.whole())

    T = property(lambda self: permute_dims(self))
    mT = property(lambda self: moveaxis(self, -1, -2))


def on_whole(function: Function) -> Function:
    def whole(x: Any) -> Any:
        is_list = isinstance(x, tuple | list)
        return x.whole() if isinstance(x, Lazy) else tuple(map(whole, x)) if is_list else x

    def apply(*operands: Any, **options: Any) -> Lazy:
        values = np.asarray(function(*map(whole, operands), **options))
        return Lazy(values.shape, lambda index: values[tuple(index)], lambda: values)

    return apply


def elementwise(function: Function) -> Function:
    def apply(*operands: Any) -> Lazy:
        def of(read: Function) -> np.ndarray:
            return function(*(read(x) if isinstance(x, Lazy) else x for x in operands))

        shape = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in operands))
        return Lazy(shape, lambda i: of(lambda x: x.at(i)), lambda: of(lambda x: x.whole()))

    return apply


def reflected(function: Function) -> Function:
    return elementwise(lambda a, b: function(b, a))


for name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():
    setattr(Lazy, f"__{name}__", elementwise(getattr(operator, f"__{name}__")))
    setattr(Lazy, f"__r{name}__", reflected(getattr(operator, f"__{name}__")))
for name in "lt le gt ge eq ne neg invert".split():
    setattr(Lazy, f"__{name}__", elementwise(getattr(operator, name)))


def reduction(function: Function) -> Function:
    def apply(x: Lazy, axis: Any = None, keepdims: bool = False) -> Lazy:
        axes = [] if axis is None else sorted(int(a) % len(x.shape) for a in np.ravel(axis))
        if len(axes) in (0, len(x.shape)):
            return on_whole(function)(x, axis, keepdims=keepdims)
        first = tuple(range(len(axes))) if len(axes) > 1 else 0
        shape = tuple(1 if a in axes else n for a, n in enumerate(x.shape))
        kept = Lazy(shape, lambda index: function(x.lines(index, axes), first))
        dropped = tuple(0 if a in axes else slice(None) for a in range(len(shape)))
        return kept if keepdims else kept[dropped]

    return apply


def along_axis(function: Function, x: Lazy, axis: int = -1) -> Lazy:
    """The function works along the last axis of its operand, and may change that extent."""
    if len(x.shape) == 1:
        return on_whole(function)(x)

    def rule(index: Index) -> np.ndarray:
        lines = function(np.moveaxis(x.lines(index, [axis]), 0, -1))
        places = np.array(index[axis], ndmin=lines.ndim - 1)[..., None]
        return np.take_along_axis(lines, places, -1)[..., 0]

    shape = list(x.shape)
    shape[axis] = len(function(np.zeros(shape[axis])))
    return Lazy(tuple(shape), rule)


def moved(x: Lazy, axes: Any, amounts: Any, move: Function) -> Lazy:
    """`move` rearranges the positions of an axis, counted from 1. A 0 stands for a zero."""
    maps = {
        axis % len(x.shape): move(np.arange(1, x.shape[axis] + 1), amount)
        for axis, amount in zip(np.ravel(axes), amounts, strict=True)
    }

    def rule(index: Index) -> np.ndarray:
        sources = [maps[a][i] - 1 if a in maps else i for a, i in enumerate(index)]
        inside = functools.reduce(operator.and_, (places >= 0 for places in sources))
        return x.at([np.maximum(places, 0) for places in sources]) * inside

    return Lazy(tuple(len(maps[a]) if a in maps else n for a, n in enumerate(x.shape)), rule)


def pad(x: Lazy, widths: Any, mode: Any = "constant") -> Lazy:
    pairs = np.broadcast_to(widths, (len(x.shape), 2))
    return moved(x, range(len(pairs)), pairs, lambda places, pair: np.pad(places, pair, mode))


def permute_dims(x: Lazy, axes: Any = None) -> Lazy:
    order = list(axes or reversed(range(len(x.shape))))
    shape = tuple(x.shape[axis] for axis in order)
    return Lazy(shape, lambda index: x.at([index[axis] for axis in np.argsort(order)]))


def moveaxis(x: Lazy, source: int, destination: int) -> Lazy:
    order = list(range(len(x.shape)))
    order.insert(destination % len(order), order.pop(source))
    return permute_dims(x, order)


def reshape(x: Lazy, shape: Shape) -> Lazy:
    shape = np.broadcast_to(0, x.shape).reshape(shape).shape
    return Lazy(
        shape, lambda i: x.at(list(np.unravel_index(np.ravel_multi_index(i, shape), x.shape)))
    )


def concat(pieces: list[Lazy], axis: int = 0) -> Lazy:
    shape, starts = list(pieces[0].shape), np.cumsum([0, *(x.shape[axis] for x in pieces)])
    shape[axis] = int(starts[-1])

    def rule(index: Index) -> np.ndarray:
        values, own = [], list(index)
        for x, start in zip(pieces, starts, strict=False):
            own[axis] = np.clip(index[axis] - start, 0, x.shape[axis] - 1)
            values.append(x.at(own))
        return np.select([index[axis] < end for end in starts[1:]], values)

    return Lazy(tuple(shape), rule)


def sliding_window_view(x: Lazy, spans: Any, axes: Any) -> Lazy:
    rank, spans, axes = len(x.shape), np.ravel(spans).tolist(), np.ravel(axes).tolist()
    shape = [n - spans[axes.index(a)] + 1 if a in axes else n for a, n in enumerate(x.shape)]

    def rule(index: Index) -> np.ndarray:
        taps = dict(zip(axes, index[rank:], strict=True))
        return x.at([index[axis] + taps.get(axis, 0) for axis in range(rank)])

    return Lazy((*shape, *spans), rule)


def einsum(subscripts: str, *operands: Lazy) -> Lazy:
    inputs, output = subscripts.split("->")
    factors = list(zip(inputs.split(","), operands, strict=True))
    extents = {a: n for labels, x in factors for a, n in zip(labels, x.shape, strict=True)}
    order = [*output, *(label for label in extents if label not in output)]

    def rule(index: Index) -> Any:
        return math.prod(x.at([index[order.index(a)] for a in labels]) for labels, x in factors)

    terms = Lazy(tuple(extents[label] for label in order), rule)
    return reduction(np.sum)(terms, range(len(output), len(order)))  # type: ignore[no-any-return]


def bincount(x: np.ndarray, minlength: int) -> Any:
    parts = np.array_split(x, 64)  # NumPy would widen all of it at once
    return sum(np.bincount(part, minlength=minlength) for part in parts)


def argsort(x: np.ndarray, stable: bool) -> np.ndarray:
    """Of values that f32 holds. A key and its position share a word, which sorts far faster."""
    bits = (x.astype(np.float32) + 0).view(np.int32).astype(np.int64)
    keys = np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
    return np.sort(keys << 32 | np.arange(x.shape[-1])) & 0xFFFFFFFF


def word_for(word: str) -> Function:
    if word in ("attention", "conv"):
        layer: Function = attention if word == "attention" else conv
        return functools.partial(layer, {part: word_for(part) for part in LAYER_PARTS})
    whole = numpy_words(np, np.vectorize(math.erf)) | {"bincount": bincount, "argsort": argsort}
    function = whole.get(word) or getattr(np, word)
    rules: Words = {
        "concat": concat,
        "correlate": functools.partial(correlate, pad),
        "cumulative_sum": lambda x, axis: along_axis(lambda v: np.cumsum(v, -1), x, axis),
        "einsum": einsum,
        "fft": functools.partial(along_axis, function),
        "moveaxis": moveaxis,
        "pad": pad,
        "permute_dims": permute_dims,
        "repeat": lambda x, count, axis: moved(x, axis, [count], np.repeat),
        "reshape": reshape,
        "roll": lambda x, shifts, axes: moved(x, axes, np.ravel(shifts), np.roll),
        "searchsorted": lambda ordered, x: elementwise(ordered.whole().searchsorted)(x),
        "sliding_window_view": sliding_window_view,
        "sort": functools.partial(along_axis, function),
        "stack": lambda pieces, axis=0: concat([moveaxis(x[None], 0, axis) for x in pieces], axis),
        "take": lambda x, i, axis, mode: (
            elementwise(lambda places: x.at([places]))(i)
            if len(x.shape) == 1
            else on_whole(function)(x, i, axis, mode)
        ),
        "tile": lambda x, counts: moved(x, range(len(counts)), counts, np.tile),
        "top_k": lambda x, k: along_axis(lambda v: function(v, k), x),
    }
    if word in DTYPES and "f" in word:
        return elementwise(lambda x: np.asarray(x, np.float64))
    if word in "sum prod mean median var std max min argmax argmin any all".split():
        return reduction(function)
    if isinstance(function, np.ufunc) or word in [*DTYPES, "clip", "erf", "rsqrt", "where"]:
        return elementwise(function)
    return rules.get(word) or on_whole(function)


def lazy_input(given: Input, widens: bool) -> Lazy:
    dtype = {"i": None, "u": None, "c": "c128"}.get(given.dtype[0], "f64" if widens else None)
    dtype = None if given.dtype == "bool" else dtype
    table = given.table().astype(DTYPES[dtype or given.dtype])

    def rule(index: Index) -> np.ndarray:
        stored = [index[axis] for axis in given.order]
        places = np.ravel_multi_index(stored, given.stored_shape) + given.offset
        return table[places // given.copies if given.ordered else places % given.period]

    def whole() -> np.ndarray:
        flat = (np.repeat if given.ordered else np.tile)(table, given.copies)
        return flat[given.offset : given.count].reshape(given.stored_shape).transpose(given.order)

    return Lazy(given.shape, rule, whole)


def sample(x: Lazy) -> Samples:
    """A grid of at least 128 elements, with the corners and edges, where kernels go wrong."""
    random, wanted, places = np.random.default_rng(0), float(SAMPLES), {}
    for done, axis in enumerate(np.argsort(x.shape)):
        extent = x.shape[axis]
        count = min(extent, max(3, math.ceil(wanted ** (1 / (len(x.shape) - done)))))
        inner = 1 + random.choice(max(extent - 2, 1), max(count - 2, 0), replace=False)
        places[axis], wanted = np.unique([0, *inner, extent - 1]), wanted / count
    index = np.ix_(*(places[axis] for axis in sorted(places)))
    positions = np.ravel_multi_index(index, x.shape) if index else 0
    return Samples(x.shape, np.ravel(positions), x.at(list(index)).ravel())


def answers(problem: Problem) -> list[Samples]:
    formula = Formula(problem.text)
    words = {word: word_for(word) for word in formula.words} | {"dense": lambda x: x}
    inputs = [lazy_input(x, not problem.workload.reference_rounds) for x in problem.inputs]
    results = formula.function(words)(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    return [sample(x.T if problem.change.reversed else x) for x in results]


class Reference:
    """For a worker's process."""

    def facts(self) -> dict[str, Any]:
        return {}

    def solve(self, problem: Problem) -> dict[str, Any]:
        return {"expected": answers(problem)}
