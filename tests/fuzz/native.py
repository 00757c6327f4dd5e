"""The fuzz target of the C helpers, unwind.c."""

from pathlib import Path

from support.paths import ROOT
from support.programs import build

HERE, UNWIND = Path(__file__).parent, ROOT / "native/unwind"
_PARTS = ("channel", "confine", "elf_file", "machine", "module", "mpi_names", "rule")
_PARTS += ("call_scan", "debug_file", "scopes", "source")
SOURCES = [HERE / "unwind.c", *(UNWIND / f"{name}.c" for name in _PARTS)]
FLAGS = [f"-I{UNWIND}", "-fno-sanitize-recover=all", "-ldw", "-lelf"]
SMALL_LIBRARY = ["-shared", "-fPIC", "-Wl,-z,noseparate-code,-z,max-page-size=16"]


def seeds():
    styles = ([], ["-gdwarf-4", "-O2", "-fno-plt"], ["-Wl,--no-eh-frame-hdr", "-g0"])
    return [
        build(None, HERE / "frames.c", flags=[*SMALL_LIBRARY, *style]).read_bytes()
        for style in styles
    ]
