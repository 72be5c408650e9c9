"""Test cases at given sizes, each of which draws its dtype, data, layout and options."""

import pytest

import effort
from differential import MODES
from dtypes import DTYPES, sample, scatter, shift

LAYOUTS = {
    "buffer": lambda xp, values, seed: xp.asarray(values),
    "shifted": lambda xp, values, seed: xp.window(shift(values, seed % 4)),
    "scattered": lambda xp, values, seed: xp.window(scatter(values, seed)),
}


def sized(names, small, large=()):
    """Parameters for a test. The small ones run on the stand-in too."""
    cases = [
        pytest.param(*case, marks=[pytest.mark.standin] * (case in small), id=repr(case))
        for case in [*small, *large]
    ]
    return pytest.mark.parametrize(names, cases)


class Draw:
    def __init__(self, *labels):
        self.rng = effort.generator(*labels)
        self.pick = self.rng.choice
        self.layout = self.pick(["buffer", "buffer", *LAYOUTS])
        self.modes = [
            self.pick([{}, {}, {"index_bits": 64}, *MODES]) | {"threads": self.pick([1, 5])}
        ]
        self.seed = self.rng.getrandbits(32)
        print(self.layout, self.modes)

    def values(self, shape, dtypes=DTYPES, kinds=("whole", "real", "special")):
        dtype, kind = self.pick(dtypes), self.pick(kinds)
        print(dtype, kind)
        return sample(dtype, shape, kind, self.rng.getrandbits(32))

    def array(self, xp, values):
        return LAYOUTS[self.layout](xp, values, self.seed)


def draws(*labels):
    return (Draw(*labels, repetition) for repetition in range(effort.scaled(1)))
