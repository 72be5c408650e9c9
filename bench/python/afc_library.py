"""The little of libafc that the Python benchmarks call themselves."""

import ctypes as ct
from pathlib import Path
from typing import Any

import numpy as np

from problems import DTYPES, Shape
from results import Record

OPTIONS = "index_bits plain_division scalar_access fast_math threads".split()
COUNTERS = "launches compiles in_use reserved peak_bytes index_bits handles plans".split()
TOO_BIG = (5, 6)  # AFC_ERROR_LIMIT and AFC_ERROR_MEMORY


class Handle(ct.Structure):
    """An array or a scope."""

    _fields_ = [("opaque", ct.c_uint64 * 2)]


class Dims(ct.Structure):
    _fields_ = [("count", ct.c_int), ("at", ct.c_int64 * 16)]


class Skipped(Exception):
    """The row is too big for the device, or a peer has no form of it."""


class Afc:
    def __init__(self, library: Path, device: str | None, threads: int) -> None:
        self.c = ct.CDLL(str(library.resolve()), ct.RTLD_GLOBAL)
        for result, names in (
            (
                Handle,
                "from_host load load_tensor expr float int full scope_begin placeholder compile",
            ),
            (ct.c_char_p, "last_error device description version"),
            (ct.c_int64, "get_option get_counter"),
            (ct.c_void_p, "open"),
            (Dims, "shape"),
        ):
            for name in names.split():
                getattr(self.c, f"afc_{name}").restype = result
        self.context = ct.c_void_p(self.c.afc_open(device and device.encode()))
        self.require(not self.context)
        self.set_options(threads=threads or None)
        self.device = self.c.afc_device(self.context).decode()

    def require(self, status: int) -> None:
        if status:
            raise (Skipped if status in TOO_BIG else RuntimeError)(self.c.afc_last_error().decode())

    def set_options(self, **values: int | None) -> None:
        for name, value in values.items():
            if value is not None:
                option = OPTIONS.index(name)
                self.require(self.c.afc_set_option(self.context, option, ct.c_int64(value)))

    def counters(self) -> dict[str, int]:
        return {name: self.c.afc_get_counter(self.context, i) for i, name in enumerate(COUNTERS)}

    def facts(self) -> Record:
        """What a saved run begins with."""
        facts = {name: self.c.afc_get_option(self.context, i) for i, name in enumerate(OPTIONS)}
        facts["description"] = self.c.afc_description(self.context).decode()
        return facts | {"version": self.c.afc_version().decode(), "device": self.device}

    def expr(self, text: str, *arrays: Handle) -> Any:
        operands = (Handle * len(arrays))(*arrays)
        return self.c.afc_expr(text.encode(), ct.c_size_t(len(arrays)), operands)

    def upload(self, host: np.ndarray) -> Any:
        dtype = list(DTYPES.values()).index(host.dtype.name)
        shape = Dims(host.ndim, host.shape)
        return self.c.afc_from_host(self.context, ct.c_void_p(host.ctypes.data), dtype, shape)

    def download(self, array: Handle, host: np.ndarray) -> np.ndarray:
        self.require(
            self.c.afc_to_host(array, ct.c_void_p(host.ctypes.data), ct.c_size_t(host.nbytes))
        )
        return host

    def form(self, array: Handle) -> tuple[str, Shape]:
        """The dtype and the shape."""
        dims = self.c.afc_shape(array)
        return list(DTYPES)[self.c.afc_dtype_of(array)], tuple(dims.at[: dims.count])
