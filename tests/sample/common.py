"""What the tests of sampling share."""

from pathlib import Path

import psutil

from mpitrace.target.procfs import read_stat
from support.programs import build

PROGRAMS = Path(__file__).with_name("programs")


def key_of(pid):
    return read_stat(pid).key


def stack_helpers():
    """The unwinders that this process has started."""
    return [child for child in psutil.Process().children() if child.name() == "mpitrace-stacks"]


def site_line(source):
    """The number of the line that is marked as the site."""
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if "the site" in line)


def without_perf():
    """A command prefix."""
    return [build(None, PROGRAMS / "without_perf.c")]
