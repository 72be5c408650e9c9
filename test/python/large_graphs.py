"""Random graphs over large arrays, for tests that only explain them. Their inputs are windows with
no memory behind them, and their steps are those that make much code."""

import math

from binding import BORDERS, COMBINES
from dtypes import NUMPY

SHAPES = [(10**7,), (2**22 + 1,), (2048, 2048), (3001, 1023), (40000, 200), (128, 128, 128)]
DTYPES = ["f32", "f32", "f32", "f64", "f64", "f16"]
COSTLY_UNARY = ["sin", "cos", "tan", "exp", "log", "tanh", "erf", "erfc", "sqrt", "asinh"]
COSTLY_BINARY = ["pow", "atan2", "divide", "remainder", "floor_divide", "logaddexp", "hypot"]


def unread(xp, dtype, *shape):
    """A window needs no memory until it is read."""
    strides = [NUMPY[dtype].itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return xp.wrap(256, dtype, shape, strides)


class LargeGraph:
    """Each step keeps the shape and the dtype, so any may follow any."""

    def __init__(self, xp, rng):
        self.xp, self.rng, self.pick = xp, rng, rng.choice
        self.shape, self.dtype = rng.choice(SHAPES), rng.choice(DTYPES)

    def build(self):
        a = self.new()
        for step in self.rng.choices(self.STEPS, k=self.rng.randint(2, 7)):
            a = self.xp.astype(step(self, a), self.dtype)
        return a

    def new(self, *shape):
        return unread(self.xp, self.dtype, *(shape or self.shape))

    def axis(self):
        return self.rng.randrange(len(self.shape))

    def places(self, a, count):
        edges = self.pick([self.new(count), self.xp.linspace(0, 1, count, self.dtype)])
        return self.xp.searchsorted(edges, a, self.pick([False, True]))

    def search(self, a):
        return self.places(a, self.pick([40, 1001, 10**6]))

    def scatter(self, a):
        xp, count = self.xp, self.pick([10, 1000, 10**6])
        places = self.pick([self.places(a, count), xp.astype(a, "i32")])
        values = self.pick([a, self.new()])
        bins = xp.put(self.new(count), places, values, 0, "clamp", self.pick(COMBINES))
        return xp.take(bins, xp.astype(self.new(), "i32"), 0, "clamp")

    def scan(self, a):
        kind = self.pick(["sum", "prod", "min", "max", "recurrence"])
        if kind == "recurrence":
            return self.xp.linear_recurrence(self.new(), a, self.axis())
        include_initial = [False] * (kind in ("sum", "prod"))
        return self.xp.call(f"cumulative_{kind}", a, self.axis(), *include_initial)

    def filter(self, a):
        lengths = [[3, 9, 31, 63, 127, 500], [1, 3, 5, 7, 11, 21], [1, 3, 5]][len(self.shape) - 1]
        weights = self.new(*self.rng.choices(lengths, k=len(self.shape)))
        return self.xp.correlate(a, weights, self.pick(BORDERS))

    def sort(self, a):
        return self.xp.call(self.pick(["sort", "argsort"]), a, self.axis(), False)

    def statistics(self, a):
        for name in self.rng.sample(["mean", "max", "argmin", "std"], self.rng.randint(1, 3)):
            a = a - self.xp.call(name, a, (self.axis(),), True, *[0.0] * (name == "std"))
        return a

    def costly(self, a):
        for name in self.rng.choices(COSTLY_UNARY + COSTLY_BINARY, k=self.pick([1, 3, 8, 20])):
            a = self.xp.call(name, a, *[self.new()] * (name in COSTLY_BINARY))
        return a

    def noise(self, a):
        return a + self.xp.random_normal(self.rng.getrandbits(32), self.dtype, self.shape)

    def integers(self, a):
        divisors = unread(self.xp, "i64", *self.shape)
        return self.xp.remainder(self.xp.astype(a, "i64"), divisors)

    def complex(self, a):
        z = self.xp.complex(self.xp.astype(a, "f32"), self.xp.astype(self.new(), "f32"))
        return self.xp.abs(self.xp.exp(z) / z)

    STEPS = [search, scatter, scan, filter, sort, statistics, costly] * 2
    STEPS += [noise, integers, complex]
