"""Real jobs whose hang has its cause between ranks: under `run`, saved by it, and attached late."""

import json
import signal

import pytest

from support.mpis import MPICH4, OPENMPI4
from support.product import mpitrace_command

RUN = [mpitrace_command(), "run", "--listen", "0", "--output-dir", "saved", "--"]
# With rank 1 at fault, of three.
EXAMPLES = {
    "tag_mismatch": ([0, 1], ["send to rank 1, tag 42", "from rank 0, tag 43", "up to tag 41"]),
    "argument_mismatch": ([1], ["on MPI_COMM_WORLD, in main", "made at argument_mismatch.c:9"]),
    "unmatched_message": ([1, 2], ["receive from rank 1, tag 0", "rank 1 in MPI_Allreduce"]),
    "held_lock": ([1], ["rank 1 took an exclusive lock on rank 0, in read_counter"]),
}
ENTANGLED = {
    "listeners": ("blocked_rank", [1], "ranks 0,2 in MPI_Barrier"),
    "file_lock": ("held_lock", [2], "rank 2 holds the lock, and is in MPI_Barrier"),
    # MPICH lets the fence match rank 1's Win_free, so there the others hang in their own.
    "window": ("collective_mismatch", [1], "ranks 0,2 in MPI_Win_f"),
    "file": ("collective_mismatch", [1], "ranks 0,2 in MPI_File_open"),
    "latecomer": ("unmatched_message", [0, 2], "rank 2 in MPI_Recv: receive from rank 0, tag 5"),
}


@pytest.mark.parametrize("kind", EXAMPLES)
def test_an_example_is_explained_live_and_after_its_end(
    mpi, kind, program, running, diagnose, mpitrace
):
    culprits, clues = EXAMPLES[kind]
    job = running(mpi, program(mpi, kind), ranks=3, prefix=RUN)
    found = diagnose(job).expect("hung", kind, culprits)
    assert all(clue in found for clue in clues), found
    job.send_signal(signal.SIGTERM)
    job.wait(None)
    saved = mpitrace("diagnose", "saved", "--format", "json", status=3)
    [first, *_] = json.loads(saved.stdout)["findings"]
    assert (first["kind"], first["culprits"]) == (kind, culprits)


@pytest.mark.parametrize(
    ("mpi", "how", "prefix"),
    [
        pytest.param(
            mpi,
            how,
            prefix,
            id=f"{mpi}-{how}-{'run' if prefix else 'late'}",
            marks=pytest.mark.extended if prefix or index % 2 == (mpi is MPICH4) else (),
        )
        for index, how in enumerate(ENTANGLED)
        for mpi in (OPENMPI4, MPICH4)
        for prefix in ([], RUN)
    ],
)
def test_the_victims_are_not_accused(mpi, how, prefix, program, launch, diagnose):
    kind, culprits, clue = ENTANGLED[how]
    job = launch(mpi, program(mpi, "entangled.c"), how, ranks=3, prefix=prefix)
    job.wait_at("ready")
    job.release()
    found = diagnose(job).expect("hung", kind, culprits)
    assert clue in found, found


def test_histories_part_where_a_rank_skipped_an_inlined_sum(program, launch, diagnose):
    job = launch(OPENMPI4, program(OPENMPI4, "skipped_norm.c"), ranks=3, prefix=RUN)
    job.wait_at("ready")
    job.release()
    found = diagnose(job).expect("hung", "collective_mismatch", [1])
    assert "rank 1 made 13 MPI_Allreduce calls on MPI_COMM_WORLD, the others 14" in found
    assert "they part at collective 7: rank 1 called MPI_Allreduce, in main" in found, found
    assert "ranks 0,2 called MPI_Allreduce, in inflow" in found, found
