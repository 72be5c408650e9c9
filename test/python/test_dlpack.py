"""DLPack both ways, without a copy, against NumPy and against each other peer that is installed."""

import ctypes as ct
import gc
import os
import time
from types import SimpleNamespace as Peer

import numpy as np
import pytest

from binding import Context, Error, Status
from differential import assert_same
from dlpack import READ_ONLY, Export, Import
from dtypes import BF16, DTYPES, NUMPY_DTYPES, sample

VIEWS = [lambda a: a.T, lambda a: a[1:, 1::2], lambda a: a[2, 3:4], lambda a: a[::-1, ::-2]]


def numpy_peer(cuda):
    if cuda:
        pytest.skip("NumPy has no GPU arrays")
    return Peer(
        dtypes=NUMPY_DTYPES,
        views=VIEWS,
        writable=True,
        upload=np.array,
        download=np.array,
        address=lambda array: array.ctypes.data,
        from_dlpack=np.from_dlpack,
        wait=lambda array: None,
    )


def torch_peer(cuda):
    torch = pytest.importorskip("torch")
    if cuda and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")

    def upload(values):
        raw = torch.from_numpy(values.view(np.uint8).copy()).to("cuda" if cuda else "cpu")
        return raw.view(getattr(torch, values.dtype.name))

    def download(tensor):
        name = str(tensor.dtype).removeprefix("torch.")
        return tensor.view(torch.uint8).cpu().numpy().view(BF16 if name == "bfloat16" else name)

    return Peer(
        dtypes=DTYPES,
        views=VIEWS[:-1],  # it has no negative strides
        writable=True,
        upload=upload,
        download=download,
        address=lambda tensor: tensor.data_ptr(),
        from_dlpack=torch.from_dlpack,
        wait=lambda tensor: cuda and torch.cuda.synchronize(),
    )


def cupy_peer(cuda):
    if not cuda:
        pytest.skip("CuPy has no CPU arrays")
    cupy = pytest.importorskip("cupy")
    return Peer(
        dtypes=NUMPY_DTYPES,
        views=VIEWS,
        writable=True,
        upload=cupy.asarray,
        download=cupy.asnumpy,
        address=lambda array: array.data.ptr,
        from_dlpack=cupy.from_dlpack,
        wait=lambda array: cupy.cuda.runtime.deviceSynchronize(),
    )


def jax_peer(cuda):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # other workers share the card
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    if cuda and jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    device = jax.devices("gpu" if cuda else "cpu")[0]
    return Peer(
        dtypes=DTYPES,
        views=[],  # its slices are copies
        writable=False,
        upload=lambda values: jax.device_put(values.copy(), device),
        download=np.array,
        address=lambda array: array.unsafe_buffer_pointer(),
        from_dlpack=jax.dlpack.from_dlpack,
        wait=jax.block_until_ready,
    )


def take(peer, array):
    peer.wait(array)
    return Import(array)


def check_import(peer, dtype):
    values = sample(dtype, (5, 8), "real", 1)
    with Context() as xp:
        theirs = peer.upload(values)
        exchange = take(peer, theirs)
        ours = exchange.into(xp)
        assert xp.data(ours) == peer.address(theirs)
        del theirs
        peer.wait(peer.upload(np.zeros_like(values)))  # would reuse the memory, were it free
        assert_same(ours.numpy(), values)
        assert exchange.deletions == 0
    assert exchange.deletions == 1


def check_export(peer, dtype):
    values = sample(dtype, (5, 8), "real", 2)
    with Context() as xp:
        ours = xp.asarray(values)
        exchange = Export(ours)
        assert exchange.original.flags & READ_ONLY
        theirs = peer.from_dlpack(exchange)
        assert peer.address(theirs) == xp.data(ours)
    assert_same(peer.download(theirs), values)  # it outlives the context
    assert exchange.deletions == 0
    del theirs
    deadline = time.monotonic() + 10  # a peer may free on another thread
    while not exchange.deletions and time.monotonic() < deadline:
        gc.collect()
    assert exchange.deletions == 1


def check_expressions(peer):
    """Reads the peer's strided views, hands a result back, and writes into the peer's memory."""
    values = sample("f32", (5, 8), "real", 3)
    with Context() as xp:
        theirs = peer.upload(values)
        for view in peer.views:
            assert_same((take(peer, view(theirs)).into(xp) + 1).numpy(), view(values) + 1)
        ours = take(peer, theirs).into(xp)
        assert_same(peer.download(peer.from_dlpack(Export(ours.T * 2))), values.T * 2)
        if peer.writable:
            xp.eval_into(ours, ours[::-1] * 2)
            xp.sync()
            assert_same(peer.download(theirs), values[::-1] * 2)


# One test a peer, so that only one worker pays for importing each.
@pytest.mark.parametrize("make_peer", [torch_peer, numpy_peer, jax_peer, cupy_peer])
def test_exchange(xp, make_peer):
    peer = make_peer(xp.is_cuda)
    check_expressions(peer)
    for dtype in peer.dtypes:
        print(dtype)
        check_import(peer, dtype)
        check_export(peer, dtype)


@pytest.fixture
def cpu():
    with Context("cpu") as context:
        yield context


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (1, 2) * 8], ids=str)
def test_numpy_round_trip_of_odd_shapes(cpu, shape):
    values = sample("i16", shape, "real", 1)
    back = np.from_dlpack(Export(Import(values).into(cpu)))
    assert not (back.size and back.flags.writeable)
    assert_same(back, values)


def test_null_strides_and_a_byte_offset(cpu):
    values = np.arange(9, dtype=np.float32)
    exchange = Import(values[:6].reshape(2, 3))
    exchange.managed.tensor.strides = ct.POINTER(ct.c_int64)()
    exchange.managed.tensor.byte_offset = 12
    assert_same(exchange.into(cpu).numpy(), values[3:].reshape(2, 3))


def test_a_read_only_array_cannot_be_written(cpu):
    values = np.zeros(4)
    values.flags.writeable = False
    with pytest.raises(Error) as refusal:
        cpu.eval_into(Import(values).into(cpu), 1.0)
    assert refusal.value.status == Status.ARGUMENT
    assert not values.any()


@pytest.mark.parametrize(
    ("values", "major", "cause"),
    [(np.ones(2), 2, "version"), (np.ones((1,) * 17), 1, "dim")],
)
def test_a_refused_tensor_is_still_deleted(cpu, values, major, cause):
    exchange = Import(values)
    exchange.managed.version[0] = major
    with pytest.raises(Error, match=cause):
        exchange.into(cpu)
    assert exchange.deletions == 1
