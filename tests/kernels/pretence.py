"""Makes mpitrace, and only mpitrace, meet an older kernel than the one that runs."""

from pathlib import Path

from support.programs import build

PROGRAMS = Path(__file__).with_name("programs")


def as_on(version):
    """The environment for a version that programs/old_kernel.c knows. None is the real kernel."""
    if version is None:
        return {}
    library = build(None, PROGRAMS / "old_kernel.c", flags=["-shared", "-fPIC"], name="old.so")
    return {"LD_PRELOAD": str(library), "OLD_KERNEL": version}
