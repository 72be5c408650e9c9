"""A peer's process for one whole program. It runs the first round, says so in a line of JSON, waits
for a line in reply, and then times the rest."""

import json
import sys
import time

import numpy as np

from runners import RUNNERS
from whole_programs import PROGRAMS


def main() -> None:
    peer, device, name, arguments, answer_path = sys.argv[1:]
    try:
        run = RUNNERS[peer](device != "cpu")
    except ImportError as error:
        print(json.dumps({"missing": str(error)}))
        return
    rounds = PROGRAMS[name](run, *json.loads(arguments))
    next(rounds)
    start = time.perf_counter()
    answer = next(rounds)
    print(json.dumps({"first_ms": 1e3 * (time.perf_counter() - start)}), flush=True)
    input()
    if not run.on_gpu:
        run.reset_peak()
    times, start = [], time.perf_counter()
    for answer in rounds:  # noqa: B007
        times.append(time.perf_counter() - start)
        start = time.perf_counter()
    figures = {"ms": 1e3 * min(times), "bytes": run.peak_bytes(), "version": run.version}
    np.save(answer_path, run.host(answer() if callable(answer) else answer))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
