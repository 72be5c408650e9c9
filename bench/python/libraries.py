"""The peers: how each library makes an input, runs a formula, waits and counts its memory.

A constructor imports its library, so that a missing one raises ImportError.
"""

import importlib
import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import collective_formulas
from formulas import Formula
from program_formulas import Array
from resident import reset_resident_peak, resident_bytes

Function = Callable[..., Any]
Shape = tuple[int, ...]

DTYPE_NAMES = {
    **{"u8": "uint8", "i8": "int8", "i32": "int32", "i64": "int64"},
    **{"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"},
    "c64": "complex64",
}
IMAGINARY_WEIGHT = 2  # as in harness/check.h


def input_table(seed: int, period: int, ascends: bool, low: float, high: float) -> np.ndarray:
    """The values that an input repeats: the same as in harness/inputs.c."""
    key = (np.arange(period, dtype=np.uint64) + (seed << 32) + 1) * 0x9E3779B97F4A7C15
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9
    key = (key ^ key >> 27) * 0x94D049BB133111EB
    shares = np.arange(period) / period if ascends else ((key ^ key >> 31) >> 40) * 2.0**-24
    return (low + (high - low) * shares).astype(np.float32)


def as_compared(elements: np.ndarray) -> np.ndarray:
    wide = elements.astype(np.complex128 if elements.dtype.kind == "c" else np.float64)
    return wide.real + IMAGINARY_WEIGHT * wide.imag


def host_dtype(dtype: str) -> Any:
    return getattr(
        importlib.import_module("ml_dtypes") if dtype == "bf16" else np, DTYPE_NAMES[dtype]
    )


def namespace(module: Any, erf: Function, dense: Function, **own: Function) -> SimpleNamespace:
    """`own` replaces the functions that the library spells in another way than NumPy."""
    shared = """amax argmax clip concatenate cumsum exp fft floor linalg log maximum mean median
        minimum moveaxis roll searchsorted sqrt stack sum tanh tile where"""
    as_in_numpy = {
        "border": lambda x, rows, columns, mode: module.pad(x, ((rows,) * 2, (columns,) * 2), mode),
        "cast": lambda x, dtype: x.astype(DTYPE_NAMES[dtype]),
        "positions": lambda count, like: module.arange(count, dtype="int32"),
        "rsqrt": lambda x: 1 / module.sqrt(x),
        "variance": module.var,
    }
    named = {name: getattr(module, name) for name in shared.split()}
    as_in_numpy |= collective_formulas.as_in_numpy(module)
    return SimpleNamespace(**named | as_in_numpy | own, erf=erf, dense=dense)


class Unsupported(Exception):
    """The peer has no form for this workload."""


