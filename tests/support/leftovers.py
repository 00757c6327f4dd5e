"""What a tracer could leave behind in a rank."""

import os
import re
from pathlib import Path


def of(pid):
    """Its descriptors, its tracer, and whether its MPI library's code differs from the file."""
    status = Path(f"/proc/{pid}/status").read_text()
    return {
        "descriptors": sorted(os.listdir(f"/proc/{pid}/fd")),
        "tracer": re.search(r"TracerPid:\s*(\d+)", status)[1],
        "breakpoints": _has_breakpoints(pid),
    }


def _has_breakpoints(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    start, end, offset = re.search(r"(\w+)-(\w+) r-xp (\w+) .*/libmpi(?:ch)?\.so", maps).groups()
    size = int(end, 16) - int(start, 16)
    with (
        open(f"/proc/{pid}/mem", "rb", 0) as memory,
        open(f"/proc/{pid}/map_files/{start}-{end}", "rb") as file,
    ):
        loaded = os.pread(memory.fileno(), size, int(start, 16))
        stored = os.pread(file.fileno(), size, int(offset, 16))
    return not loaded.startswith(stored)
