"""Reads files out of the image that a rank ran in, also once its container has gone."""

import os
import shutil
import subprocess
from typing import BinaryIO, NamedTuple

from mpitrace.capture.recorder.invocation import recorded_variables
from mpitrace.capture.recorder.table import Table
from mpitrace.target.mapped_files import empty_copy

_RUNTIMES = ("apptainer", "singularity")
_LONGEST_COPY_SECONDS = 30.0


class Container(NamedTuple):
    runtime: str
    image: str
    binds: str

    def copy(self, path: str) -> BinaryIO:
        """It runs the image's `cat`. Raises OSError."""
        file = empty_copy(path)
        command = [self.runtime, "exec", *([f"--bind={self.binds}"] if self.binds else [])]
        try:
            subprocess.run(
                [*command, "--", self.image, "cat", "--", path],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.DEVNULL,
                timeout=_LONGEST_COPY_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError(path) from None
        return file


def container_of(table: Table) -> Container | None:
    variables = recorded_variables(table)
    for name in _RUNTIMES:
        image, runtime = variables.get(f"{name.upper()}_CONTAINER", ""), shutil.which(name)
        # Anything else might be an address to download from.
        if runtime and os.path.isabs(image):
            return Container(runtime, image, variables.get(f"{name.upper()}_BIND", ""))
    return None
