"""Random graphs of ops, views, reductions, scans, scatters, sorts, products and transforms.

The builder runs each step on the model as it goes, and drops those that NumPy refuses, that grow
too large, or that would read a value which the contract leaves open.
"""

import contextlib
import itertools
import math
from dataclasses import dataclass

import numpy as np

import model_reductions
from binding import BORDERS, COMBINES
from differential import describe
from dtypes import COMPLEX, DTYPES, FLOATS, INTEGERS, NUMPY, sample, scatter, shift
from model import Model, Refused, Value, evens_zeros
from model_elementwise import MATH
from op_table import BINARY, UNARY

# Most steps keep all they are given, so that a wrong index anywhere reaches the result.
REVEALING = ["add", "add", "subtract", "multiply"]
REDUCTION_NAMES = [*model_reductions.NAMES, "sum", "sum", "sum", "sum", "max"]
COMMON_DTYPES = ["f32", "f32", "f32", "i32", "f64", "bf16", "f16", "u8", "i64"]


@dataclass(frozen=True)
class Style:
    ranks: list
    extents: list
    max_size: int
    steps: list
    reductions: float  # their share of the steps
    collectives: float = 0  # that of scans, scatters and sorts
    is_complex: bool = False
    calls: float = 0  # the share of products and transforms


@dataclass(frozen=True)
class Ref:
    step: int

    def __repr__(self):
        return f"v{self.step}"


def substitute(argument, values):
    if isinstance(argument, list):
        return [substitute(item, values) for item in argument]
    return values[argument.step] if isinstance(argument, Ref) else argument


def refs_in(arguments):
    for argument in arguments:
        if isinstance(argument, list):
            yield from refs_in(argument)
        elif isinstance(argument, Ref):
            yield argument


class Graph:
    """A program: the steps that `outputs` need. It prints as Python."""

    def __init__(self, steps, outputs):
        self.outputs, self.steps = outputs, {}
        needed = set(outputs)
        for number in sorted(steps, reverse=True):
            if Ref(number) in needed:
                needed.update(refs_in(steps[number][1]))
                self.steps = {number: steps[number]} | self.steps

    def __call__(self, xp, given=None):
        """`given` has arrays that take the places of some steps."""
        values = dict(given or {})
        for number, (name, arguments) in self.steps.items():
            if number not in values:
                values[number] = getattr(xp, name)(*substitute(list(arguments), values))
        return substitute(self.outputs, values)

    def __str__(self):
        lines = [
            f"v{number} = xp.{name}({', '.join(map(describe, arguments))})"
            + (f"  # strides {arguments[0].strides}" if name == "window" else "")
            for number, (name, arguments) in self.steps.items()
        ]
        return "\n".join([*lines, f"return {self.outputs}"])


