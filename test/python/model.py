"""A NumPy model of afc with the same functions as binding.Context: a program runs on either."""

import functools

import numpy as np

import model_complex
import model_elementwise
import model_libraries
import model_reductions
import model_scans
import model_scatters
import model_sorts
import model_views
from binding import MAX_DIMS, Context, Status
from dtypes import NAME, widen
from model_elementwise import EXACT
from notation import Notation

OTHERS = model_scans.FUNCTIONS | model_scatters.FUNCTIONS | model_sorts.FUNCTIONS


class Refused(Exception):
    """NumPy raised, so afc must fail with one of `statuses`."""

    def __init__(self, cause, *statuses):
        super().__init__(cause)
        self.statuses = statuses


class Value(Notation):
    """An array, and for each element how far afc's may be from it."""

    def __init__(self, xp, data, slack):
        self.xp, self.data = xp, np.asarray(data)
        self.slack = np.broadcast_to(slack, self.data.shape)
        self.exact = bool(np.all(slack == EXACT))
        self.shape, self.dtype = self.data.shape, NAME[self.data.dtype]


def device_math(name, operands):
    """Math functions give the same bits throughout one device, so the device's own answer for
    dense operands is an exact reference. test_ops.py holds those answers to their ULP bounds."""
    size, shape = operands[0].size, operands[0].shape
    with Context() as xp:
        dense = [xp.asarray(np.resize(x, size // 64 * 64 + 64)) for x in operands]
        return xp.call(name, *dense).numpy()[:size].reshape(shape), EXACT


def unwrap(argument):
    if isinstance(argument, list):
        return [unwrap(item) for item in argument]
    return argument.data if isinstance(argument, Value) else argument


def evens_zeros(name, arguments):
    """Adding 0 makes a value exact if only the signs of its zeros were open."""
    a, *rest = arguments or [None]
    is_zero = name == "add" and isinstance(rest[0], int) and rest[0] == 0
    return is_zero and isinstance(a, Value) and bool((a.slack <= 0).all())


class Model:
    """`tolerance`, relative and absolute, is for what is computed from inexact values."""

    def __init__(self, math=device_math, tolerance=None):
        self.math, self.tolerance = math, tolerance

    def __getattr__(self, name):
        return functools.partial(self.call, name)

    member = staticmethod(Context.member)

    def call(self, name, *arguments):
        try:
            data, slack = self.compute(name, [unwrap(argument) for argument in arguments])
        except np.exceptions.AxisError as cause:
            raise Refused(cause, Status.ARGUMENT) from cause
        except (TypeError, OverflowError) as cause:
            raise Refused(cause, Status.DTYPE) from cause
        except (ValueError, IndexError, ZeroDivisionError) as cause:
            raise Refused(cause, Status.SHAPE, Status.ARGUMENT) from cause
        if isinstance(data, list):
            return [Value(self, member, slack) for member in data]
        if np.ndim(data) > MAX_DIMS:
            raise Refused("too many dimensions", Status.LIMIT)
        is_exact = all(x.exact for x in arguments if isinstance(x, Value))
        if not (is_exact or evens_zeros(name, arguments)):
            slack = self.tolerance * (1 + np.abs(widen(np.asarray(data))))
        return Value(self, data, slack)

    def compute(self, name, arguments):
        if name in model_views.FUNCTIONS:
            return model_views.FUNCTIONS[name](*arguments), EXACT
        if name in model_libraries.FUNCTIONS:
            return model_libraries.FUNCTIONS[name](*arguments)
        if model_complex.applies(name, arguments):
            return model_complex.apply(name, arguments)
        if name in OTHERS:
            return OTHERS[name](*arguments)
        if name in model_reductions.NAMES:
            return model_reductions.apply(name, *arguments)
        return model_elementwise.apply(name, arguments, self.math)
