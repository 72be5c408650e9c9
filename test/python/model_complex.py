"""What ops on complex numbers must give, where that follows from real ops on their parts.

The rest is refused here, so that random graphs leave it out. test_complex.py has its bounds.
"""

import numpy as np

import model_reductions
import model_scans
import model_scatters
from dtypes import paired
from model_elementwise import EXACT, convert, convert_all, is_array, promote, where

PARTS = {"real": np.real, "imag": np.imag, "conj": lambda a: a.conj() if is_complex(a) else a}
TESTS = ["equal", "not_equal", "isnan", "isinf", "isfinite", "logical_and", "logical_not"]
LINEAR = {
    "sum": lambda *arguments: model_reductions.apply("sum", *arguments),
    "mean": lambda *arguments: model_reductions.apply("mean", *arguments),
    "cumulative_sum": model_scans.cumulative_sum,
}


def is_complex(argument):
    return isinstance(argument, complex) or is_array(argument) and argument.dtype.kind == "c"


def applies(name, arguments):
    return name in (*PARTS, "complex") or any(map(is_complex, arguments))


def multiply(a, b):
    """NumPy's own may leave a product unrounded."""
    return paired(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def by_parts(function, *arguments):
    (real, real_slack), (imag, imag_slack) = (
        function(*(part(x) if is_complex(x) else x for x in arguments))
        for part in (np.real, np.imag)
    )
    return paired(real, imag), np.maximum(real_slack, imag_slack)


ARITHMETIC = {"add": np.add, "subtract": np.subtract, "negative": np.negative, "round": np.round}
ARITHMETIC |= {"multiply": multiply, "square": lambda a: multiply(a, a)}


def apply(name, arguments):
    if name in PARTS:
        return PARTS[name](*arguments), EXACT
    if name == "complex" and not any(map(is_complex, arguments)):
        part = promote(np.ones(1, promote(*arguments)), np.ones(1, np.float32))
        return paired(*convert_all(arguments, part)), EXACT
    if name == "where":
        return where(*arguments), EXACT
    if name in ARITHMETIC:
        return ARITHMETIC[name](*convert_all(arguments, promote(*arguments))), EXACT
    if name in TESTS:
        return getattr(np, name)(*convert_all(arguments, promote(*arguments))), EXACT
    if name in LINEAR:
        return by_parts(LINEAR[name], *arguments)
    if name == "put" and is_complex(arguments[0]) and arguments[-1] in ("replace", "add"):
        a, indices, values, *rest = arguments
        return by_parts(model_scatters.put, a, indices, convert(values, a.dtype), *rest)
    if name == "extract":
        return model_scatters.FUNCTIONS[name](*arguments)
    raise TypeError("not modelled")
