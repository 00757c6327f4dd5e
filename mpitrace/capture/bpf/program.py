"""Compiles the BPF programs with BCC, and owns them and their maps."""

import atexit
import contextlib
import os
import platform
import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mpitrace.bundle import bundle_root
from mpitrace.capture.bpf import features, support, syscall
from mpitrace.capture.bpf.syscall import HashMap
from mpitrace.capture.records import RECORD_HEADER, SITE, read_layout
from mpitrace.errors import BackendUnavailableError

LAYOUT = read_layout(RECORD_HEADER, "bpf/mpitrace_maps.h")
PROBE = LAYOUT.structures["mpitrace_probe"]
EXIT = LAYOUT.structures["mpitrace_exit"]
NUMBER = np.dtype([("value", np.uint64)])

# Joined, since BCC translates the use of maps in the main file only.
_SOURCES = ("messages.c", "trace.c", "calls.c")
_BLANK_TAG = struct.pack("I", LAYOUT.constants["MPITRACE_BLANK_TAG"])


class Program:
    """Its maps are sized for `expected_ranks`, or one rank a core if that is more."""

    def __init__(self, expected_ranks: int, defines: Mapping[str, int]) -> None:
        ranks = max(expected_ranks, os.cpu_count() or 1, 128)
        sizes = {
            "MAX_RANKS": 2048,
            "MAX_THREADS": 64 * ranks,
            "MAX_SITES": 256 * ranks,
            "MAX_PEEKS": 4096,
            "MAX_SIGNATURES": 256 * ranks,
            "MAX_PAYLOADS": 128 * ranks,
            "MAX_PEERS": 512 * ranks,
            # Two links of a large library, while one replaces the other.
            "MAX_ADDRESSES": 1536 * ranks,
            # The links of one rank share their entries for exits.
            "MAX_EXIT_ADDRESSES": 2560 * ranks,
        }
        self._descriptors: list[int] = []
        self._bcc = support.import_bcc()
        with _refusal("compile the BPF programs"):
            self._module = self._compile({**sizes, **defines})
        # BCC's own clean-up closes descriptors that it did not open.
        atexit.unregister(self._module.cleanup)

        types = LAYOUT.structures
        self.ranks = self.map("ranks", np.dtype("u4"), types["mpitrace_rank_totals"])
        self.threads = self.map("threads", np.dtype("u8"), types["mpitrace_thread_state"])
        self.sites = self.map("sites", types["mpitrace_site_key"], SITE)
        self.peeks = self.map("peeks", types["mpitrace_function_key"], NUMBER)
        self.restored_at = self.map("restored_at", types["mpitrace_function_key"], NUMBER)
        with _refusal("load the BPF programs"):
            on_exit = self._load("on_thread_exit", syscall.RAW_TRACEPOINT)
            self._descriptors.append(syscall.open_raw_tracepoint("sched_process_exit", on_exit))

    def map(self, name: str, key: np.dtype[np.generic], value: np.dtype[np.void]) -> HashMap:
        library, module = self._bcc.lib, self._module.module
        number = library.bpf_table_id(module, name.encode())
        capacity = library.bpf_table_max_entries_id(module, number)
        return HashMap(library.bpf_table_fd(module, name.encode()), key, value, capacity)

    def load(self, function: str, attach_type: int = 0, tag: int = 0) -> int:
        """The descriptor of a new program for uprobes. It lives as long as this object."""
        try:
            return self._load(function, syscall.KPROBE, attach_type, tag)
        except OSError as error:
            raise _unavailable("load the BPF programs", str(error.strerror)) from None

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())
        self._bcc.lib.bpf_module_destroy(self._module.module)
        self._module.module = None

    def _load(self, function: str, kind: int, attach_type: int = 0, tag: int = 0) -> int:
        # Not by BCC, which keeps one copy of each function and at 0.18 knows no attach type.
        code = self._module.dump_func(function.encode()).replace(_BLANK_TAG, struct.pack("I", tag))
        fd = syscall.load_program(function, kind, code, features.version_code(), attach_type)
        self._descriptors.append(fd)
        return fd

    def _compile(self, defines: Mapping[str, int]) -> Any:
        share = bundle_root() / "share"
        defines = {
            **defines,
            "LINUX_VERSION_CODE": features.version_code(),
            "HAS_READ_USER": features.has_read_user(),
            "IS_AARCH64": platform.machine() == "aarch64",
        }
        flags = [f"-I{share / 'bpf'}", f"-I{share / 'record'}"]
        flags += [f"-D{name}={value:d}" for name, value in defines.items()]
        with _environment("BCC_KERNEL_SOURCE", str(share / "bpf/kernel")):
            text = b"".join((share / "bpf" / name).read_bytes() for name in _SOURCES)
            return self._bcc.BPF(text=text, cflags=flags)


@contextlib.contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    before = os.environ.pop(name, None)
    os.environ[name] = value
    try:
        yield
    finally:
        del os.environ[name]
        if before is not None:
            os.environ[name] = before


@contextlib.contextmanager
def _refusal(action: str) -> Iterator[None]:
    """BCC prints its reasons to stderr and raises a bare Exception; this makes one line of them."""
    with open(os.memfd_create("bcc"), "w+b") as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        except Exception as error:  # noqa: BLE001
            log.seek(0)
            lines = [line for line in log.read().decode(errors="replace").splitlines() if line]
            reasons = [line for line in lines if "error" in line] or lines[-2:] or [str(error)]
            raise _unavailable(action, " ".join(reasons[:2])) from None
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def _unavailable(action: str, reason: str) -> BackendUnavailableError:
    return BackendUnavailableError(
        f"cannot {action} ({reason[:300]}).",
        "In a container, add --privileged;",
        or_launch=True,
    )
