"""Builds and starts the small, imbalanced job of `mpitrace demo`."""

import contextlib
import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mpitrace.bundle import bundle_root
from mpitrace.errors import MpitraceError

_START_SECONDS = 60.0
_OPEN_MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


@contextlib.contextmanager
def demo_job(ranks: int, seconds: float) -> Iterator[int]:
    """Yields the launcher's PID. Should we be killed, the job ends by itself after a while."""
    with (
        tempfile.TemporaryDirectory(prefix="mpitrace-demo-") as folder,
        (log := Path(folder, "log")).open("wb") as errors,
        subprocess.Popen(
            _command(Path(folder), ranks, seconds + _START_SECONDS),
            env=_OPEN_MPI_SETTINGS | dict(os.environ),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        ) as job,
    ):
        try:
            assert job.stdout
            if not (
                select.select([job.stdout], [], [], _START_SECONDS)[0] and job.stdout.readline()
            ):
                raise MpitraceError(
                    f"the demo job did not start: {log.read_text(errors='replace').strip()[:400]}",
                    "Check that `mpiexec -n 2 hostname` works here.",
                )
            yield job.pid
        finally:
            job.terminate()


def _tool(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise MpitraceError(
        f"the demo needs an MPI, and {name} is not on PATH.",
        "Install one (`sudo apt-get install libopenmpi-dev`), or pass a module's through sudo: "
        '`sudo env PATH="$PATH" mpitrace demo`.',
    )


def _command(folder: Path, ranks: int, lifetime: float) -> list[str]:
    """Builds the program in `folder`."""
    program, source = folder / "imbalanced", bundle_root() / "share/demo/imbalanced.c"
    flags = ("-g", "-O2", "-fno-optimize-sibling-calls")
    build = subprocess.run(
        [_tool("mpicc"), *flags, "-o", program, source], capture_output=True, errors="replace"
    )
    if build.returncode:
        raise MpitraceError(
            f"mpicc could not build the demo: {build.stderr.strip()[:400]}",
            "Check that mpicc can build an MPI program; it needs a C compiler and mpi.h.",
        )
    return [_tool("mpiexec"), "-n", str(ranks), str(program), str(lifetime)]
