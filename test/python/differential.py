"""Runs the same calls on afc and on the model, and compares shapes, dtypes, errors and values."""

import numpy as np

from binding import Context, Error
from dtypes import bits, widen
from model import Model, Refused
from model_elementwise import ANYTHING, EXACT, rounded_math

OUTPUTS_PER_KERNEL = 100
# Ways to run a program that must not change its result. Together they turn each option both ways.
MODES = [
    {"index_bits": 64},
    {"index_bits": 32, "plain_division": 1},
    {"index_bits": 32, "scalar_access": 1},
    {"index_bits": 64, "plain_division": 1, "scalar_access": 1},
]


def difference(got, want, slack=EXACT, operands=()):
    """Describes the first elements that are wrong, if any are. All NaNs count as equal."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"got {got.dtype} {got.shape}, want {want.dtype} {want.shape}"
    if got.dtype.kind == "c":
        parts = (difference(part(got), part(want), slack, operands) for part in (np.real, np.imag))
        return next(filter(None, parts), None)
    wrong = bits(got) != bits(want)
    if wrong.any():
        x, y = widen(got), widen(want)
        wrong &= ~((x == y) & (slack >= 0) | (abs(x - y) <= slack))
        wrong &= ~(np.isnan(x) & np.isnan(y) | (slack == ANYTHING))
    if not wrong.any():
        return None
    lines = [f"{wrong.sum()} of {wrong.size} are wrong"]
    for at in map(tuple, np.argwhere(wrong)[:3].tolist()):
        given = "".join(f" {x[at]!r}" for x in operands if np.shape(x) == want.shape != ())
        lines.append(f"  at {at}{given}: got {got[at]!r}, want {want[at]!r}")
    return "\n".join(lines)


def assert_same(got, want, slack=EXACT):
    problem = difference(np.asarray(got), np.asarray(want), slack)
    assert not problem, problem


def as_list(outputs):
    return outputs if isinstance(outputs, list) else [outputs]


def run(program, **mode):
    """Evaluates the outputs of `program(xp)` together, in a new context."""
    with Context(**mode) as xp:
        outputs = as_list(program(xp))
        xp.eval_many(outputs)
        return [output.numpy() for output in outputs]


def check(program, modes=({},), tolerance=None):
    wanted = as_list(program(Model(tolerance=tolerance)))
    for mode in modes:
        for number, (got, want) in enumerate(zip(run(program, **mode), wanted, strict=True)):
            problem = difference(got, want.data, want.slack)
            assert not problem, f"output {number} with options {mode}: {problem}"


def describe(argument):
    if isinstance(argument, list):
        return f"[{', '.join(map(describe, argument))}]"
    if isinstance(argument, np.ndarray):
        return f"{argument.dtype}{list(argument.shape)}"
    return repr(argument)


def attempt(xp, uploads, name, arguments):
    """One call with NumPy arrays for operands. Returns its result or its error."""

    def upload(argument):
        if isinstance(argument, list):
            return [upload(item) for item in argument]
        if not isinstance(argument, np.ndarray):
            return argument
        if id(argument) not in uploads:
            uploads[id(argument)] = xp.asarray(argument)
        return uploads[id(argument)]

    try:
        return xp.call(name, *map(upload, arguments))
    except (Error, Refused) as error:
        return error


def disagreement(got, want):
    if isinstance(want, Refused):
        if isinstance(got, Error) and got.status in want.statuses:
            return None
        return f"got {got if isinstance(got, Error) else 'no error'}, where NumPy raises: {want}"
    if isinstance(got, Error):
        return f"got {got}, want {want.dtype} {want.shape}"
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"got {got.dtype} {got.shape}, want {want.dtype} {want.shape}"
    return None


def check_calls(calls, evaluate=True, **mode):
    """Checks independent calls, each (name, *arguments), many to a kernel."""
    assert calls
    model, on_model, on_device, pending, problems = Model(rounded_math), {}, {}, [], []

    def report(call, problem):
        if problem:
            problems.append(f"{call[0]}({', '.join(map(describe, call[1:]))}): {problem}")

    with Context(**mode) as xp:
        for call in calls:
            want = attempt(model, on_model, call[0], call[1:])
            got = attempt(xp, on_device, call[0], call[1:])
            problem = disagreement(got, want)
            report(call, problem)
            if evaluate and not problem and not isinstance(got, Error):
                pending.append((call, got, want))
        for start in range(0, len(pending), OUTPUTS_PER_KERNEL):
            group = pending[start : start + OUTPUTS_PER_KERNEL]
            xp.eval_many([got for _, got, _ in group])
            for call, got, want in group:
                operands = [x for x in call if isinstance(x, np.ndarray)]
                report(call, difference(got.numpy(), want.data, want.slack, operands))
    assert not problems, "\n".join([f"{len(problems)} calls disagree", *problems[:40]])
