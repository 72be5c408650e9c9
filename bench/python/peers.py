"""Runs afc's workloads beside each installed peer, on one device, and judges the targets.

Saves JSON after every row, and at the end the tables as Markdown and a plot. Exits with status 1 if
afc fails a row or a peer gives another answer.
"""

import argparse
import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import plots
import tables
from formulas import FORMULAS
from libraries import CPU_PEERS, GPU_PEERS, PEERS
from results import DEFAULT_BUILD, Record, hardware, load, measured, on_gpu
from targets import FAST_MATH_ROWS, verdicts

START_SECONDS = 300
# Each rehearsing process holds a row's arrays, and these many fit on a large card.
MOST_GPU_REHEARSALS = {"torch.compile": 6, "cupy": 2, "cupy.fuse": 2}


class Worker:
    """A peer's process. One that dies or hangs loses only its current row."""

    def __init__(self, peer: str, run: Record, caches: Path, log: Path) -> None:
        script = Path(__file__).with_name("peer_worker.py")
        self.command = [sys.executable, str(script), peer, run["device"], str(run["threads"])]
        self.log = log
        self.environment = os.environ | {
            "CUDA_CACHE_DISABLE": "1",
            "CUPY_CACHE_DIR": str(caches / "cupy"),
            "NUMEXPR_MAX_THREADS": str(run["threads"]),
            "OPENBLAS_NUM_THREADS": str(run["threads"]),
            "TORCHINDUCTOR_CACHE_DIR": str(caches / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "TRITON_CACHE_DIR": str(caches / "triton"),
        }
        if on_gpu(run):
            ordinal, visible = run["device"].split(":")[1], os.environ.get("CUDA_VISIBLE_DEVICES")
            chosen = visible.split(",")[int(ordinal)] if visible else ordinal
            self.environment["CUDA_VISIBLE_DEVICES"] = chosen
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=self.environment,
                bufsize=0,
                start_new_session=True,  # so that its compilers can be stopped with it
            )
        self.greeting: Record | None = None

    def stop(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()

    def receive(self, seconds: float) -> Record:
        assert self.process.stdout
        answered = select.select([self.process.stdout], [], [], seconds)[0]
        if answered and (line := self.process.stdout.readline()):
            return json.loads(line)
        self.stop()
        return {"failed": "its process ended" if answered else f"no answer in {seconds} s"}

    def ready(self) -> Record:
        """The peer's `version`, or why it is `missing`."""
        if self.greeting is None:
            reply = self.receive(START_SECONDS)
            self.greeting = {"missing": reply["failed"]} if "failed" in reply else reply
        return self.greeting

    def ask(self, row: Record, rehearsal: bool, seconds: float) -> Record:
        if self.process.returncode is not None and "missing" not in self.ready():
            self.start()
        if "missing" in self.ready():
            return {"failed": self.ready()["missing"]}
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # receive reports it
            self.process.stdin.write(
                f"{json.dumps({'row': row, 'rehearsal': rehearsal})}\n".encode()
            )
        return self.receive(seconds)


class Comparison:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.started = time.monotonic()
        self.workers: list[Worker] = []
        workloads = self.run_afc(options.rows)
        self.problems = measured(workloads)
        kind = "cuda" if on_gpu(workloads) else "cpu"
        self.prefix = options.save or options.build / "results" / f"peers-{kind}"
        self.path("log").parent.mkdir(parents=True, exist_ok=True)
        self.path("log").write_text("")
        self.run: Record = {"afc": {}, "peers": {}}
        if options.update:
            self.run = load(self.path("json")) | {"several_runs": True}
            if self.run["description"] != workloads["description"]:
                raise SystemExit(f"{self.path('json')} is from {self.run['description']}")
        self.run |= {key: value for key, value in workloads.items() if key != "rows"}
        self.run["benchmark"] = "peers"
        self.keep_afc("default", workloads)

    def path(self, suffix: str) -> Path:
        return Path(f"{self.prefix}.{suffix}")

    def save(self) -> None:
        self.path("part").write_text(json.dumps(self.run))
        self.path("part").replace(self.path("json"))

    def announce(self, step: str) -> None:
        print(f"[{time.monotonic() - self.started:3.0f} s] {step}", file=sys.stderr)

    def run_afc(self, rows: list[str], *flags: str) -> Record:
        options, saved = self.options, self.scratch / "afc.json"
        saved.unlink(missing_ok=True)
        command = [options.build / "bench" / "workloads", f"--save={saved.with_suffix('')}"]
        for name in ("device", "threads", "shrink"):
            if (value := getattr(options, name)) is not None:
                command.append(f"--{name}={value}")
        command += [f"--rows={','.join(rows)}", *flags]
        status = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
        if status and not (saved.exists() and any("failed" in row for row in load(saved)["rows"])):
            raise SystemExit(f"{command[0]} ended with status {status}")
        return load(saved)

    def keep_afc(self, mode: str, workloads: Record) -> None:
        kept = self.run["afc"].setdefault(mode, {})
        for row in workloads["rows"]:
            kept[row["name"]] = {key: value for key, value in row.items() if "sample" not in key}
        self.save()

    def run_other_gpu_modes(self) -> None:
        wide = [row["name"] for row in self.problems if row["bound"] == "memory"]
        fast = [row["name"] for row in self.problems if row["name"] in FAST_MATH_ROWS]
        for mode, rows, flags in (
            ("wide", wide, ["--index_bits=64"]),
            ("default_fast", fast, ["--fast_math"]),
            (
                "wide_fast",
                [name for name in fast if name in wide],
                ["--index_bits=64", "--fast_math"],
            ),
        ):
            if rows:
                self.keep_afc(mode, self.run_afc(rows, "--no_first_calls", *flags))

    def start_worker(self, peer: str) -> Worker:
        self.workers.append(worker := Worker(peer, self.run, self.scratch, self.path("log")))
        return worker

    def rehearse(self, peers: list[str]) -> dict[str, dict[str, Record]]:
        """Has slow compilers fill their disk caches in parallel, and gives their first calls."""
        first_calls: dict[str, dict[str, Record]] = {peer: {} for peer in peers}

        def work(worker: Worker, peer: str, waiting: list[Record]) -> None:
            with contextlib.suppress(IndexError):
                while row := waiting.pop():
                    reply = worker.ask(row, True, self.options.timeout)
                    if "first_cold_ms" in reply:
                        first_calls[peer][row["name"]] = reply
            worker.stop()

        jobs = []
        for peer in filter(lambda name: PEERS[name].rehearses, peers):
            waiting = list(self.problems)
            count = min(len(waiting), len(os.sched_getaffinity(0)) // 2 or 1)
            if on_gpu(self.run):
                count = min(count, MOST_GPU_REHEARSALS[peer])
            jobs += [(self.start_worker(peer), peer, waiting) for _ in range(count)]
        with ThreadPoolExecutor(len(jobs) or 1) as pool:
            for job in [pool.submit(work, *job) for job in jobs]:
                job.result()
        return first_calls

    def run_peers(self, peers: list[str]) -> None:
        self.announce("starting the peers, and compiling ahead")
        workers = {peer: self.start_worker(peer) for peer in peers}
        first_calls = self.rehearse(peers)
        for peer, worker in workers.items():  # nothing is timed until all of them are quiet
            earlier_rows = self.run["peers"].get(peer, {}).get("rows", {})
            self.run["peers"][peer] = worker.ready() | {"rows": earlier_rows}
        for peer, worker in workers.items():
            if "missing" not in worker.ready():
                self.announce(f"timing {peer}")
                for row in self.problems:
                    record = worker.ask(row, False, self.options.timeout)
                    if "us" in record:
                        record |= first_calls[peer].get(row["name"], {})
                        if row["bound"] == "memory":
                            record["copy_percent"] = row["copy_percent"] * row["us"] / record["us"]
                    self.run["peers"][peer]["rows"][row["name"]] = record
                    self.save()
            worker.stop()
        self.save()


def names_from(choices: list[str], text: str) -> list[str]:
    names = [] if text == "none" else text.split(",")
    for name in set(names) - set(choices):
        raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(choices)}")
    return names


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="peers", description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=DEFAULT_BUILD, help="the build folder")
    add("--device", help="cpu, cuda or cuda:N (default $AFC_DEVICE, else the best)")
    add(
        "--threads", type=int, help="CPU threads, for afc and the peers alike (default: every core)"
    )
    add(
        "--rows",
        type=lambda text: names_from(list(FORMULAS), text),
        default=list(FORMULAS),
        help="the workloads to run, with commas between",
    )
    add(
        "--peers",
        type=lambda text: names_from(list(PEERS), text),
        help=f"none, or some of {', '.join(PEERS)} (default: those of the device)",
    )
    add("--shrink", type=int, help="divide the number of elements by this")
    add("--timeout", type=float, default=60, help="seconds that a peer gets for a row (default 60)")
    add(
        "--save", type=Path, help="prefix of the files written (default BUILD/results/peers-DEVICE)"
    )
    add("--update", action="store_true", help="keep the saved figures that are not measured again")
    options = parser.parse_args()
    if not (options.build / "bench" / "workloads").exists():
        parser.error(f"{options.build} holds no bench/workloads: build it, or give --build")
    cores = sorted(os.sched_getaffinity(0))
    if options.threads is not None:
        if not 1 <= options.threads <= len(cores):
            parser.error(f"--threads takes 1 to {len(cores)} on this machine")
        os.sched_setaffinity(0, cores[: options.threads])  # JAX has no other way to be told
    return options


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped; the rows so far are saved"))
    with tempfile.TemporaryDirectory(prefix="afc-peers-", ignore_cleanup_errors=True) as scratch:
        comparison = Comparison(options, Path(scratch))
        run = comparison.run
        suitable = GPU_PEERS if on_gpu(run) else CPU_PEERS
        peers = suitable if options.peers is None else options.peers
        for peer in set(peers) - set(suitable):
            raise SystemExit(f"{peer} is not a peer on {run['device']}")
        if on_gpu(run):
            comparison.run_other_gpu_modes()
        try:
            if peers:
                comparison.run_peers(peers)
        finally:
            for worker in comparison.workers:
                worker.stop()

    print(
        hardware(run),
        tables.peer_times(run).as_text(),
        *tables.peer_notes(run),
        *verdicts(run),
        sep="\n",
    )
    comparison.path("md").write_text(tables.as_markdown(run))
    plots.save(plots.peers(run), comparison.path("png"))
    comparison.announce(f"saved {comparison.prefix}.json, .md, .png and .log")
    afc_failed = any("failed" in row for mode in run["afc"].values() for row in mode.values())
    disagreed = any(
        "wrong" in row for peer in run["peers"].values() for row in peer["rows"].values()
    )
    sys.exit(afc_failed or disagreed)


if __name__ == "__main__":
    main()
