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
        "breakpoints": not loaded_code(pid).startswith(_stored_code(pid)),
    }


def loaded_code(pid):
    start, end, _ = _code_mapping(pid)
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        return os.pread(memory.fileno(), end - start, start)


def _stored_code(pid):
    start, end, offset = _code_mapping(pid)
    with open(f"/proc/{pid}/map_files/{start:x}-{end:x}", "rb") as file:
        return os.pread(file.fileno(), end - start, offset)


def _code_mapping(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    fields = re.search(r"(\w+)-(\w+) r-xp (\w+) .*/libmpi(?:ch)?\.so", maps).groups()
    return [int(field, 16) for field in fields]
