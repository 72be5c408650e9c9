"""Times programs from their first call to their last answer, each in a new process with empty
caches, and counts their compiles and plans. A second process must then compile nothing."""

import ctypes as ct
import math
import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from afc_library import Afc, Dims
from first_cases import CASES
from formulas import Array
from problems import DTYPES
from results import Record
from session import parse_flags, show_and_save, some_of
from words import numpy_words

TOLERANCE = 2e-3  # of the largest answer; rounding adds up over layers and steps


class OnAfc(Afc):
    put = Afc.upload

    def zeros(self, shape: tuple[int, ...], dtype: str) -> Array:
        dims, zero = Dims(len(shape), shape), self.c.afc_int(ct.c_int64(0))
        return self.c.afc_full(self.context, zero, list(DTYPES).index(dtype), dims)

    def get(self, array: Array) -> np.ndarray:
        self.require(self.c.afc_check(array))
        dtype, shape = self.form(array)
        return self.download(array, np.empty(shape, DTYPES[dtype]))

    def __call__(self, text: str, *operands: Any) -> Array:
        arrays = (self.c.afc_int(ct.c_int64(x)) if isinstance(x, int) else x for x in operands)
        return self.expr(text, *arrays)

    def step(self, state: list[Array], change: Callable[..., list[Array]], *more: Any) -> None:
        scope = self.c.afc_scope_begin(self.context)
        for variable, value in zip(state, change(*state, *more), strict=True):
            self.require(self.c.afc_replace(ct.byref(variable), value))
        self.require(self.c.afc_scope_end(scope))


def correlate(x: np.ndarray, w: np.ndarray, mode: str) -> np.ndarray:
    """Of any rank, with the nearest element past each edge."""
    padded = np.pad(x, [(taps // 2, (taps - 1) // 2) for taps in w.shape], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape)
    return np.asarray(sum(w[at] * windows[(..., *at)] for at in np.ndindex(w.shape)))


class OnNumPy:
    put = get = staticmethod(np.asarray)

    def __init__(self) -> None:
        self.words = vars(np) | numpy_words(np, np.vectorize(math.erf))
        self.words |= {"cumulative_max": np.maximum.accumulate, "correlate": correlate}

    def zeros(self, shape: tuple[int, ...], dtype: str) -> Array:
        return np.zeros(shape, DTYPES[dtype])

    def __call__(self, text: str, *operands: Any) -> Array:
        names, body = " ".join(text.split()).split(":", 1)
        *steps, result = body.split(";")
        scope = dict(zip(re.findall(r"\w+", names), operands, strict=True))
        for step in steps:
            if written := re.match(r" *(\w+)\[", step):  # afc's arrays are values
                scope[written[1]] = scope[written[1]].copy()
            exec(step.strip(), self.words, scope)
        return eval(result, self.words, scope)

    def step(self, state: list[Array], change: Callable[..., list[Array]], *more: Any) -> None:
        state[:] = change(*state, *more)


def reference(name: str) -> list[np.ndarray]:
    return [answer for answer in CASES[name](OnNumPy()) if answer is not None]


def measure(name: str, library: Path, device: str | None, folder: Path) -> Record:
    """Runs in a process of its own. Only the log says how long each kernel took to compile."""
    os.environ |= {"AFC_CACHE_DIR": str(folder / name), "AFC_LOG": "kernels"}
    os.environ.pop("AFC_CACHE_BYTES", None)
    with tempfile.TemporaryFile("w+") as log:
        os.dup2(log.fileno(), 2)
        afc = OnAfc(library, device, 0)
        steps, answers, times, warm = CASES[name](afc), [], [], None
        next(steps)
        start = time.perf_counter()
        for answer in steps:
            if answer is None:
                warm = afc.counters()["compiles"]
            else:
                answers.append(answer)
                times.append(time.perf_counter() - start)
        log.seek(0)
        each = re.findall(r"^afc: compile .* in (\d+) us$", log.read(), re.MULTILINE)
    row: Record = {"name": name, "first_s": times[0], "all_s": times[-1], "answers": answers}
    row |= {key: afc.counters()[key] for key in ("compiles", "plans")}
    row["late_compiles"] = None if warm is None else row["compiles"] - warm
    return row | {"slowest_s": max(map(int, each), default=0) / 1e6, "facts": afc.facts()}


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(work, *arguments).result()


def is_right(found: list[np.ndarray], wanted: list[np.ndarray]) -> bool:
    pairs = zip(found, wanted, strict=True)
    return all(np.max(np.abs(a - b)) <= TOLERANCE * np.max(np.abs(b)) for a, b in pairs)


def main() -> None:
    only = "device", "rows", "build", "save"
    flags = parse_flags("first_results", __doc__, only, rows=some_of(CASES, "the cases to run"))
    rows, facts = [], {}
    with tempfile.TemporaryDirectory() as folder:
        place = flags.build / "libafc.so", flags.device, Path(folder)
        for name in flags.rows:
            rows.append(in_new_process(measure, name, *place))
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for NumPy, in processes that run side by side
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            wanted = pool.map(reference, flags.rows)  # now that nothing is timed
            with ProcessPoolExecutor(max_tasks_per_child=1) as fresh:
                again = [fresh.submit(measure, name, *place) for name in flags.rows]
            for row, answers, second in zip(rows, wanted, again, strict=True):
                facts, row["second_compiles"] = row.pop("facts"), second.result()["compiles"]
                row["verdict"] = "right" if is_right(row.pop("answers"), answers) else "WRONG"
    show_and_save(flags, facts, rows)
    if any(row["verdict"] != "right" for row in rows):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
