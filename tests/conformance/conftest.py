"""One suite for every backend. A test sees only the command line, its JSON and its metrics.

Each program pauses at "ready" before its first counted call, so that a backend that joins a
running job and one that starts with it see the same calls.
"""

from dataclasses import dataclass
from pathlib import Path

import pytest

from support.jobs import Job
from support.processes import UNPRIVILEGED
from support.product import Attachment, mpitrace_command, ranks_of
from support.programs import build
from support.prometheus import free_address

PROGRAMS = Path(__file__).with_name("programs")


@dataclass
class Session:
    """A job that waits at "ready", traced."""

    job: Job
    address: str
    saved: Path
    mpitrace: object
    tracer: Attachment | None = None

    def finish(self, status=0):
        """Lets the job run to its end, and returns the profile."""
        self.job.finish(status)
        if self.tracer:
            return self.tracer.final_profile()
        return self.mpitrace("report", self.saved, "--format", "json").json()

    def report(self, format="text"):
        return self.mpitrace("report", self.saved, "--format", format).stdout


@pytest.fixture(params=["bpf", "native"])
def backend(request):
    return request.param


@pytest.fixture
def session(backend, launch, attach, mpitrace, workdir):
    """session(mpi, program, *arguments, flags=, ...) -> Session. `flags` go to mpitrace."""

    def with_attach(*command, flags=(), **options):
        job = launch(*command, **options)
        job.wait_at("ready")
        tracer = attach(job, "--backend", backend, "--overhead", "off", *flags)
        return Session(job, tracer.address, tracer.output, mpitrace, tracer)

    def with_run(*command, flags=(), **options):
        address, saved = free_address(), workdir / "profile"
        run = [mpitrace_command(UNPRIVILEGED), "run", "--output-dir", saved, "--listen", address]
        job = launch(*command, prefix=[*run, *flags, "--"], user=UNPRIVILEGED, **options)
        job.wait_at("ready")
        return Session(job, address, saved, mpitrace)

    return with_run if backend == "native" else with_attach


@pytest.fixture
def trace(session, backend):
    """Like `session`, but runs the job to its end, and returns the profile's ranks."""

    def trace(*command, **options):
        traced = session(*command, **options)
        ranks = ranks_of(traced.finish())
        assert [rank["pid"] for rank in ranks] == traced.job.rank_pids
        assert {rank["backend"] for rank in ranks} == {backend}
        return ranks

    return trace


@pytest.fixture
def program():
    """program(mpi, file_name, *flags, name=) -> that file of programs/, built"""
    return lambda mpi, source, *flags, **options: build(
        mpi, PROGRAMS / source, flags=flags, **options
    )


@pytest.fixture
def library(program):
    """library(file_name, soname, *flags) -> the flags that link with it"""

    def library(source, soname, *flags):
        path = program(
            None, source, "-shared", "-fPIC", f"-Wl,-soname,{soname}", *flags, name=soname
        )
        return [path, f"-Wl,-rpath,{path.parent}"]

    return library
