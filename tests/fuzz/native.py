"""The fuzz targets of the C helpers: unwind.c, interpreter.c and surroundings.c."""

from pathlib import Path

from fuzz import surroundings
from support.paths import ROOT
from support.programs import build

HERE, UNWIND = Path(__file__).parent, ROOT / "native/unwind"
_PARTS = ("channel", "confine", "elf_file", "machine", "module", "mpi_names", "rule")
_OWN_PARTS = {
    "unwind": ("call_scan", "debug_file", "scopes", "source"),
    "interpreter": ("mapped_file", "owner", "process", "python", "python_code"),
}
SOURCES = {
    target: [HERE / f"{target}.c", *(UNWIND / f"{name}.c" for name in (*_PARTS, *parts))]
    for target, parts in _OWN_PARTS.items()
}
_SURROUNDINGS = ROOT / "native/surroundings"
SOURCES["surroundings"] = [HERE / "surroundings.c", *sorted(_SURROUNDINGS.glob("*.c"))]
_INCLUDES = [f"-I{folder}" for folder in (UNWIND, _SURROUNDINGS, ROOT / "native/record")]
FLAGS = [*_INCLUDES, "-fno-sanitize-recover=all", "-ldw", "-lelf"]
SMALL_LIBRARY = ["-shared", "-fPIC", "-Wl,-z,noseparate-code,-z,max-page-size=16"]


def seeds(target):
    if target == "surroundings":
        return surroundings.file_seeds()
    if target == "interpreter":
        return [b"\xaa" * (2048 + version) for version in range(7)]
    styles = ([], ["-gdwarf-4", "-O2", "-fno-plt"], ["-Wl,--no-eh-frame-hdr", "-g0"])
    return [
        build(None, HERE / "frames.c", flags=[*SMALL_LIBRARY, *style]).read_bytes()
        for style in styles
    ]
