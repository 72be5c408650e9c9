"""afc loads what NumPy saves and the reverse, and a file that cannot be used gets a clear error."""

import io
import resource
import signal

import numpy as np
import pytest
from numpy.lib import format as npy

from binding import Error, Status
from differential import assert_same
from dtypes import NUMPY, NUMPY_DTYPES, sample

SHAPES = [(), (3,), (0, 3), (2, 3), (4, 1, 5), (1, 2) * 8]
KINDS = {np.longlong, np.ulonglong, np.complex64, np.complex128}
KINDS |= {NUMPY[name].type for name in NUMPY_DTYPES}
SIX_FLOATS = np.arange(6, dtype="<f4").tobytes()


def saved(values, write=np.save):
    buffer = io.BytesIO()
    write(buffer, values)
    return buffer.getvalue()


def handmade(header, data=SIX_FLOATS, alignment=64):
    header += " " * (-(len(header) + 11) % alignment) + "\n"
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


def header(descr="<f4", shape="(2, 3)"):
    return f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}"


USABLE = {
    "long integers": handmade(header(shape="(2L, 3L)")),
    "keys in another order": handmade("{'shape': (3, 2), 'fortran_order': True, 'descr': '<f4'}"),
    "double quotes": handmade(header().replace("'", '"')),
    "16-byte alignment": handmade(header() + " " * 7, alignment=16),
    "bool bytes above 1": handmade(header("|b1"), bytes([0, 1, 2, 128, 255, 0])),
    "unicode strings": handmade(header().replace("'descr': '", "u'descr': u'")),
    "bytes after the data": handmade(header()) + b"more",
}
# The file, and a pattern for the cause that the message must name.
UNUSABLE = {
    "empty": (b"", "short|empty|not a"),
    "cut in the header": (saved(np.ones(3))[:30], "short"),
    "cut in the data": (saved(np.ones(3))[:-1], "short|bytes"),
    "objects": (saved(np.array([{}, None])), "object"),
    "records": (saved(np.zeros(2, "i4, f4")), "record|structured"),
    "long complex": (saved(np.ones(2, np.clongdouble)), "dtype"),
    "strings": (saved(np.array(["a"])), "U1|string|text"),
    "archive": (saved(np.ones(2), np.savez), "npz"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:1\nsize 9\n", "Git LFS"),
    "larger than the file": (handmade(header(shape=f"({2**40},)")), "short|bytes"),
    "17 dimensions": (saved(np.ones((1,) * 17)), "dimensions"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "an array's file.npy"


def assert_loads_as_numpy(xp, path):
    want = np.load(path)
    want = want.view(np.uint8) != 0 if want.dtype == bool else want
    assert_same(xp.load(path).numpy(), want.astype(want.dtype.newbyteorder("=")))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_afc_loads_what_numpy_saves(xp, path, dtype):
    for shape in SHAPES:
        values = sample(dtype, shape, "bits", 1)
        swapped = values.astype(values.dtype.newbyteorder(">"))
        for version, variant in enumerate([values, swapped, values], 1):
            with open(path, "wb") as file:
                npy.write_array(file, variant, (version, 0))
            assert_loads_as_numpy(xp, path)
    np.save(path, np.asfortranarray(sample(dtype, (4, 3, 5), "bits", 1)))
    assert_loads_as_numpy(xp, path)


@pytest.mark.filterwarnings("ignore:Reading `.npy` or `.npz` file required additional")
@pytest.mark.parametrize("name", USABLE)
def test_unusual_files(xp, path, name):
    path.write_bytes(USABLE[name])
    assert_loads_as_numpy(xp, path)


def test_every_spelling_of_a_dtype(xp, path):
    codes = [order + code for code in "?bBhHiIlLqQnNpPefdFD" for order in ("", "<", ">", "=")]
    names = [
        name for name, kind in np.sctypeDict.items() if isinstance(name, str) and kind in KINDS
    ]
    assert "float32" in names
    for descr in codes + names:
        path.write_bytes(handmade(header(descr), bytes(range(96))))
        assert_loads_as_numpy(xp, path)


def test_large_files_of_the_other_byte_order(xp, path):
    for dtype in "u2", "c8", "f8":
        np.save(path, np.arange(2**21 + 3).astype(f">{dtype}"))
        assert_loads_as_numpy(xp, path)


@pytest.mark.parametrize("name", UNUSABLE)
def test_unusable_files(xp, path, name):
    contents, cause = UNUSABLE[name]
    path.write_bytes(contents)
    with pytest.raises(Error) as refusal:
        xp.load(path)
    refusal.match(f"(?!.*file.npy).*({cause})")  # the path holds the test's name
    assert xp.get_counter("bytes_peak") == 0


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_numpy_loads_what_afc_saves(xp, path, dtype):
    for shape in SHAPES:
        values = sample(dtype, shape, "bits", 1)
        xp.save(xp.asarray(values), path)
        assert_same(np.load(path), values)


def test_saving_an_expression_of_a_window(xp, path):
    host = np.arange(12, dtype=NUMPY["i32"])
    window = xp.window(host.reshape(3, 4).T)
    for array, want in (window, 1), (window * 2, 2):
        xp.save(array, path)
        assert_same(np.load(path), host.reshape(3, 4).T * want)


def test_a_failed_save_leaves_the_old_file(xp, path):
    np.save(path, np.arange(3))
    before, large = path.read_bytes(), xp.asarray(np.ones(2**20))
    with pytest.raises(Error, match="afc_astype"):
        xp.save(xp.ones("bf16", (3,)), path)

    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN  # so a write past the limit fails
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(Error) as refusal:
            xp.save(large, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert refusal.value.status == Status.FILE
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
