"""What is installed runs under glibc 2.28, whichever it was built with."""

import re

import pytest

from mpitrace.bundle import RECORDER_NAME, bundle_root
from support.processes import run

OLDEST = (2, 28)
# A preload that cannot be loaded stops the program, so it also serves images as old as CentOS 7.
OLDEST_FOR_RECORDER = (2, 17)
BINARIES = [
    path
    for path in sorted(bundle_root().glob("lib*/*"))
    if path.is_file() and path.read_bytes().startswith(b"\x7fELF")
]
# A rank loads these, or starts them, with the libraries of its own node or container.
IN_THE_JOB = [
    "lib/libgotcha.so.2",
    "lib/libmpitrace-recorder.so",
    *(f"libexec/mpitrace-{name}" for name in ("gate", "sampler", "saver", "trace-writer")),
]


@pytest.mark.parametrize("path", BINARIES, ids=lambda path: path.name)
def test_no_symbol_is_too_new(path):
    imports = re.findall(r"(\w+)@GLIBC_([\d.]+)", run(["nm", "-Du", path]).stdout)
    oldest = OLDEST_FOR_RECORDER if path.name == RECORDER_NAME else OLDEST
    too_new = [name for name, version in imports if tuple(map(int, version.split("."))) > oldest]
    assert not too_new, "make the system call directly, or add the function to native/glibc"
    assert not re.findall(r"Name: (GLIBC_[A-Z]\w+)", run(["readelf", "-VW", path]).stdout)


@pytest.mark.parametrize("name", IN_THE_JOB)
def test_the_job_needs_no_library_but_glibc(name):
    dynamic = run(["readelf", "--dynamic", bundle_root() / name]).stdout
    needed = set(re.findall(r"Shared library: \[(?!ld-linux)(\S+?)\.so", dynamic))
    assert {"libc"} <= needed <= {"libc", "libdl", "libm", "libpthread", "librt"}
