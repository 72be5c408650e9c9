"""One peer in a process of its own, so that it shares no threads or memory pool with another.

Started by peers.py with the peer's name, the device and the thread count. It answers with a line of
JSON once it is ready, and with one more for each request on its standard input.
"""

import json
import math
import os
import statistics
import sys
import time
import traceback
from typing import Any

import numpy as np

from formulas import FORMULAS
from libraries import DTYPE_NAMES, PEERS, Function, Peer, Unsupported, input_table
from program_formulas import Array
from results import Record

BATCHES, BATCH_SECONDS = 5, 0.02
# No further batch starts after this long, so a call that takes seconds is not made five times.
MOST_SECONDS = 0.5
# Below this size, a peer's peak memory is mostly its allocator's rounding.
LEAST_COUNTED_MB = 1
# Looser than afc's own check: peers may approximate functions and add long sums in f32.
TOLERANCES = {"f64": 1e-7, "f32": 1e-4, "c64": 1e-4, "f16": 2**-7, "bf16": 2**-5}
LOOSER = {"scan": 10}  # NumPy adds one element after another, in f32
# A peer that contracts products and sums follows a chaotic orbit to another end now and then.
# Only NumPy compares an element with the very edges of its bin.
WRONG_SAMPLES = {"mandelbrot": 2, "histogram": 16}


def time_batch(peer: Peer, function: Function, inputs: list[Array], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls - 1):
        function(*inputs)
    peer.wait(function(*inputs))
    return (time.perf_counter() - start) / calls


def time_calls(peer: Peer, function: Function, inputs: list[Array]) -> list[float]:
    """Seconds per call in each batch, found as harness/timing.c finds them."""
    calls = 1
    while (seconds := time_batch(peer, function, inputs, calls)) * calls < BATCH_SECONDS / 8:
        calls *= 4
    times = [seconds] if seconds > BATCH_SECONDS else []
    calls = math.ceil(BATCH_SECONDS / seconds)
    while len(times) < BATCHES and sum(times) * calls < MOST_SECONDS:
        times.append(time_batch(peer, function, inputs, calls))
    return times


def disagreement(peer: Peer, outputs: Any, row: Record) -> str | None:
    """Compares the outputs with the reference that afc was checked against."""
    shape, dtype = tuple(row["output_shape"]), row["output_dtype"]
    positions = np.array(row["sample_positions"], np.int64)
    index = np.unravel_index(positions, shape) if shape else ()
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    for number, output in zip(range(row["outputs"]), outputs, strict=True):
        names = [DTYPE_NAMES[dtype], *["int32"] * (dtype == "i64")]  # as JAX has it
        if tuple(output.shape) != shape or str(output.dtype).split(".")[-1] not in names:
            return f"output {number} is {output.dtype} {tuple(output.shape)}"
        got, want = peer.gather(output, index).ravel(), np.array(row[f"output{number}_samples"])
        allowed = row["scale"]
        if dtype in TOLERANCES:
            allowed = LOOSER.get(row["name"], 1) * TOLERANCES[dtype] * (abs(want) + allowed)
        close = abs(got - want) <= allowed
        if (~close).sum() > WRONG_SAMPLES.get(row["name"], 0):
            worst = close.argmin()
            return f"element {positions[worst]} is {got[worst]:.7g}, not {want[worst]:.7g}"
    return None


def first_call_cost(first_seconds: float, later_seconds: float) -> Record:
    return {"first_cold_ms": 1e3 * max(first_seconds - later_seconds, 0.0)}


def measure(peer: Peer, row: Record, rehearsal: bool) -> Record:
    if not peer.takes(row["name"]):
        raise Unsupported("it has no form of this row")
    formula = FORMULAS[row["name"]]
    arithmetic = peer.arithmetic(formula, row["reduces"])
    function = peer.prepare(formula.around(peer.xp, arithmetic), row["output_dtype"])
    inputs = [
        peer.make_input(
            input_table(
                *(row[f"input{i}_{key}"] for key in ("seed", "period", "ascends")),
                *row[f"input{i}_range"],
            ),
            row[f"input{i}_dtype"],
            tuple(row[f"input{i}_shape"]),
        )
        for i in range(row["inputs"])
    ]
    peer.wait(inputs)
    start = time.perf_counter()
    peer.wait(outputs := function(*inputs))
    first_seconds = time.perf_counter() - start
    if not rehearsal and (difference := disagreement(peer, outputs, row)):
        return {"wrong": difference}
    del outputs

    if rehearsal:
        return first_call_cost(first_seconds, time_batch(peer, function, inputs, 1))

    peer.reset_peak()
    held_bytes = peer.peak_bytes()
    times = time_calls(peer, function, inputs)
    added_bytes = peer.added_bytes(function, inputs, peer.peak_bytes() - held_bytes)
    peak_ratio = (sum(array.nbytes for array in inputs) + added_bytes) / (1e6 * row["megabytes"])
    seconds = statistics.median(times)
    return first_call_cost(first_seconds, seconds) | {
        "us": 1e6 * seconds,
        "batches": len(times),
        "peak_ratio": max(peak_ratio, 1.0) if row["megabytes"] > LEAST_COUNTED_MB else None,
    }


def describe(error: Exception) -> str:
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]


def main() -> None:
    name, device, threads = sys.argv[1:]
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints goes to the log
    try:
        peer = PEERS[name](device != "cpu", int(threads))
    except Exception as error:
        print(json.dumps({"missing": describe(error)}), file=replies)
        return
    print(json.dumps({"version": peer.version}), file=replies)
    for line in sys.stdin:
        try:
            reply = measure(peer, **json.loads(line))
        except Unsupported as reason:
            reply = {"skipped": str(reason)}
        except Exception as error:
            reply = {"failed": describe(error)}
        peer.wait(None)  # ends this process if the failure has broken its context
        peer.free_memory()
        print(json.dumps(reply), file=replies)


if __name__ == "__main__":
    main()
