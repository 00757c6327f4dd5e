"""Asks py-spy for the Python stacks of a process, which keeps running meanwhile."""

import contextlib
import os
import platform
import subprocess
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec

from mpitrace.bundle import bundle_root
from mpitrace.stacks.python import PythonFrame, python_frame
from mpitrace.target import procfs
from mpitrace.target.background import ReaderThreads
from mpitrace.target.process import ProcessKey

# By thread ID, innermost first.
PythonStacks = Mapping[int, tuple[PythonFrame, ...]]

# It ends itself sooner, unless it is stuck in the kernel. See native/unwind/as_owner_main.c.
_SECONDS = 6.0
_ROUND_SECONDS = 10.0
_MAX_THREADS = 1024
# Where glibc's struct pthread has the thread's ID.
_PTHREAD_TID = 720 if platform.machine() == "x86_64" else 208

_readers = ReaderThreads()


class _Frame(msgspec.Struct):
    name: str
    filename: str
    line: int
    # Which of these marks a frame that C code called depends on Python's version.
    is_entry: bool
    is_shim_entry: bool


class _Thread(msgspec.Struct):
    thread_id: Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
    os_thread_id: int | None
    frames: list[_Frame]


class PythonReader:
    """Remembers which processes it could read. For one thread at a time."""

    def __init__(self) -> None:
        self._has_worked: dict[ProcessKey, bool] = {}
        self._too_slow: set[ProcessKey] = set()

    def read(self, keys: Sequence[ProcessKey]) -> dict[ProcessKey, PythonStacks]:
        """Leaves out those that cannot be read, or not in time."""
        deadline = time.monotonic() + _ROUND_SECONDS
        with ThreadPoolExecutor(len(os.sched_getaffinity(0)), "python") as pool:
            found = pool.map(lambda key: self._read(key, deadline), keys)
        return {key: stacks for key, stacks in zip(keys, found, strict=True) if stacks}

    def is_unreadable(self, key: ProcessKey) -> bool:
        return not self._has_worked.get(key, True)

    def _read(self, key: ProcessKey, deadline: float) -> PythonStacks:
        # Frames that change while they are being read make py-spy give up.
        for _ in range(2):
            started = time.monotonic()
            if key in self._too_slow or started > deadline:
                break
            with contextlib.suppress(OSError, subprocess.TimeoutExpired, msgspec.MsgspecError):
                if (stacks := _stacks(key.pid)) and procfs.is_running(key):
                    self._has_worked[key] = True
                    return stacks
            self._has_worked.setdefault(key, False)
            if time.monotonic() - started > _SECONDS / 2:
                self._too_slow.add(key)
        return {}


def _stacks(pid: int) -> PythonStacks:
    threads = msgspec.json.decode(_dump(pid), type=list[_Thread])
    tids = _thread_ids(pid)
    stacks = {}
    for thread in threads[:_MAX_THREADS]:
        tid = tids.get(thread.os_thread_id or _pthread_id(pid, thread.thread_id))
        if tid and thread.frames:
            stacks[tid] = tuple(
                PythonFrame(
                    python_frame(frame.name, frame.filename, frame.line),
                    frame.is_entry or frame.is_shim_entry,
                )
                for frame in thread.frames
            )
    return stacks


@cache
def _py_spy() -> Path:
    from importlib.metadata import distribution

    for file in distribution("py-spy").files or ():
        if file.name == "py-spy":
            return Path(str(file.locate())).resolve()
    raise FileNotFoundError("py-spy")


def _dump(pid: int) -> bytes:
    # By descriptor, since the process's user may not be allowed into our folders.
    with open(_py_spy(), "rb") as program, open(os.memfd_create("py-spy"), "rb") as output:
        limited = [bundle_root() / "libexec/mpitrace-as-owner", str(pid), str(program.fileno())]
        options = ["--nonblocking", "--json", "--full-filenames", f"--pid={pid}"]
        process = subprocess.Popen(
            [*map(str, limited), "py-spy", "dump", *options],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            pass_fds=[program.fileno()],
            cwd="/",
            start_new_session=True,
        )
        process.wait(_SECONDS)
        output.seek(0)
        return output.read()


def _thread_ids(pid: int) -> dict[int, int]:
    """From the IDs in the process's own PID namespace to ours."""
    ids = {}
    for tid in map(int, os.listdir(f"/proc/{pid}/task")):
        with contextlib.suppress(OSError):
            line = procfs.read_text(pid, f"task/{tid}/status").partition("\nNSpid:")[2]
            ids[int(line.partition("\n")[0].rpartition("\t")[2] or tid)] = tid
    return ids


def _pthread_id(pid: int, pthread: int) -> int:
    """Before 3.11, Python does not keep the kernel's ID. 0 if the thread has ended."""

    def read() -> bytes:
        with procfs.closing(os.open(f"/proc/{pid}/mem", os.O_RDONLY)) as memory:
            return os.pread(memory, 4, pthread + _PTHREAD_TID)

    with contextlib.suppress(OSError):
        return int.from_bytes(_readers.start(pid, read).result(), "little")
    return 0