class Peer:
    """What NumPy does, which the other peers adapt."""

    # Compiles slowly, into a disk cache that other processes can fill beforehand.
    rehearses = False

    def __init__(self, on_gpu: bool, threads: int) -> None:
        self.version = np.__version__
        self.xp = namespace(np, self.erf, np.ascontiguousarray)

    @staticmethod
    def erf(x: Array) -> Array:
        return importlib.import_module("scipy.special").erf(x)

    def takes(self, row: str) -> bool:
        return True

    def upload(self, values: np.ndarray, dtype: str) -> Array:
        return values.astype(host_dtype(dtype))

    def repeat(self, table: Array, shape: Shape) -> Array:
        size = math.prod(shape)
        return self.xp.tile(table, (size // len(table) + 1,))[:size].reshape(shape)

    def make_input(self, table: np.ndarray, dtype: str, shape: Shape) -> Array:
        if dtype == "c64":
            table = table + 1j * np.roll(table, -1)
        if math.prod(shape) == len(table):
            return self.upload(table.reshape(shape), dtype)
        return self.repeat(self.upload(table, dtype), shape)

    def arithmetic(self, formula: Formula, reduces: bool) -> Function:
        return partial(formula.arithmetic, self.xp)

    def prepare(self, function: Function, dtype: str) -> Function:
        if dtype != "bf16":
            return function
        narrow = host_dtype(dtype)  # a Python float widens a bf16 of ml_dtypes
        return lambda *inputs: function(*inputs).astype(narrow, copy=False)

    def wait(self, outputs: Any) -> None:
        pass

    def gather(self, array: Array, index: tuple[np.ndarray, ...]) -> np.ndarray:
        return as_compared(np.asarray(array[index]))

    def reset_peak(self) -> None:
        reset_resident_peak()

    def peak_bytes(self) -> int:
        return resident_bytes("VmHWM")

    def added_bytes(self, function: Any, inputs: list[Array], peak_growth: int) -> int:
        """The most memory that a call holds besides its inputs."""
        return peak_growth

    def free_memory(self) -> None:
        pass


class Scipy(Peer):
    """For transforms, which it runs on all the threads."""

    def __init__(self, on_gpu: bool, threads: int) -> None:
        import scipy.fft

        super().__init__(on_gpu, threads)
        self.version = scipy.__version__
        names = ["fft", "rfft2", "irfft2"]
        self.xp.fft = SimpleNamespace(
            **{name: partial(getattr(scipy.fft, name), workers=threads) for name in names}
        )

    def takes(self, row: str) -> bool:
        return row in ("fft", "spectral")


class Numexpr(Peer):
    def __init__(self, on_gpu: bool, threads: int) -> None:
        import numexpr

        import deferred

        super().__init__(on_gpu, threads)
        numexpr.set_num_threads(threads)
        self.version, self.run = numexpr.__version__, deferred.run

    def arithmetic(self, formula: Formula, reduces: bool) -> Function:
        if formula.is_mixed:
            raise Unsupported("numexpr takes arithmetic alone")
        return partial(self.run, formula.arithmetic)


class Cupy(Peer):
    rehearses = True

    def __init__(self, on_gpu: bool, threads: int) -> None:
        import cupy
        import cupyx.scipy.special

        self.cupy, self.version = cupy, cupy.__version__
        self.xp = namespace(cupy, cupyx.scipy.special.erf, cupy.ascontiguousarray)
        self.pool = cupy.get_default_memory_pool()
        self.wait(cupy.arange(8) + 1)  # starts the context and the compiler

    def upload(self, values: np.ndarray, dtype: str) -> Array:
        return self.cupy.asarray(super().upload(values, dtype))

    def wait(self, outputs: Any) -> None:
        self.cupy.cuda.get_current_stream().synchronize()

    def gather(self, array: Array, index: tuple[np.ndarray, ...]) -> np.ndarray:
        # One small copy each, where fancy indexing would compile several kernels.
        elements = [array[tuple(map(int, at))] for at in zip(*index, strict=True)] or [array]
        return as_compared(np.array([element.get() for element in elements]))

    def reset_peak(self) -> None:
        self.free_memory()

    def peak_bytes(self) -> int:
        return int(self.pool.total_bytes())  # the pool only grows

    def free_memory(self) -> None:
        self.pool.free_all_blocks()


class CupyFuse(Cupy):
    def arithmetic(self, formula: Formula, reduces: bool) -> Function:
        if reduces or formula.is_mixed:
            raise Unsupported("cupy.fuse is tried on elementwise rows only")

        def fused(*inputs: Array) -> Any:
            return formula.arithmetic(self.xp, *inputs)

        return self.cupy.fuse(fused)


class Torch(Peer):
    def __init__(self, on_gpu: bool, threads: int) -> None:
        import torch

        if on_gpu and not torch.cuda.is_available():
            raise ImportError("this PyTorch sees no GPU")
        torch.set_num_threads(threads)
        self.torch, self.version, self.on_gpu = torch, torch.__version__, on_gpu
        pad, modes = torch.nn.functional.pad, {"edge": "replicate", "constant": "constant"}
        self.xp = namespace(
            torch,
            torch.erf,
            lambda x: x.contiguous(),
            border=lambda x, m, n, mode: pad(x[None], (n, n, m, m), modes[mode])[0],
            cast=lambda x, dtype: x.to(getattr(torch, DTYPE_NAMES[dtype])),
            positions=lambda n, like: torch.arange(n, dtype=torch.int32, device=like.device),
            rsqrt=torch.rsqrt,
            variance=lambda x, axis: torch.var(x, axis, correction=0),
            **collective_formulas.as_in_torch(torch),
        )
        # Starts the context and the compiler, which are not part of a row's first call.
        sample = self.upload(np.ones(8, np.float32), "f32")
        self.wait(self.prepare(lambda x: x.cos(), "f32")(sample))

    def upload(self, values: np.ndarray, dtype: str) -> Array:
        narrowed = self.torch.from_numpy(values).to(getattr(self.torch, DTYPE_NAMES[dtype]))
        return narrowed.to("cuda" if self.on_gpu else "cpu", copy=True)

    def repeat(self, table: Array, shape: Shape) -> Array:
        return super().repeat(table, shape).detach()  # no longer a view, for the compiler's guards

    def prepare(self, function: Function, dtype: str) -> Function:
        return function

    def wait(self, outputs: Any) -> None:
        if self.on_gpu:
            self.torch.cuda.synchronize()

    def gather(self, array: Array, index: tuple[np.ndarray, ...]) -> np.ndarray:
        elements = array[tuple(map(self.torch.tensor, index))].cpu()
        return as_compared(elements.to(self.torch.complex128).numpy())

    def reset_peak(self) -> None:
        (self.torch.cuda.reset_peak_memory_stats if self.on_gpu else super().reset_peak)()

    def peak_bytes(self) -> int:
        return int(self.torch.cuda.max_memory_allocated()) if self.on_gpu else super().peak_bytes()

    def free_memory(self) -> None:
        self.torch.cuda.empty_cache()


class TorchRepeatable(Torch):
    """For scatters, which give other bits in each run unless PyTorch is asked otherwise."""

    def __init__(self, on_gpu: bool, threads: int) -> None:
        super().__init__(on_gpu, threads)
        self.torch.use_deterministic_algorithms(True)

    def takes(self, row: str) -> bool:
        return row in collective_formulas.SCATTERS


class TorchCompile(Torch):
    rehearses = True

    def takes(self, row: str) -> bool:
        return row not in collective_formulas.UNTRACEABLE["torch.compile"]

    def prepare(self, function: Function, dtype: str) -> Function:
        self.torch.compiler.reset()
        # A rehearsal shares the device, so the launch settings that it tuned must not be kept.
        options = {"autotune_local_cache": False}
        return self.torch.compile(function, dynamic=False, fullgraph=True, options=options)


class Jax(Peer):
    """Touches no device until its first row, since it then takes most of the GPU's memory."""

    def __init__(self, on_gpu: bool, threads: int) -> None:
        import jax
        import jax.scipy.special

        jax.config.update("jax_platforms", "cuda,cpu" if on_gpu else "cpu")
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        jax.config.update("jax_default_matmul_precision", "highest")  # no TF32
        self.jax, self.version, self.backend = jax, jax.__version__, "gpu" if on_gpu else "cpu"
        self.xp = namespace(
            jax.numpy,
            jax.scipy.special.erf,
            lambda x: x,
            rsqrt=jax.lax.rsqrt,
            **collective_formulas.as_in_jax(jax),
        )
        self.jit_repeat = jax.jit(self.traced_repeat, static_argnums=1)
        self.jit_gather = jax.jit(lambda array, index: array[index])

    def takes(self, row: str) -> bool:
        return row not in collective_formulas.UNTRACEABLE["jax"]

    def upload(self, values: np.ndarray, dtype: str) -> Array:
        if dtype == "f64":
            raise Unsupported("JAX's 64-bit types are off")
        # Naming the device stops JAX from falling back to the CPU without a word.
        return self.jax.device_put(super().upload(values, dtype), self.jax.devices(self.backend)[0])

    def traced_repeat(self, table: Array, shape: Shape) -> Array:
        # Only lax takes sizes past 32 bits while JAX's 64-bit types are off.
        lax, size = self.jax.lax, math.prod(shape)
        repeats = size // len(table) + 1
        flat = lax.reshape(lax.broadcast(table, (repeats,)), (repeats * len(table),))
        return lax.reshape(lax.slice(flat, (0,), (size,)), shape)

    def repeat(self, table: Array, shape: Shape) -> Array:
        return self.jit_repeat(table, shape)

    def prepare(self, function: Function, dtype: str) -> Function:
        return self.jax.jit(function)

    def wait(self, outputs: Any) -> None:
        self.jax.block_until_ready(outputs)

    def gather(self, array: Array, index: tuple[np.ndarray, ...]) -> np.ndarray:
        narrow_index = tuple(axis.astype(np.int32) for axis in index)
        return as_compared(np.asarray(self.jit_gather(array, narrow_index)))

    def added_bytes(self, function: Any, inputs: list[Array], peak_growth: int) -> int:
        # JAX's pool has no high-water mark that can be reset, but its compiler knows the answer.
        plan = function.lower(*inputs).compile().memory_analysis()
        return int(plan.output_size_in_bytes + plan.temp_size_in_bytes)


PEERS: dict[str, type[Peer]] = {
    "numpy": Peer,
    "scipy": Scipy,
    "numexpr": Numexpr,
    "torch": Torch,
    "torch.repeatable": TorchRepeatable,
    "torch.compile": TorchCompile,
    "jax": Jax,
    "cupy": Cupy,
    "cupy.fuse": CupyFuse,
}
GPU_PEERS = ["torch.compile", "jax", "cupy.fuse", "cupy", "torch", "torch.repeatable"]
CPU_PEERS = ["torch.compile", "jax", "numexpr", "numpy", "scipy", "torch"]
