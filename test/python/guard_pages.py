"""Host memory next to pages that fault, so that an access outside a window stops the test."""

import ctypes as ct
import mmap

import numpy as np

from binding import libc
from dtypes import NAME

NO_ACCESS = 0


def guarded_rows(xp, values, at_end):
    """A window whose rows each start or end at a page that cannot be touched."""
    rows, length = values.shape
    pages = np.frombuffer(mmap.mmap(-1, (2 * rows + 1) * mmap.PAGESIZE), values.dtype)
    pages = pages.reshape(2 * rows + 1, -1)
    view = pages[1::2, -length:] if at_end else pages[1::2, :length]
    view[:] = values
    for page in pages[::2]:
        assert not libc.mprotect(ct.c_void_p(page.ctypes.data), mmap.PAGESIZE, NO_ACCESS)
    return xp.wrap(view.ctypes.data, NAME[values.dtype], view.shape, view.strides), view
