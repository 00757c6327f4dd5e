"""What this kernel withholds from the agent's unit."""

import os
import re
from pathlib import Path

from mpitrace.target import procfs

_CAP_SYS_ADMIN = 1 << 21


def refuses_perf_events() -> bool:
    """Debian and Ubuntu add levels above 2, at which CAP_PERFMON is not enough."""
    setting = Path("/proc/sys/kernel/perf_event_paranoid")
    held = re.findall(r"CapEff:\s*(\w+)", procfs.read_text(os.getpid(), "status"))[0]
    return setting.exists() and int(setting.read_text()) > 2 and not int(held, 16) & _CAP_SYS_ADMIN
