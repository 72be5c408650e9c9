"""The little of libafc that the Python benchmarks call themselves."""

import ctypes as ct
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from results import Record

Work = Callable[[], Any]
AFC_U8, AFC_OPTION_THREADS = 5, 4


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

    def facts(self, benchmark: str) -> Record:
        """What a saved run begins with."""
        facts = {"benchmark": benchmark, "version": self.c.afc_version().decode()}
        description = self.c.afc_description(self.context).decode()
        return facts | {"device": self.device, "description": description}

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