class Builder:
    def __init__(self, rng, style, exact_ops=False):
        self.excluded = MATH if exact_ops else []
        self.rng, self.style, self.model = rng, style, Model()
        self.steps, self.values = {}, []
        self.dtype = rng.choice(COMPLEX if style.is_complex else COMMON_DTYPES + DTYPES)
        self.kind = rng.choice(["whole", "whole", "real", "special"])

    def build(self):
        pick = self.rng.choice
        latest = self.source(self.random_shape())
        results = [latest]
        for _ in range(pick(self.style.steps)):
            a = latest if self.chance(0.8) else pick(results)
            if self.style.collectives and self.chance(self.style.collectives):
                step = pick(self.COLLECTIVES)
            elif self.style.calls and self.chance(self.style.calls):
                step = pick(self.CALLS)
            elif self.style.is_complex and self.chance(0.2):
                step = Builder.parts
            elif self.chance(self.style.reductions):
                step = pick(self.REDUCTIONS)
            else:
                step = pick(self.ELEMENTWISE if self.chance(0.45) else self.VIEWS)
            with contextlib.suppress(Refused):
                result = step(self, a)
                results.append(result)
                latest = result if self.values[result.step].exact else latest
        others = self.rng.sample(results, min(len(results), pick([0, 0, 1, 2])))
        return Graph(self.steps, list(dict.fromkeys([results[-1], latest, *others])))

    def add(self, name, *arguments):
        operands = substitute(list(arguments), self.values)
        is_exact = all(self.values[x.step].exact for x in refs_in(arguments))
        if name in self.excluded or not (is_exact or evens_zeros(name, operands)):
            raise Refused("not exact")
        value = self.model.call(name, *operands)
        if isinstance(value, list):
            return self.add_member(name, arguments, value)
        if value.data.size > self.style.max_size:
            raise Refused("too large")
        if value.data.size == 0 and any(refs_in(arguments)) and self.chance(0.8):
            raise Refused("empty arrays test little, so keep them rare")
        self.steps[len(self.values)] = (name, arguments)
        self.values.append(value)
        return Ref(len(self.values) - 1)

    def add_member(self, name, arguments, members):
        """The step with all the members counts as not exact, so nothing else reads it."""
        whole, which = len(self.values), self.rng.randrange(len(members))
        self.steps |= {whole: (name, arguments), whole + 1: ("member", (Ref(whole), which))}
        self.values += [Value(self.model, members[which].data, 0), members[which]]
        return Ref(whole + 1)

    # Random arguments

    def chance(self, probability):
        return self.rng.random() < probability

    def shape(self, a):
        return self.values[a.step].shape

    def random_shape(self):
        while True:
            shape = tuple(self.rng.choices(self.style.extents, k=self.rng.choice(self.style.ranks)))
            if 0 < math.prod(shape) <= self.style.max_size // 2:
                return shape

    def axis(self, a, extra=0):
        rank = len(self.shape(a)) + extra
        if rank == 0:
            raise Refused("no axis")
        return self.rng.randrange(-rank, rank)

    def axes(self, a):
        rank = len(self.shape(a))
        chosen = self.rng.sample(range(rank), self.rng.randint(min(1, rank), rank))
        return tuple(axis - rank * self.chance(0.3) for axis in chosen)

    def counts(self, rank, choices, neutral):
        """Mostly `neutral` when there are many axes, or the size would explode."""
        odds = 2 / max(rank, 2)
        return tuple(
            self.rng.choice(choices) if self.chance(odds) else neutral for _ in range(rank)
        )

    def ranges(self, a):
        def bound(n):
            return self.rng.choice([None, None, 1, -1, self.rng.randint(-n - 2, n + 2)])

        def part(n):
            for _ in range(3):
                found = slice(bound(n), bound(n), self.rng.choice([1, 1, 1, 1, -1, 2, -2, 3, 4]))
                if len(range(n)[found]) > n // 4:
                    break
            return found

        shape = self.shape(a)
        parts = [part(n) if self.chance(2 / len(shape)) else slice(None) for n in shape]
        return parts[: len(parts) - self.chance(0.2)]

    def literal(self, a):
        is_float = self.values[a.step].dtype in FLOATS
        return self.rng.choice([0, 1, 2, 3, -1, 7] + [0.5, -1.25, 0.1] * (1 + 2 * is_float))

    def source(self, shape, dtype=None):
        """An input: a buffer, a window or a generated array."""
        pick, seed = self.rng.choice, self.rng.getrandbits(32)
        dtype = dtype or (self.dtype if self.chance(0.8) else pick(DTYPES))
        form = pick(["buffer"] * 4 + ["shifted", "scattered", "scattered", "generated"])
        if form == "generated":
            return self.generated(shape, dtype, seed)
        values = sample(dtype, shape, self.kind, seed)
        if form == "buffer":
            return self.add("asarray", values)
        moved = shift(values, seed % 5) if form == "shifted" else scatter(values, seed)
        return self.add("window", moved)

    def generated(self, shape, dtype, seed):
        size = math.prod(shape)
        if self.chance(0.2):
            return self.add("full", 3, dtype, shape)
        if len(shape) == 2 and self.chance(0.2):
            return self.add("eye", *shape, dtype)
        if dtype in FLOATS and self.chance(0.5):
            return self.add("random_uniform", seed, dtype, shape)
        counted = self.add("arange", 0.0, float(size), 1.0, self.rng.choice(["i32", "i64", "f32"]))
        return self.add("astype", self.add("reshape", counted, shape), dtype)

    def partner(self, a):
        """Something that broadcasts with `a`."""
        pick, shape = self.rng.choice, self.shape(a)
        form = pick(["literal", "earlier", "earlier", "moved", "source", "source"])
        if form == "literal":
            return self.literal(a)
        if form == "moved":
            return pick([self.flip, self.roll])(a)
        if form == "earlier":
            fits = [n for n, x in enumerate(self.values) if x.exact and self.fits(x.shape, shape)]
            return Ref(pick(fits)) if fits else a
        return self.source(self.shrunk(shape))

    @staticmethod
    def fits(part, whole):
        pairs = zip(part[::-1], whole[::-1], strict=False)
        return len(part) <= len(whole) and all(m in (1, n) for m, n in pairs)

    def shrunk(self, shape):
        dropped = self.rng.randint(0, len(shape)) * self.chance(0.4)
        return tuple(1 if self.chance(0.2) else n for n in shape[dropped:])

    # Steps

    def unary(self, a):
        return self.add(self.rng.choice(UNARY), a)

    def binary(self, a, names=BINARY):
        return self.add(self.rng.choice(names), *self.rng.sample([a, self.partner(a)], 2))

    def arithmetic(self, a):
        return self.binary(a, REVEALING)

    def ternary(self, a):
        name = self.rng.choice(["where", "where", "clip", "fma"])
        first = self.add("greater", a, self.partner(a)) if name == "where" else a
        return self.add(name, first, a if name == "where" else self.partner(a), self.partner(a))

    def astype(self, a):
        return self.add("astype", a, self.rng.choice(DTYPES + FLOATS))

    def parts(self, a):
        if self.values[a.step].dtype not in COMPLEX:
            return self.add("complex", a, self.partner(a))
        if self.chance(0.3):
            return self.add("where", self.source(self.shape(a), "bool"), a, 2j)
        return self.add(self.rng.choice(["real", "imag", "conj", "conj"]), a)

    def outer(self, a):
        column = self.add("expand_dims", a, self.axis(a, 1))
        shape = [self.rng.choice(self.style.extents) if n == 1 else n for n in self.shape(column)]
        if math.prod(shape) > self.style.max_size:
            raise Refused("too large")
        return self.add(self.rng.choice(REVEALING), column, self.source(self.shrunk(shape)))

    def broadcast_to(self, a):
        shape = [self.rng.choice([1, 2, 5]) if n == 1 else n for n in self.shape(a)]
        shape = [self.rng.choice([1, 3])] * self.chance(0.6) + shape
        return self.add("broadcast_to", a, tuple(shape))

    def tile(self, a):
        rank = self.rng.randint(0, min(len(self.shape(a)) + 1, 16))
        return self.add("tile", a, self.counts(rank, [0, 1, 2, 2, 3, 4], 1))

    def repeat(self, a):
        return self.add("repeat", a, self.rng.choice([0, 1, 2, 2, 3, 4, 5]), self.axis(a))

    def reshape(self, a):
        size = math.prod(self.shape(a))
        shape = [1] * self.rng.choice(self.style.ranks) or [1] * (size != 1)
        for factor in range(2, size + 1):
            while size % factor == 0:
                shape[self.rng.randrange(len(shape))] *= factor
                size //= factor
        if shape and (size == 0 or self.chance(0.3)):
            shape[self.rng.randrange(len(shape))] = -1
        return self.add("reshape", a, tuple(shape))

    def squeeze(self, a):
        ones = [axis for axis, n in enumerate(self.shape(a)) if n == 1 and self.chance(0.7)]
        if not ones:
            return self.add("expand_dims", a, self.axis(a, 1))
        return self.add("squeeze", a, tuple(ones))

    def permute(self, a):
        rank = len(self.shape(a))
        if self.chance(0.3):
            return self.add("matrix_transpose", a)
        return self.add("permute_dims", a, tuple(self.rng.sample(range(rank), rank)))

    def flip(self, a):
        return self.add("flip", a, None if self.chance(0.2) else self.axes(a))

    def roll(self, a):
        return self.add(
            "roll", a, self.rng.choice([1, -1, 4, self.rng.randint(-99, 99)]), self.axis(a)
        )

    def slice(self, a):
        return self.add("slice", a, self.ranges(a))

    def index(self, a):
        axis = self.axis(a)
        extent = self.shape(a)[axis]
        return self.add("index", a, self.rng.randint(-extent, extent), axis)

    def with_slice(self, a):
        ranges = self.ranges(a)
        part = self.add("slice", a, ranges)
        value = self.arithmetic(part) if self.chance(0.5) else self.partner(part)
        return self.add("with_slice", a, ranges, value)

    def concat(self, a):
        axis, parts = self.axis(a), [a]
        for _ in range(self.rng.choice([0, 1, 1, 2, 4])):
            shape = list(self.shape(a))
            shape[axis] = self.rng.choice([0, 1, 2, 3, 8, shape[axis]])
            parts.append(self.source(tuple(shape)) if self.chance(0.6) else self.flip(a))
        return self.add("concat", self.rng.sample(parts, len(parts)), axis)

    def stack(self, a):
        makers = [self.flip, self.arithmetic, lambda a: self.source(self.shape(a))]
        parts = [a] + [make(a) for make in self.rng.choices(makers, k=self.rng.randint(0, 3))]
        return self.add("stack", parts, self.axis(a, 1))

    def pad(self, a):
        widths = [self.counts(len(self.shape(a)), [0, 0, 1, 1, 2, 4, 7], 0) for _ in range(2)]
        if self.chance(0.5):
            return self.add("pad", a, *widths, self.literal(a))
        return self.add("pad_border", a, *widths, self.rng.choice(BORDERS))

    def indices(self, extent, shape):
        reach, dtype = 2 * extent + 2, self.rng.choice(INTEGERS)
        values = np.random.default_rng(self.rng.getrandbits(32)).integers(-reach, reach, shape)
        indices = self.add("asarray", np.asarray(values).astype(NUMPY[dtype]))
        return self.add("multiply", indices, 3) if self.chance(0.3) else indices

    def take(self, a):
        axis, shape = self.axis(a), self.rng.choice([(), (1,), (5,), (16,), (2, 3)])
        indices = self.indices(self.shape(a)[axis], shape)
        return self.add("take", a, indices, axis, self.rng.choice(BORDERS))

    def windows(self, a):
        axis = self.axis(a)
        width = min(self.rng.choice([1, 2, 3, 5, 9]), self.shape(a)[axis])
        return self.add("sliding_window_view", a, (width,), (axis,))

    def many_pieces(self, a):
        """Slices of `a`, some of them changed, joined in another order."""
        axis = self.axis(a) % len(self.shape(a))
        count, extent = self.rng.choice([2, 3, 5, 8, 9, 20]), self.shape(a)[axis]
        ends = [extent * i // count for i in range(count + 1)]
        if self.chance(0.4):
            ends = sorted(self.rng.randint(0, extent) for _ in ends)
        pieces = [
            self.add("slice", a, [slice(None)] * axis + [slice(*bounds)])
            for bounds in itertools.pairwise(ends)
        ]
        pieces = [self.add("add", x, x) if self.chance(0.1) else x for x in pieces]
        return self.add("concat", self.rng.sample(pieces, count), axis)

    def stencil(self, a):
        shape = self.shape(a)
        reach = [self.rng.choice([0, 1, 1, 2]) for _ in shape]
        padded = self.add("pad_border", a, reach, reach, self.rng.choice(BORDERS))
        for _ in range(self.rng.randint(2, 5)):
            starts = [self.rng.randint(0, 2 * r) for r in reach]
            ranges = [slice(start, start + n) for start, n in zip(starts, shape, strict=True)]
            a = self.add("add", a, self.add("slice", padded, ranges))
        return a

    def reduction(self, a, names=REDUCTION_NAMES, keepdims=None):
        name = self.rng.choice(names)
        one_axis = name.startswith("arg") or self.chance(0.5)
        axes = None if self.chance(0.15) else (self.axis(a),) if one_axis else self.axes(a)
        correction = [self.rng.choice([0.0, 1.0, 1.5])] * (name in ("var", "std"))
        return self.add(name, a, axes, keepdims or self.chance(0.4), *correction)

    def normalized(self, a):
        """A reduction whose result meets its operand again, as in a softmax."""
        return self.add("subtract", a, self.reduction(a, ["sum", "max", "min", "argmax"], True))

    def scan(self, a):
        kind = self.rng.choice(["sum", "sum", "sum", "prod", "min", "max"])
        include_initial = [self.chance(0.3)] * (kind in ("sum", "prod"))
        return self.add(f"cumulative_{kind}", a, self.axis(a), *include_initial)

    def recurrence(self, a):
        return self.add("linear_recurrence", self.partner(a), a, self.axis(a))

    def put(self, a):
        """Its values may read the array that it changes."""
        axis, border = self.axis(a), self.rng.choice(BORDERS)
        indices = self.indices(self.shape(a)[axis], self.rng.choice([(), (1,), (16,), (2, 3)]))
        taken = self.add("take", a, indices, axis, border)
        values = self.arithmetic(taken) if self.chance(0.4) else self.partner(taken)
        return self.add("put", a, indices, values, axis, border, self.rng.choice(COMBINES))

    def deposit(self, a):
        base = self.source((self.rng.choice([1, 7, 500]),), self.values[a.step].dtype)
        indices = self.add("astype", a, "i32")
        return self.add("put", base, indices, a, 0, *map(self.rng.choice, (BORDERS, COMBINES)))

    def count(self, a):
        if self.chance(0.3):
            return self.add("count_nonzero", a, self.axes(a), self.chance(0.5))
        if self.values[a.step].dtype in FLOATS:
            return self.add("histogram", a, self.rng.choice([1, 6, 40]), -3.0, 4.5)
        length = self.rng.choice([1, 6, 100])
        return self.add("bincount", self.add("remainder", a, length), length)

    def select(self, a):
        if self.chance(0.3):
            axis = self.axis(a)
            return self.add("compress", self.source((self.shape(a)[axis],), "bool"), a, axis)
        mask = self.add("greater", a, self.partner(a))
        return self.add("extract", mask, a) if self.chance(0.7) else self.add("flatnonzero", mask)

    def sort(self, a):
        axis, descending = self.axis(a), self.chance(0.5)
        name = self.rng.choice(["sort", "argsort", "top_k"])
        k = [min(self.rng.choice([1, 2, 3, 9]), self.shape(a)[axis])] * (name == "top_k")
        return self.add(name, a, *k, axis, descending)

    def take_along_axis(self, a):
        axis = self.axis(a)
        shape = [1 if self.chance(0.2) else n for n in self.shape(a)]
        shape[axis] = self.rng.choice([1, 3, 8])
        indices = self.indices(self.shape(a)[axis], shape)
        return self.add("take_along_axis", a, indices, axis, self.rng.choice(BORDERS))

    def quantile(self, a):
        if self.chance(0.5):
            return self.add("median", a, self.axes(a), self.chance(0.5))
        return self.add("quantile", a, self.rng.random(), self.axes(a), self.chance(0.5))

    def search(self, a):
        ordered = self.source((self.rng.choice([1, 5, 40]),), self.values[a.step].dtype)
        return self.add("searchsorted", self.add("sort", ordered, 0, False), a, self.chance(0.5))

    def unique(self, a):
        return self.add("unique", a)

    def product(self, a):
        *batch, depth = self.shape(a) or (1,)
        shape = (*self.shrunk(batch[:-1]), depth, self.rng.choice([0, *self.style.extents]))
        other = self.source(shape[-2:-1] if self.chance(0.1) else shape)
        other = self.add("matrix_transpose", a) if self.chance(0.2) else other
        result = self.add("matmul", a, other)
        is_open = not evens_zeros("add", [self.values[result.step], 0])
        return result if is_open or self.chance(0.2) else self.add("add", result, 0)

    def transform(self, a):
        name = self.rng.choice(["fft", "ifft", "rfft", "irfft"])
        length = [self.rng.choice(self.style.extents)] * (name == "irfft")
        return self.add(name, a, self.axes(a), *length)

    CALLS = [product, product, transform]
    COLLECTIVES = [scan, scan, scan, scan, recurrence, put, put, put, deposit, count, select]
    COLLECTIVES += [sort, sort, take_along_axis, quantile, search, unique]
    ELEMENTWISE = [arithmetic] * 6 + [unary, unary, binary, binary, ternary, astype, outer]
    VIEWS = [broadcast_to, tile, repeat, reshape, reshape, squeeze, permute, permute, flip, roll]
    VIEWS += [slice, slice, index, with_slice, concat, stack, pad, pad, take]
    VIEWS += [windows, many_pieces, stencil]
    REDUCTIONS = [reduction, reduction, normalized]
