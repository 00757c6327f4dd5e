"""`mpitrace demo`."""

import contextlib
import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from mpitrace.bundle import bundle_root
from mpitrace.capture.backend import CaptureOptions
from mpitrace.cli._options import duration_option, format_option
from mpitrace.cli.attach import attach
from mpitrace.errors import MpitraceError
from mpitrace.output.streams import tell
from mpitrace.target.finder import Target

_DEFAULT_SECONDS = 5.0
_START_SECONDS = 60.0
_OPEN_MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


@click.command("demo")
@duration_option
@format_option
def command(duration: float | None, format: str) -> None:
    """Start a small, imbalanced MPI job and attach to it.

    The job is built with the mpicc on PATH, and traced for 5 seconds unless told otherwise.

    \b
    Example:
      sudo mpitrace demo
    """
    duration = duration or _DEFAULT_SECONDS
    ranks = min(max(len(os.sched_getaffinity(0)), 2), 4)
    with (
        tempfile.TemporaryDirectory(prefix="mpitrace-demo-") as folder,
        _running(_build(Path(folder)), ranks, duration + _START_SECONDS) as pid,
    ):
        tell(f"Started {ranks} ranks; rank {ranks - 1} has three times the work of the rest.")
        tell(f"$ mpitrace attach --pid {pid} --duration {duration:g}")
        attach(Target((pid,)), CaptureOptions(), duration, format=format)
    tell("", "The rank that spends the least time in MPI is the one that the others wait for.")


def _tool(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise MpitraceError(
        f"the demo needs an MPI, and {name} is not on PATH.",
        "Install one (`sudo apt-get install libopenmpi-dev`), or pass a module's through sudo: "
        '`sudo env PATH="$PATH" mpitrace demo`.',
    )


def _build(folder: Path) -> Path:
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
    return program


@contextlib.contextmanager
def _running(program: Path, ranks: int, lifetime: float) -> Iterator[int]:
    """The job ends by itself after `lifetime`, should we be killed."""
    log = program.with_suffix(".log")
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            [_tool("mpiexec"), "-n", str(ranks), program, str(lifetime)],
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
