"""Default settings never harm a program that unwinds through MPI, or switches stacks in it."""

from pathlib import Path

import pytest

from support.mpis import DEBIAN_MPIS
from support.product import counts, mpitrace_command, ranks_of
from support.programs import build

PROGRAMS = Path(__file__).with_name("programs")
# Each of five calls on the main stack lets the fiber enter one more.
CALLS = {"MPI_Reduce_local": 13 + 7 + 1 + 2 * 5, "MPI_Send": 11, "MPI_Barrier": 31}


@pytest.mark.parametrize("verb", ["attach", "diagnose", "run"])
@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_the_job_ends_as_untraced(mpi, verb, launch, start_mpitrace, mpitrace, workdir):
    thrower = build(mpi, PROGRAMS / "thrower.cc", flags=["-shared", "-fPIC"], name="libmpiutil.so")
    program = build(mpi, PROGRAMS / "unwinding.cc", flags=["-s"])
    saved = workdir / "saved"
    run = [mpitrace_command(), "run", "--listen", "0", "--output-dir", saved, "--"]
    job = launch(mpi, program, thrower, prefix=run if verb == "run" else [])
    job.wait_at("ready")
    if verb != "run":
        tracer = start_mpitrace(verb, "--pid", job.pid, "--duration", "1m", "--output", saved)
        tracer.wait_until_tracing()
    job.finish(status=0)
    if verb != "run":
        tracer.wait(status=None)

    ranks = ranks_of(mpitrace("report", saved, "--format", "json").json())
    assert len(ranks) == 2
    for rank in ranks:
        assert {name: counts(rank)[name] for name in CALLS} == CALLS
        assert all(rank["functions"][name]["calls_exact"] for name in CALLS)
        assert rank["functions"]["MPI_Barrier"]["seconds_exact"]
        assert (rank["state"], rank["current_call"]) == ("finalized", None)
        if verb != "run":
            assert not rank["functions"]["MPI_Reduce_local"]["seconds_exact"]
            # None of them returned. Only one that was seen in flight has a time.
            send = rank["functions"]["MPI_Send"]
            assert send["seconds"] != 0 and not send["seconds_exact"]
            assert "MPI_Reduce_local, MPI_Send were left by an exception" in " ".join(rank["notes"])
