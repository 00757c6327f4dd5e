from pathlib import Path

import pytest

from support import leftovers
from support.mpis import OPENMPI4
from support.programs import barriers, build
from support.requirements import require_root


@pytest.fixture(autouse=True)
def _as_root():
    require_root()


@pytest.fixture
def program():
    """program(mpi, file_name) -> that file of programs/, built"""
    return lambda mpi, source: build(mpi, Path(__file__).with_name("programs") / source)


@pytest.fixture
def waiting_job(launch):
    """waiting_job(calls=31, mpi=, ...) -> a job at "ready", with that many barriers ahead"""

    def waiting_job(calls=31, mpi=OPENMPI4, **options):
        job = launch(mpi, barriers(mpi), calls, **options)
        job.wait_at("ready")
        return job

    return waiting_job


@pytest.fixture
def is_probed():
    """is_probed(pid) -> whether the code of its MPI library differs from the file"""
    return lambda pid: leftovers.of(pid)["breakpoints"]
