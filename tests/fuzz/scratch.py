"""What the fuzz targets share."""

import contextlib
import tempfile
import warnings
from pathlib import Path

_SCRATCH = tempfile.TemporaryDirectory(prefix="mpitrace-fuzz-")


def scratch_file(name, data):
    """Alone in its folder."""
    path = Path(_SCRATCH.name, name, name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


@contextlib.contextmanager
def strictly():
    """numpy only warns of an overflow."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        yield
