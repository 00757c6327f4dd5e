from dataclasses import dataclass

import pytest

from support.jobs import Job
from support.processes import Process
from support.product import mpitrace_command
from support.requirements import require_root


@dataclass
class Traced:
    """From launch, the job is its own tracer."""

    job: Job
    tracer: Process

    @property
    def stream(self):
        """The one that has the lines."""
        return "stderr" if self.tracer is self.job else "stdout"

    @property
    def text(self):
        return getattr(self.tracer, self.stream)

    def finish(self, status=0):
        """Lets the job go from its last checkpoint, and waits for the trace."""
        self.job.finish(status)
        if self.tracer is not self.job:
            self.tracer.wait()
        return self


@pytest.fixture(params=["launch", "attach"])
def source(request):
    return request.param


@pytest.fixture
def traced(source, launch, start_mpitrace):
    """traced(mpi, program, *arguments, flags=(), ...) -> Traced, with its ranks at "ready" """

    def traced(mpi, *program, flags=(), **options):
        if source == "launch":
            job = launch(
                mpi, *program, prefix=[mpitrace_command(), "trace", *flags, "--"], **options
            )
            job.wait_at("ready")
            return Traced(job, job)
        require_root()
        job = launch(mpi, *program, **options)
        job.wait_at("ready")
        return Traced(job, start_mpitrace("trace", "--pid", job.pid, *flags).wait_until_tracing())

    return traced
