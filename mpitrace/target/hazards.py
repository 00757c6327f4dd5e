"""The kernels on which a uretprobe kills a process that has a seccomp filter."""

import re
from pathlib import Path

from mpitrace.target import procfs

_SECCOMP_FILTER = 2


def seccomp_hazard(pid: int) -> bool:
    release = Path("/proc/sys/kernel/osrelease").read_text()
    has_filter = procfs.status_number(pid, "Seccomp") == _SECCOMP_FILTER
    return has_filter and kills_filtered_returns(release)


def kills_filtered_returns(release: str) -> bool:
    version = tuple(int(part) for part in re.findall(r"\d+", release.partition("-")[0])[:3])
    return (6, 11) <= version <= (6, 12, 13) or (6, 13) <= version <= (6, 13, 2)
