"""Where the compiled libraries, headers and BPF sources are installed."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path


@cache
def bundle_root() -> Path:
    """The CMake install prefix, which holds `lib/`, `include/`, `libexec/` and `share/`."""
    # Not relative to __file__: an editable install keeps built files apart from the sources.
    return Path(str(distribution("mpitrace").locate_file("mpitrace/_bundle")))
