from pathlib import Path

import psutil
import pytest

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

    def is_probed(pid):
        [code] = [
            mapping
            for mapping in psutil.Process(pid).memory_maps(grouped=False)
            if mapping.path == str(OPENMPI4.library.resolve()) and "x" in mapping.perms
        ]
        start, end = (int(address, 16) for address in code.addr.split("-"))
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            memory.seek(start)
            return memory.read(end - start) not in OPENMPI4.library.read_bytes()

    return is_probed
