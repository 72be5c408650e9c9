"""Times copies between the host and the device, and loads from the page cache, beside the peers."""

import argparse
import ctypes as ct
import functools
import importlib
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from safetensors.numpy import save_file

import tables
from results import DEFAULT_BUILD, Record

Work = Callable[[], Any]
AFC_U8, AFC_OPTION_THREADS = 5, 4
TENSORS, TENSOR_BYTES, SMALL_BYTES, SMALL_CALLS, ROUNDS = 1000, 4096, 1024, 1000, 5


class Handle(ct.Structure):
    _fields_ = [("opaque", ct.c_uint64 * 2)]


class Dims(ct.Structure):
    _fields_ = [("count", ct.c_int), ("at", ct.c_int64 * 16)]


class Afc:
    def __init__(self, library: Path, device: str | None, threads: int) -> None:
        self.c = ct.CDLL(str(library))
        self.c.afc_open.restype = ct.c_void_p
        for name in "from_host", "load", "load_tensor":
            getattr(self.c, f"afc_{name}").restype = Handle
        for name in "last_error", "device", "description", "version":
            getattr(self.c, f"afc_{name}").restype = ct.c_char_p
        self.context = ct.c_void_p(self.c.afc_open(device and device.encode()))
        self.require(not self.context)
        self.require(self.c.afc_set_option(self.context, AFC_OPTION_THREADS, ct.c_int64(threads)))
        self.device = self.c.afc_device(self.context).decode()

    def require(self, status: int) -> None:
        if status:
            raise SystemExit(self.c.afc_last_error().decode())

    def uploader(self, host: np.ndarray) -> Work:
        arguments = ct.c_void_p(host.ctypes.data), AFC_U8, Dims(1, (host.size,))
        return functools.partial(self.c.afc_from_host, self.context, *arguments)

    def downloader(self, array: Handle, host: np.ndarray) -> Work:
        arguments = ct.c_void_p(host.ctypes.data), ct.c_size_t(host.size)
        return functools.partial(self.c.afc_to_host, array, *arguments)

    def checked(self, make: Work, want: np.ndarray, trims: bool = False) -> Work:
        """Work that makes and drops the array, once it has been seen to be right."""
        array, found = make(), np.empty_like(want)
        self.require(self.downloader(array, found)() or self.c.afc_release(array))
        if not np.array_equal(found, want):
            raise SystemExit("FAILED: the data changed on the way")
        if trims:  # as the peers do, it then takes new memory each time
            return lambda: (self.c.afc_release(make()), self.c.afc_trim(self.context))
        return lambda: self.c.afc_release(make())


