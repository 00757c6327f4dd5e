"""The bpf system call, for what BCC has no call for, or makes too slowly."""

import ctypes
import errno
import os
import platform
import struct

import numpy as np
from numpy.typing import NDArray

_NUMBER = {"x86_64": 321, "aarch64": 280}.get(platform.machine(), -1)
_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_long)
_libc.syscall.restype = ctypes.c_long

_LOOKUP, _UPDATE, _DELETE, _NEXT_KEY = 1, 2, 3, 4
_RAW_TRACEPOINT_OPEN, _LOOKUP_BATCH = 17, 24
# The kernel's own "not supported", which is not in errno.h.
ENOTSUPP = 524

Array = NDArray[np.generic]


def bpf(command: int, attributes: bytes) -> tuple[int, bytes]:
    """Returns the result and the attributes as the kernel left them. Raises OSError."""
    buffer = ctypes.create_string_buffer(attributes, len(attributes))
    result = _libc.syscall(_NUMBER, command, buffer, len(attributes))
    number = ctypes.get_errno()
    # A batch that reaches the end of the map reports that as an error.
    if result < 0 and (command, number) != (_LOOKUP_BATCH, errno.ENOENT):
        raise OSError(number, "not supported" if number == ENOTSUPP else os.strerror(number))
    return result, buffer.raw


def open_raw_tracepoint(name: str, program_fd: int) -> int:
    text = ctypes.create_string_buffer(name.encode())
    return bpf(_RAW_TRACEPOINT_OPEN, struct.pack("QI4x", ctypes.addressof(text), program_fd))[0]


class HashMap:
    """A BPF hash map whose keys and values are numpy records. BCC owns the descriptor."""

    def __init__(
        self, fd: int, key: np.dtype[np.generic], value: np.dtype[np.void], capacity: int
    ) -> None:
        self._fd = fd
        # Pages that are never filled take no memory.
        self._keys = np.empty(capacity, key)
        self._values = np.empty(capacity, value)
        self._has_batches = True

    def get(self, key: object) -> np.void | None:
        value = np.empty(1, self._values.dtype)
        return value[0] if self._element(_LOOKUP, key, value) else None

    def reset(self, key: object) -> None:
        """Stores zeros. Raises OSError if the map is full."""
        self._element(_UPDATE, key, np.zeros(1, self._values.dtype))

    def delete(self, key: object) -> None:
        self._element(_DELETE, key, None)

    def items(self) -> tuple[NDArray[np.void], NDArray[np.void]]:
        """All keys and values, valid until the next call."""
        count = self._read_batch() if self._has_batches else self._read_one_by_one()
        return self._keys[:count], self._values[:count]

    def _element(self, command: int, key: object, value: Array | None) -> bool:
        keys = None if key is None else np.array([key], self._keys.dtype)
        addresses = (0 if array is None else array.ctypes.data for array in (keys, value))
        try:
            bpf(command, struct.pack("I4xQQQ", self._fd, *addresses, 0))
        except FileNotFoundError:
            return False
        return True

    def _read_batch(self) -> int:
        cursor = ctypes.c_uint64()
        arrays = self._keys.ctypes.data, self._values.ctypes.data
        request = struct.pack(
            "QQQQII16x", 0, ctypes.addressof(cursor), *arrays, len(self._keys), self._fd
        )
        try:
            return int(struct.unpack_from("I", bpf(_LOOKUP_BATCH, request)[1], 32)[0])
        except OSError as error:
            if error.errno not in (errno.EINVAL, ENOTSUPP):
                raise
        self._has_batches = False
        return self._read_one_by_one()

    def _read_one_by_one(self) -> int:
        # The walk starts again from the top when the key that it stands on is deleted.
        seen: set[bytes] = set()
        key, previous = np.empty(1, self._keys.dtype), None
        for _ in range(4 * len(self._keys)):
            if len(seen) == len(self._keys) or not self._element(_NEXT_KEY, previous, key):
                break
            previous, row = key[0].copy(), len(seen)
            if key.tobytes() not in seen and self._element(_LOOKUP, previous, self._values[row:]):
                self._keys[row] = previous
                seen.add(key.tobytes())
        return len(seen)
