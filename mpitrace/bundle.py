"""Where the compiled libraries, headers and BPF sources are installed."""

import os
import re
import sys
from ast import literal_eval
from functools import cache
from pathlib import Path
from typing import Any

_DEFINE = re.compile(r'^#define (\w+) (0x[\da-fA-F]+|\d+|\(-\d+\)|".*")\w* *(?:/\*.*)?$', re.M)

RECORDER_NAME = "libmpitrace-recorder.so"
# Names the socket at which a rank waits until BPF has probed it.
GATE_VARIABLE = "MPITRACE_GATE"


@cache
def bundle_root() -> Path:
    """The CMake install prefix, which holds `lib/`, `include/`, `libexec/` and `share/`."""
    # Not relative to __file__: an editable install keeps built files apart from the sources.
    places = [Path(folder, "mpitrace/_bundle") for folder in sys.path if os.path.isabs(folder)]
    return next(filter(os.path.isdir, places), Path(__file__).with_name("_bundle"))


def read_defines(header: str) -> dict[str, Any]:
    """The integers and strings that a C header below `share/` defines."""
    text = (bundle_root() / "share" / header).read_text()
    return {name: literal_eval(value) for name, value in _DEFINE.findall(text)}