def installed(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def compare(name: str, size: int, works: dict[str, Work], calls: int = 1) -> Record:
    """They take turns, and each waits for its copy. The first round is a warm-up."""
    seconds: dict[str, list[float]] = {who: [] for who in works}
    for _ in range(1 + ROUNDS):
        for who, work in works.items():
            start = time.perf_counter()
            for _ in range(calls):
                work()
            seconds[who].append((time.perf_counter() - start) / calls)
    median = {who: statistics.median(times[1:]) for who, times in seconds.items()}
    peers = [(taken, who) for who, taken in median.items() if who != "afc"]
    row = {"name": name, "us": 1e6 * median["afc"], "gbps": size / median["afc"] / 1e9}
    if peers:
        taken, who = min(peers)
        row |= {"peer": who, "peer_gbps": size / taken / 1e9, "lead": taken / median["afc"]}
    return row


def copies(afc: Afc, kind: str, host: np.ndarray, out: np.ndarray, peers: Record) -> list[Record]:
    stored = afc.uploader(host)()
    ups = {"afc": afc.checked(afc.uploader(host), host)}
    downs = {"afc": afc.downloader(stored, out)}
    if cupy := peers.get("cupy"):
        there = cupy.asarray(host)
        ups["cupy"] = lambda: (there.set(host), cupy.cuda.runtime.deviceSynchronize())
        downs["cupy"] = lambda: there.get(out=out)
    if torch := peers.get("torch"):
        source, target = torch.from_numpy(host), torch.from_numpy(out)
        tensor = source.to(afc.device)
        ups["torch"], downs["torch"] = lambda: tensor.copy_(source), lambda: target.copy_(tensor)
    if afc.device == "cpu":
        ups["numpy"] = downs["numpy"] = lambda: np.copyto(out, host)
    out[:] = 0
    afc.require(downs["afc"]())
    if not np.array_equal(out, host):
        raise SystemExit("FAILED: the data changed on the way back")
    calls = SMALL_CALLS if host.size == SMALL_BYTES else 1
    rows = [compare(f"{kind}, {way}", host.size, works, calls)
            for way, works in (("to the device", ups), ("to the host", downs))]  # fmt: skip
    afc.c.afc_release(stored)
    return rows


def loads(afc: Afc, host: np.ndarray, folder: Path, peers: Record) -> list[Record]:
    def placed(values: np.ndarray) -> Any:
        return peers["torch"].from_numpy(values).to(afc.device) if peers.get("torch") else values

    npy, one, many = (folder / name for name in ("a.npy", "a.safetensors", "many.safetensors"))
    small = {f"layers.{i}.weight": host[i : i + TENSOR_BYTES].copy() for i in range(TENSORS)}
    np.save(npy, host)
    save_file({"a": host}, one)
    save_file(small, many)
    load = functools.partial(afc.c.afc_load, afc.context, bytes(npy))
    load_tensor = functools.partial(afc.c.afc_load_tensor, afc.context)
    each = [
        afc.checked(functools.partial(load_tensor, bytes(many), name.encode()), values)
        for name, values in small.items()
    ]

    def load_with_the_package() -> None:
        with safetensors.safe_open(many, "np") as file:
            for name in small:
                placed(file.get_tensor(name))

    trims = afc.device == "cpu"
    rows = [
        compare(name, host.size, {"afc": afc.checked(make, host, trims),
                                  "numpy": lambda: placed(np.load(npy))})
        for name, make in (("afc_load", load),
                           ("afc_load_tensor", functools.partial(load_tensor, bytes(one), b"a")))
    ]  # fmt: skip
    works = {"afc": lambda: [work() for work in each], "safetensors": load_with_the_package}
    return [*rows, compare(f"{TENSORS:,} tensors of 4 KiB", TENSORS * TENSOR_BYTES, works)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="transfers", description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=DEFAULT_BUILD, help="the folder with libafc.so")
    add("--device", help="cpu, cuda or cuda:N (default: $AFC_DEVICE, else the best)")
    add("--threads", type=int, default=0, help="of afc (default: every core)")
    add("--mib", type=int, default=1024, help="the size of the large cases")
    add("--save", type=Path, help="write SAVE.json (default: <build>/results/transfers-<device>)")
    options = parser.parse_args()
    afc = Afc(options.build.resolve() / "libafc.so", options.device, options.threads)
    peers = {name: installed(name) for name in ("cupy", "torch") if afc.device != "cpu"}
    host = np.frombuffer(bytearray(np.random.default_rng(0).bytes(options.mib << 20)), np.uint8)
    rows = copies(afc, "pageable", host, np.ones_like(host), peers)
    if torch := peers.get("torch"):
        pinned = [torch.from_numpy(host).pin_memory().numpy() for _ in range(2)]
        rows += copies(afc, "pinned", pinned[0], pinned[1], peers)
    rows += copies(afc, "1 KiB", host[:SMALL_BYTES], np.ones(SMALL_BYTES, np.uint8), peers)
    with tempfile.TemporaryDirectory() as folder:
        rows += loads(afc, host, Path(folder), peers)

    description = afc.c.afc_description(afc.context).decode()
    print(
        f"transfers, on {afc.device}: {description}", tables.transfers(rows)[0].as_text(), sep="\n"
    )
    run = {"benchmark": "transfers", "version": afc.c.afc_version().decode(), "rows": rows}
    run |= {"device": afc.device, "description": description}
    save = options.save or options.build / "results" / f"transfers-{afc.device.split(':')[0]}"
    save.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{save}.json").write_text(json.dumps(run))


if __name__ == "__main__":
    main()
