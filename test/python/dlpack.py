"""Python's DLPack protocol on top of afc_from_dlpack and afc_to_dlpack.

Each exchange notes when its deleter runs. For a peer that knows only the unversioned struct, the
tensor is moved between the two structs.
"""

import ctypes as ct

from binding import Error, Status

READ_ONLY = 1
VERSIONED, UNVERSIONED = b"dltensor_versioned", b"dltensor"
USED = {VERSIONED: b"used_dltensor_versioned", UNVERSIONED: b"used_dltensor"}
Deleter = ct.CFUNCTYPE(None, ct.c_void_p)
# What C code may point to for the rest of the process.
pinned = []


class Tensor(ct.Structure):
    _fields_ = [
        ("data", ct.c_void_p),
        ("device", ct.c_int32 * 2),
        ("ndim", ct.c_int32),
        ("code", ct.c_uint8),
        ("bits", ct.c_uint8),
        ("lanes", ct.c_uint16),
        ("shape", ct.POINTER(ct.c_int64)),
        ("strides", ct.POINTER(ct.c_int64)),
        ("byte_offset", ct.c_uint64),
    ]


class Versioned(ct.Structure):
    _fields_ = [
        ("version", ct.c_uint32 * 2),
        ("manager", ct.c_void_p),
        ("deleter", ct.c_void_p),
        ("flags", ct.c_uint64),
        ("tensor", Tensor),
    ]


class Unversioned(ct.Structure):
    _fields_ = [("tensor", Tensor), ("manager", ct.c_void_p), ("deleter", ct.c_void_p)]


def python_api(name, result, *parameters):
    return ct.PYFUNCTYPE(result, *parameters)((name, ct.pythonapi))


new_capsule = python_api("PyCapsule_New", ct.py_object, ct.c_void_p, ct.c_char_p, ct.c_void_p)
capsule_name = python_api("PyCapsule_GetName", ct.c_char_p, ct.py_object)
capsule_pointer = python_api("PyCapsule_GetPointer", ct.c_void_p, ct.py_object, ct.c_char_p)
rename_capsule = python_api("PyCapsule_SetName", ct.c_int, ct.py_object, ct.c_char_p)


class Exchange:
    deletions = 0

    def hand_on(self, original, kind):
        """The tensor of `original` in a struct of `kind`, whose deleter counts and passes on."""
        # PYFUNCTYPE holds the interpreter lock, which some peers' deleters need.
        delete = ct.PYFUNCTYPE(None, ct.c_void_p)(original.deleter)

        def on_delete(_):
            delete(ct.addressof(original))
            self.deletions += 1

        if kind is type(original):
            self.managed = kind.from_buffer_copy(original)
        else:
            self.managed = kind(tensor=original.tensor, version=(1, 0))
        deleter = Deleter(on_delete)
        self.managed.deleter = ct.cast(deleter, ct.c_void_p)
        pinned.append((self.managed, deleter))
        return ct.addressof(self.managed)


class Import(Exchange):
    """Takes a peer's finished array. `managed` may be edited before `into` is called."""

    def __init__(self, source):
        capsule = source.__dlpack__(max_version=(1, 0))
        name = capsule_name(capsule)
        kind = Versioned if name == VERSIONED else Unversioned
        self.hand_on(kind.from_address(capsule_pointer(capsule, name)), Versioned)
        rename_capsule(capsule, USED[name])

    def into(self, xp):
        return xp.from_dlpack(ct.addressof(self.managed))


class Export(Exchange):
    """An afc array for one call of a peer's from_dlpack."""

    def __init__(self, array):
        address = array.xp.to_dlpack(array)
        if not address:
            raise Error(Status.ARGUMENT)
        array.xp.sync()  # so it is ready on whichever stream the peer names
        self.original = Versioned.from_address(address)

    def __dlpack_device__(self):
        return tuple(self.original.tensor.device)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        versioned = max_version is not None and max_version[0] >= 1
        kind, name = (Versioned, VERSIONED) if versioned else (Unversioned, UNVERSIONED)
        return new_capsule(self.hand_on(self.original, kind), name, None)
