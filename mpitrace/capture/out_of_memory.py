"""Whether the out-of-memory killer has ended a process, from the kernel's counter and its log."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mpitrace.profile.ending import Ending

# Facility 0 is the kernel's own, which no process can write as.
_KILL = re.compile(rb"[0-7],\d+,(\d+),[^;]*;.*Killed process (\d+) \(.*\) (total-vm:[^()]*)$", re.M)
_RECORD_BYTES = 8192
# The log's clock drifts from the monotonic one, but a PID is not soon used again.
_RECENT_SECONDS = 600


def kill_count() -> int | None:
    """For the whole node, since it booted."""
    with suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.M):
            return int(found[1])
    return None


def with_killer(ending: Ending, pid: int, count_before: int | None) -> Ending:
    """For a process that has just ended. As a rule, only root may read the log."""
    signal = ending.signal
    if not signal or signal.name != "SIGKILL" or signal.is_out_of_memory is not None:
        return ending
    if count_before is not None and kill_count() == count_before:
        return replace(ending, signal=replace(signal, is_out_of_memory=False))
    for kill in filter(None, map(_KILL.match, _log())):
        if int(kill[2]) == pid and int(kill[1]) / 1e6 > time.monotonic() - _RECENT_SECONDS:
            resident = 1024 * sum(map(int, re.findall(rb"-rss:(\d+)kB", kill[3])))
            signal = replace(signal, is_out_of_memory=True)
            return replace(ending, signal=signal, memory_bytes=resident)
    return ending


def _log() -> Iterator[bytes]:
    with suppress(OSError), open(os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as log:
        while record := log.read(_RECORD_BYTES):
            yield record
