"""Calls that come through a binding, and what `diagnose` saves of them."""

import json
from pathlib import Path

import pytest
from arguments.reading import Reader

from support.mpis import DEBIAN_MPIS, INTEL, MPICH5_ABI, MPIS, PYTHON
from support.product import ranks_of
from support.programs import build

HERE = Path(__file__).parent
RECEIVE = {"kind": "receive", "on": [1, 0], "peer": 0, "tag": 6, "is_complete": False}
BROADCAST = {"kind": "collective", "on": [1, 0], "root": 1}


def hang(launch, reader, mpi, *program):
    job = launch(mpi, *program)
    first, second = job.wait_at("ready")
    job.release()
    if mpi is INTEL:
        # Its blocking calls keep no handle, and a binding hides the one that the caller has.
        reader.expect(first, "MPI_Waitall", [RECEIVE])
        reader.expect(second, "MPI_Bcast", [BROADCAST | {"on": None}])
        return job
    ranks = (
        reader.expect(first, "MPI_Waitall", [RECEIVE]),
        reader.expect(second, "MPI_Bcast", [BROADCAST]),
    )
    ours, theirs = (
        {each.key for each in rank.communicators} - {"MPI_COMM_WORLD"} for rank in ranks
    )
    assert ours == theirs and len(ours) == 1 and None not in ours
    return job


@pytest.fixture
def reader():
    with Reader() as reader:
        yield reader


@pytest.mark.extended
@pytest.mark.parametrize(
    ("library", "flags"),
    [*((each, flags) for each in DEBIAN_MPIS for flags in ("", "-DF08")), (INTEL, "")],
    ids=str,
)
def test_fortran(library, flags, launch, reader):
    hang(launch, reader, library, build(library, HERE / "crossed.F90", flags=flags.split()))


@pytest.mark.extended
@pytest.mark.parametrize("library", [each for each in MPIS if each is not MPICH5_ABI], ids=str)
def test_mpi4py(library, launch, reader):
    job = hang(launch, reader, library, PYTHON, build(library, HERE / "crossed.py"))
    probe = {"name": None if library is INTEL else "MPI_COMM_WORLD", "peer": 1, "tag": 9}
    reader.expect(job.rank_pids[0], "MPI_Mprobe", [probe])


@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_a_late_diagnosis_saves_the_arguments(mpi, launch, reader, mpitrace, workdir):
    job = hang(launch, reader, mpi, build(mpi, HERE / "crossed.F90"))
    saved = workdir / "hung.json"
    mpitrace("diagnose", "--pid", job.pid, "--duration", 2, "--output", saved, status=3)
    ranks = ranks_of(json.loads(saved.read_text()))
    [receive], [broadcast] = (rank["threads"][0]["call"]["operations"] for rank in ranks)
    assert (receive["peer"], receive["tag"], broadcast["root"]) == (0, 6, 1)
    assert ranks[1]["communicators"][broadcast["communicator"]]["members"] == [[1, 2, -1]]
    assert ranks[0]["unexpected"] == []
