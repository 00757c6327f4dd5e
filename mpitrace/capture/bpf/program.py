"""Compiles the BPF programs with BCC, and owns them and their maps."""

import atexit
import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mpitrace.bundle import bundle_root
from mpitrace.capture.bpf import support
from mpitrace.capture.bpf.syscall import HashMap, open_raw_tracepoint
from mpitrace.capture.records import RECORD_HEADER, SITE, read_layout
from mpitrace.errors import BackendUnavailableError

LAYOUT = read_layout(RECORD_HEADER, "bpf/mpitrace_maps.h")
PROBE = LAYOUT.structures["mpitrace_probe"]

_KPROBE, _RAW_TRACEPOINT = 2, 17
_COUNTER = np.dtype([("calls", np.uint64)])


class Program:
    """Its maps are sized for `expected_ranks`, or one rank a core if that is more."""

    def __init__(self, expected_ranks: int, defines: Mapping[str, int] = {}) -> None:
        ranks = max(expected_ranks, os.cpu_count() or 1, 128)
        sizes = {
            "MAX_RANKS": 2048,
            "MAX_THREADS": 64 * ranks,
            "MAX_SITES": 256 * ranks,
            "MAX_PEEKS": 4096,
        }
        self._exit_hook: int | None = None
        self._bcc = support.import_bcc()
        with _refusal("compile the BPF programs"):
            self._module = self._compile({**sizes, **defines})
        # BCC's own clean-up closes descriptors that it did not open.
        atexit.unregister(self._module.cleanup)

        types = LAYOUT.structures
        self.ranks = self.map("ranks", np.dtype("u4"), types["mpitrace_rank_totals"])
        self.threads = self.map("threads", np.dtype("u8"), types["mpitrace_thread_state"])
        self.sites = self.map("sites", types["mpitrace_site_key"], SITE)
        self.peeks = self.map("peeks", types["mpitrace_peek_key"], _COUNTER)
        with _refusal("load the BPF programs"):
            on_exit = self._module.load_func(b"on_thread_exit", _RAW_TRACEPOINT).fd
            self._exit_hook = open_raw_tracepoint("sched_process_exit", on_exit)

    def map(self, name: str, key: np.dtype[np.generic], value: np.dtype[np.void]) -> HashMap:
        library, module = self._bcc.lib, self._module.module
        number = library.bpf_table_id(module, name.encode())
        capacity = library.bpf_table_max_entries_id(module, number)
        return HashMap(library.bpf_table_fd(module, name.encode()), key, value, capacity)

    def load(self, function: str, attach_type: int | None = None) -> int:
        """The descriptor of a program for uprobes. It lives as long as this object."""
        options = {} if attach_type is None else {"attach_type": attach_type}
        with _refusal("load the BPF programs"):
            return int(self._module.load_func(function.encode(), _KPROBE, **options).fd)

    def close(self) -> None:
        if self._exit_hook is not None:
            os.close(self._exit_hook)
            self._exit_hook = None
        for function in self._module.funcs.values():
            os.close(function.fd)
        self._module.funcs.clear()
        self._bcc.lib.bpf_module_destroy(self._module.module)
        self._module.module = None

    def _compile(self, defines: Mapping[str, int]) -> Any:
        share = bundle_root() / "share"
        major, minor, patch = (int(part) for part in re.findall(r"\d+", os.uname().release)[:3])
        defines = {**defines, "LINUX_VERSION_CODE": major << 16 | minor << 8 | min(patch, 255)}
        flags = [f"-I{share / 'bpf'}", f"-I{share / 'record'}"]
        flags += [f"-D{name}={value}" for name, value in defines.items()]
        with _environment("BCC_KERNEL_SOURCE", str(share / "bpf/kernel")):
            return self._bcc.BPF(text=(share / "bpf/calls.c").read_bytes(), cflags=flags)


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
            raise BackendUnavailableError(
                f"cannot {action} ({' '.join(reasons[:2])[:300]}).",
                f"In a container, add --privileged; {support.USE_RUN}.",
            ) from None
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
