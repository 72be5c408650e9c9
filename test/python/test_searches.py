"""argmax and argmin along long rows, and the early exits of reductions of bools."""

import ctypes as ct
import mmap

import numpy as np
import pytest

from binding import Context, Error, Status, libc
from differential import assert_same
from dtypes import NUMPY, sample

LENGTH = 3_000_017  # long enough to be split
PLACES = [0, 1, 1023, 1024, 70_001, LENGTH // 2, LENGTH - 1]
NO_ACCESS = 0


@pytest.mark.parametrize("dtype", ["i8", "u16"])
@pytest.mark.parametrize("op", ["argmax", "argmin"])
def test_the_first_of_many_ties_wins(xp, op, dtype):
    x = sample(dtype, (3, 5003), "whole", 0)
    x[1], x[2] = np.iinfo(NUMPY[dtype]).min, np.iinfo(NUMPY[dtype]).max
    for view in lambda a: a, lambda a: a[:, ::-1]:
        assert_same(xp.call(op, view(xp.asarray(x)), (1,), False).numpy(), getattr(view(x), op)(1))
    for rows in x, x[:1].repeat(3, 0):
        transposed = xp.matrix_transpose(xp.asarray(rows))
        assert xp.call(op, transposed, None, False).numpy() == getattr(rows.T, op)()


@pytest.mark.parametrize("op", ["any", "argmax", "all", "argmin"])
def test_one_element_decides_its_own_row(op):
    x = np.zeros((2, LENGTH), bool)
    with Context(threads=3) as xp:
        for place in PLACES:
            x[:] = False
            x[place % 2, place::900_001] = True
            flags = x if op in ("any", "argmax") else ~x
            got = xp.call(op, xp.asarray(flags), (1,), False).numpy()
            assert_same(got, getattr(flags, op)(1))


@pytest.mark.parametrize(("op", "result"), [("any", True), ("argmax", 5000)])
def test_what_follows_the_deciding_element_goes_unread(op, result):
    flags = np.frombuffer(mmap.mmap(-1, 1 << 24), bool)
    flags[5000] = True
    readable = 1 << 16
    address, rest = ct.c_void_p(flags.ctypes.data + readable), ct.c_size_t(flags.size - readable)
    assert not libc.mprotect(address, rest, NO_ACCESS)
    with Context("cpu", threads=1) as xp:
        window = xp.wrap(flags.ctypes.data, "bool", flags.shape, flags.strides)
        assert xp.call(op, window, None, False).numpy() == result


def test_an_index_is_checked_after_the_deciding_element(xp):
    indices = np.zeros(100_000, np.int32)
    indices[-1] = 2
    taken = xp.take(xp.asarray([True, False]), xp.asarray(indices), 0, "raise")
    with pytest.raises(Error) as failure:
        xp.any(taken, None, False).numpy()
    assert failure.value.status == Status.INDEX
