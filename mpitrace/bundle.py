"""Where the compiled libraries, headers and BPF sources are installed."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

RECORDER_NAME = "libmpitrace-recorder.so"
# Names the socket at which a rank waits until BPF has probed it.
GATE_VARIABLE = "MPITRACE_GATE"


@cache
def bundle_root() -> Path:
    """The CMake install prefix, which holds `lib/`, `include/`, `libexec/` and `share/`."""
    # Not relative to __file__: an editable install keeps built files apart from the sources.
    return Path(str(distribution("mpitrace").locate_file("mpitrace/_bundle")))
