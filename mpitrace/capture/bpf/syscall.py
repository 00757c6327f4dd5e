"""The system calls for BPF programs and their maps."""

import contextlib
import ctypes
import errno
import fcntl
import os
import resource
import struct

import numpy as np
from numpy.typing import NDArray

from mpitrace.capture.bpf import links
from mpitrace.capture.bpf.links import ENOTSUPP, LOOKUP, LOOKUP_BATCH, bpf

_CREATE, _UPDATE, _DELETE, _NEXT_KEY, _LOAD, _RAW_TRACEPOINT_OPEN = 0, 2, 3, 4, 5, 17
_SET_BPF = 0x40042408
_SOFTWARE, _BPF_OUTPUT, _SAMPLE_RAW = 1, 10, 1 << 10
_LOG_BYTES = 16 << 20
KPROBE, RAW_TRACEPOINT = 2, 17

Array = NDArray[np.generic]


def create_map(
    name: str, kind: int, key_bytes: int, value_bytes: int, capacity: int, flags: int
) -> int:
    """Raises OSError."""
    shape = kind, key_bytes, value_bytes, capacity, flags
    attributes = struct.pack("5I8x15sx", *shape, name.encode())
    try:
        return bpf(_CREATE, attributes)[0]
    except PermissionError:
        _lift_locked_memory_limit()
        return bpf(_CREATE, attributes)[0]


def load_program(name: str, kind: int, code: bytes, version: int, attach_type: int = 0) -> int:
    """Raises OSError, whose text is the verifier's objection if it had one."""
    texts = [ctypes.create_string_buffer(text) for text in (code, b"GPL")]

    def load(log: NDArray[np.uint8] | None = None) -> int:
        logging = (0, 0, 0) if log is None else (1, log.size, log.ctypes.data)
        program = kind, len(code) // 8, *map(ctypes.addressof, texts)
        details = version, name.encode(), attach_type
        return bpf(_LOAD, struct.pack("IIQQIIQI4x15sx4xI", *program, *logging, *details))[0]

    try:
        return load()
    except PermissionError as error:
        if error.errno == errno.EPERM:
            _lift_locked_memory_limit()
    except OSError:
        pass
    log = np.zeros(_LOG_BYTES - 1, np.uint8)
    try:
        return load(log)
    except OSError as error:
        lines = ctypes.string_at(log.ctypes.data).decode(errors="replace").splitlines()
        reasons = [line for line in lines if line and not line.startswith("processed ")]
        raise OSError(error.errno, reasons[-1] if reasons else error.strerror) from None


def _lift_locked_memory_limit() -> None:
    """Before Linux 5.11, all of a user's programs and maps count against it."""
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)


def allow_descriptors(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def give_program_to_event(event_id: int, program_fd: int) -> int:
    """Opens a tracefs event on ourselves. Raises OSError.

    While the result stays open, the program runs for all processes that the event is open on.
    """
    fd = links.open_trace_event(event_id, os.getpid())
    try:
        fcntl.ioctl(fd, _SET_BPF, program_fd)
    except OSError:
        os.close(fd)
        raise
    return fd


def open_bpf_output(cpu: int) -> int:
    """An event whose buffer takes what programs submit on one CPU. Raises OSError."""
    attributes = struct.pack("IIQQQ32x", _SOFTWARE, 64, _BPF_OUTPUT, 1, _SAMPLE_RAW)
    return links.perf_event_open(attributes, -1, cpu)


def open_raw_tracepoint(name: str, program_fd: int) -> int:
    text = ctypes.create_string_buffer(name.encode())
    return bpf(_RAW_TRACEPOINT_OPEN, struct.pack("QI4x", ctypes.addressof(text), program_fd))[0]


class HashMap:
    """A BPF hash map whose keys and values are numpy records. It does not own the descriptor."""

    def __init__(
        self, fd: int, key: np.dtype[np.generic], value: np.dtype[np.void], capacity: int
    ) -> None:
        self.capacity = capacity
        self.fd = fd
        # Pages that are never filled take no memory.
        self._keys = np.empty(capacity, key)
        self._values = np.empty(capacity, value)
        self._has_batches = True

    def get(self, key: object) -> np.void | None:
        value = np.empty(1, self._values.dtype)
        return value[0] if self._element(LOOKUP, key, value) else None

    def reset(self, key: object) -> None:
        """Stores zeros. Raises OSError if the map is full."""
        self._element(_UPDATE, key, np.zeros(1, self._values.dtype))

    def delete(self, key: object) -> None:
        self._element(_DELETE, key, None)

    def delete_slot(self, slot: int) -> None:
        """Deletes a rank's records, where the key has its slot."""
        keys, _ = self.items()
        for key in keys[keys["slot"] == slot]:
            self.delete(key)

    def store_bytes(self, key: bytes, value: bytes) -> None:
        """Raises OSError if the map is full."""
        self._raw_element(_UPDATE, key, value)

    def delete_bytes(self, key: bytes) -> None:
        self._raw_element(_DELETE, key, b"")

    def items(self) -> tuple[NDArray[np.void], NDArray[np.void]]:
        """All keys and values, valid until the next call."""
        count = self._read_batch() if self._has_batches else self._read_one_by_one()
        return self._keys[:count], self._values[:count]

    def _element(self, command: int, key: object, value: Array | None) -> bool:
        keys = None if key is None else np.array([key], self._keys.dtype)
        addresses = (0 if array is None else array.ctypes.data for array in (keys, value))
        try:
            bpf(command, struct.pack("I4xQQQ", self.fd, *addresses, 0))
        except FileNotFoundError:
            return False
        return True

    def _raw_element(self, command: int, key: bytes, value: bytes) -> None:
        buffer = ctypes.create_string_buffer(key + value)
        at = ctypes.addressof(buffer)
        bpf(command, struct.pack("I4xQQQ", self.fd, at, at + len(key) if value else 0, 0))

    def _read_batch(self) -> int:
        cursor = ctypes.c_uint64()
        arrays = self._keys.ctypes.data, self._values.ctypes.data
        request = struct.pack(
            "QQQQII16x", 0, ctypes.addressof(cursor), *arrays, len(self._keys), self.fd
        )
        try:
            return int(struct.unpack_from("I", bpf(LOOKUP_BATCH, request)[1], 32)[0])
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
            if key.tobytes() not in seen and self._element(LOOKUP, previous, self._values[row:]):
                self._keys[row] = previous
                seen.add(key.tobytes())
        return len(seen)
