"""What works on this node, and what would mend the rest."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.bpf import support
from mpitrace.capture.bpf.backend import BpfBackend
from mpitrace.errors import BackendUnavailableError
from mpitrace.stacks.symbols import Symbolizer


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    ok: bool
    detail: str
    remedy: str | None = None


def run_checks() -> Iterator[Check]:
    prerequisites = list(_bpf_prerequisites())
    yield from prerequisites
    if all(check.ok for check in prerequisites):
        yield _probes()
    yield _libdw()
    yield _perf_events()
    yield _ptrace()
    yield _shared_memory()


def _bpf_prerequisites() -> Iterator[Check]:
    for name, test, detail in (
        ("privileges", support.check_privileges, "this user may load BPF programs"),
        ("lockdown", support.check_lockdown, "the kernel is not locked down against tracing"),
        ("bcc", support.find_bcc, "BCC is installed"),
    ):
        try:
            test()
        except BackendUnavailableError as error:
            yield Check(name, False, error.cause, error.remedy)
        else:
            yield Check(name, True, detail)


def _probes() -> Check:
    try:
        backend = BpfBackend(CaptureOptions(), Symbolizer(), 0)
    except BackendUnavailableError as error:
        return Check("probes", False, error.cause, error.remedy)
    backend.close()
    cost = backend.costs.price(single_stepped=False, timing=backend.costs.entry)["timed"]
    return Check("probes", True, f"{backend.method} works; a timed call costs {cost * 1e6:.1f} us")


def _libdw() -> Check:
    try:
        ctypes.CDLL("libdw.so.1")
    except OSError:
        return Check(
            "libdw",
            False,
            "libdw is missing, so stacks and call sites cannot be named.",
            support.install_command(apt="libdw1", dnf="elfutils-libs", zypper="libdw1"),
        )
    return Check("libdw", True, "stacks and call sites can be named")


def _kernel_setting(name: str) -> int | None:
    path = Path("/proc/sys/kernel", name)
    return int(path.read_text()) if path.exists() else None


def _perf_events() -> Check:
    level = _kernel_setting("perf_event_paranoid")
    if level is None:
        return Check("perf", False, "the kernel has no perf events.", "Use a stock kernel.")
    if level > 2 and os.geteuid() != 0:
        return Check(
            "perf",
            False,
            "perf events are refused, so sampling falls back to slow ptrace snapshots.",
            "sudo sysctl kernel.perf_event_paranoid=2",
        )
    return Check("perf", True, "perf events are allowed, for sampling")


def _ptrace() -> Check:
    scope = _kernel_setting("yama/ptrace_scope") or 0
    if scope >= 3 or (scope and os.geteuid() != 0):
        return Check(
            "ptrace",
            False,
            "ptrace is restricted, so the stack of a blocked rank cannot be read.",
            "sudo sysctl kernel.yama.ptrace_scope=0" + (" (after a reboot)" if scope >= 3 else ""),
        )
    return Check("ptrace", True, "the stack of a blocked rank can be read")


def _shared_memory() -> Check:
    if os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free >= 16 << 20:
        return Check("shm", True, "/dev/shm has room for the tables of `mpitrace run`")
    return Check(
        "shm",
        False,
        "/dev/shm is full or not writable, and `mpitrace run` keeps its tables there.",
        "sudo mount -o remount,rw,size=50% /dev/shm",
    )
