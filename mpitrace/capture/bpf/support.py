"""Whether BPF can be used here, and what to do if not."""

import os
import re
import shutil
import sys
from glob import glob
from pathlib import Path

from mpitrace.errors import BackendUnavailableError
from mpitrace.target import procfs

_SYS_ADMIN, _PERFMON, _BPF = 1 << 21, 1 << 38, 1 << 39
_SYSTEM_PACKAGES = ("/usr/lib/python3/dist-packages", "/usr/lib*/python3*/site-packages")


def install_command(apt: str, dnf: str, zypper: str) -> str:
    for tool, package in (("dnf", dnf), ("zypper", zypper)):
        if shutil.which(tool) and not shutil.which("apt-get"):
            return f"sudo {tool} install {package}"
    return f"sudo apt-get install {apt}"


def check_privileges() -> None:
    match = re.search(r"CapEff:\s*(\w+)", procfs.read_text(os.getpid(), "status"))
    held = int(match[1], 16) if match else 0
    if not held & _SYS_ADMIN and not (held & _PERFMON and held & _BPF):
        if os.geteuid() == 0:
            raise BackendUnavailableError(
                "BPF needs CAP_BPF and CAP_PERFMON, which root lacks here.",
                "Grant them (in a container, add --privileged),",
                or_launch=True,
            )
        raise BackendUnavailableError(
            "BPF needs root.", "Run the command with sudo,", or_launch=True
        )


def check_architecture() -> None:
    if os.uname().machine not in ("x86_64", "aarch64"):
        raise BackendUnavailableError(
            "BPF probes are placed only on x86-64 and AArch64.", "Trace the job on such a node."
        )


def check_lockdown() -> None:
    mode = Path("/sys/kernel/security/lockdown")
    if os.access(mode, os.R_OK) and "[confidentiality]" in mode.read_text():
        raise BackendUnavailableError(
            "the kernel's lockdown mode forbids BPF tracing.",
            "Boot with lockdown=integrity,",
            or_launch=True,
        )


def find_bcc() -> Path:
    """The distribution's package, which is plain ctypes and so suits any interpreter."""
    system = [folder for pattern in _SYSTEM_PACKAGES for folder in sorted(glob(pattern))]
    for folder in (*sys.path, *system):
        # PyPI has an unrelated package of the same name.
        if os.path.exists(f"{folder}/bcc/libbcc.py"):
            return Path(folder, "bcc")
    raise without_bcc("BCC is not installed.")


def without_bcc(problem: str) -> BackendUnavailableError:
    install = install_command(apt="python3-bpfcc", dnf="python3-bcc", zypper="python3-bcc")
    return BackendUnavailableError(problem, f"Install it with `{install}`,", or_launch=True)


def refusal(action: str, reason: str) -> BackendUnavailableError:
    return BackendUnavailableError(
        f"cannot {action} ({reason[:300]}).",
        "In a container, add --privileged;",
        or_launch=True,
    )
