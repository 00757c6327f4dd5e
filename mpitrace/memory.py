"""Stops work on a large profile a little before memory runs out.

At the limit itself, CPython can loop for ever as it fails to allocate what an exception needs, and
a control group kills the process without a word.
"""

import contextlib
import errno
import gc
import math
import os
import resource
import signal
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from mpitrace.errors import MpitraceError

_CHECK_SECONDS = 0.01
_UNWIND_SECONDS = 0.5
# More than is allocated in small pieces between two checks.
_RESERVE_BYTES = 6 << 20
# The most that loading a library or starting a thread asks for.
_LARGEST_MAPPING_BYTES = 256 << 20
# What importing numpy maps. Without that much, its BLAS ends the process.
_NUMPY_BYTES = 90 << 20
_PAGE_BYTES = resource.getpagesize()
# For each version of control groups: the root, the limit, the usage, and the droppable part of it.
_CGROUP_FILES = {
    "": ("/sys/fs/cgroup", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "/sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}
_is_callers_process = ContextVar("is_callers_process", default=False)


class OutOfMemoryError(MpitraceError):
    def __init__(self) -> None:
        super().__init__(
            "there is not enough memory.",
            "Raise the limit (`ulimit -v`, or the job's --mem), use a larger machine, or give "
            "fewer nodes' files at a time.",
        )


class _ImportCheck:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "numpy" and _own_memory()[0] < _NUMPY_BYTES:
            raise MemoryError


@contextlib.contextmanager
def memory_guard() -> Iterator[None]:
    """Raises MemoryError in the main thread."""
    # numpy's BLAS, which is never called, maps buffers for each core.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    resident_limit = 0.0

    def check(*_: object) -> None:
        nonlocal resident_limit
        address_room, resident = _own_memory()
        if resident > resident_limit:
            resident_limit = resident + physical_room() - _RESERVE_BYTES
        if address_room < _RESERVE_BYTES or resident > resident_limit:
            signal.setitimer(signal.ITIMER_PROF, _UNWIND_SECONDS, _CHECK_SECONDS)
            raise MemoryError

    sys.meta_path.insert(0, import_check := _ImportCheck())
    before = signal.signal(signal.SIGPROF, check)
    signal.setitimer(signal.ITIMER_PROF, _CHECK_SECONDS, _CHECK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
        sys.meta_path.remove(import_check)


def is_for_want_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    # These do not say why a library could not be mapped, or a thread not started.
    is_vague = type(error) in (ImportError, RuntimeError, SystemError)
    return is_vague and _own_memory()[0] < _LARGEST_MAPPING_BYTES


def _own_memory() -> tuple[float, int]:
    """The bytes that `ulimit -v` and `-d` leave, and the resident ones that no file backs."""
    try:
        pages = Path("/proc/self/statm").read_bytes().split()
    except OSError:
        return math.inf, 0
    size, resident, shared, _, _, data, _ = (int(each) * _PAGE_BYTES for each in pages)
    used = {resource.RLIMIT_AS: size, resource.RLIMIT_DATA: data}
    limits = ((resource.getrlimit(kind)[0], amount) for kind, amount in used.items())
    rooms = (limit - amount for limit, amount in limits if limit != resource.RLIM_INFINITY)
    return min(rooms, default=math.inf), resident - shared


def physical_room() -> float:
    """The least that the machine has left, or any control group that holds this process."""
    return min(_physical_rooms())


def _physical_rooms() -> Iterator[float]:
    yield math.inf
    with contextlib.suppress(OSError, KeyError):
        machine = _numbers(Path("/proc/meminfo"))
        yield (machine["MemAvailable:"] + machine["SwapFree:"]) * 1024
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in _CGROUP_FILES:
                yield from _cgroup_room(Path(name), *_CGROUP_FILES[controller])


def _cgroup_room(
    name: Path, root: str, limit: str, usage: str, caches: tuple[str, ...]
) -> Iterator[int]:
    for group in (Path(f"{root}{each}") for each in (name, *name.parents)):
        with contextlib.suppress(OSError, ValueError, KeyError):
            room = int((group / limit).read_text()) - int((group / usage).read_text())
            statistics = _numbers(group / "memory.stat")
            yield room + sum(statistics[each] for each in caches)


def _numbers(path: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, path.read_text().splitlines())}


@contextlib.contextmanager
def collector_paused(freeze: bool = False) -> Iterator[None]:
    """For work that makes millions of objects and no garbage. `freeze` exempts them for good."""
    if _is_callers_process.get():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if freeze:
            gc.freeze()
        gc.enable()


@contextlib.contextmanager
def collector_untouched() -> Iterator[None]:
    """For the Python API, whose caller owns the garbage collector's settings."""
    token = _is_callers_process.set(True)
    try:
        yield
    finally:
        _is_callers_process.reset(token)
