"""MPI_Pcontrol pauses the profile, but neither the metrics nor the search for a hang."""

import pytest

from support.mpis import DEBIAN_MPIS, MPICH4, OPENMPI4, PYTHON
from support.product import counts, ranks_of
from support.prometheus import wait_for_calls


def test_the_profile_has_exactly_the_resumed_calls(mpi, session, program):
    traced = session(mpi, program(mpi, "phases.c"), flags=["--messages"])
    traced.job.advance_to("paused")
    wait_for_calls(traced.address, "MPI_Barrier", 2 * 13)
    for rank in ranks_of(traced.finish()):
        assert counts(rank) == {"MPI_Sendrecv": 3 + 37, "MPI_Barrier": 7}
        assert rank["state"] == "finalized" and rank["mpi_seconds_exact"]
        exchanges = rank["functions"]["MPI_Sendrecv"]
        assert sum(calls for _, calls in exchanges["histogram"]) == 40
        assert exchanges["bytes_sent"] == 160 and [s["calls"] for s in exchanges["sites"]] == [40]
        assert [(peer["messages"], peer["sent_bytes"]) for peer in rank["peers"]] == [(40, 160)]
        in_calls = sum(rank["functions"][name]["seconds"] for name in counts(rank))
        assert rank["mpi_seconds"] == pytest.approx(in_calls)

        pauses, whole = rank["pauses"], rank["pauses"]["other"]
        assert counts(whole) == {"MPI_Sendrecv": 88, "MPI_Barrier": 20, "MPI_Bcast": 1}
        assert (
            pauses["count"] == 39 and pauses["seconds"] >= 0.5 and rank["observed_seconds"] >= 0.7
        )
        assert rank["observed_seconds"] + pauses["seconds"] == pytest.approx(
            whole["observed_seconds"]
        )
        assert rank["history"][-1]["observed_seconds"] == rank["observed_seconds"]
        assert "set_up" not in {hot["location"]["function"] for hot in rank["hot_functions"]}
        if rank["backend"] == "native":
            assert "solve" in {hot["location"]["function"] for hot in rank["hot_functions"]}
            assert len(rank["history"]) > 3
    assert "MPI_Pcontrol left out" in traced.report()


@pytest.mark.parametrize(
    ("mpi", "binding"),
    [
        (OPENMPI4, "USE_MPI_F08"),
        pytest.param(OPENMPI4, "USE_MPI", marks=pytest.mark.extended),
        pytest.param(MPICH4, "USE_MPI", marks=pytest.mark.extended),
        pytest.param(MPICH4, "USE_MPI_F08", marks=pytest.mark.extended),
    ],
    ids=str,
)
def test_fortran(mpi, binding, trace, program):
    ranks = trace(mpi, program(mpi, "phases.F90", f"-D{binding}"))
    assert list(map(counts, ranks)) == [{"MPI_Barrier": 7}] * 2


@pytest.mark.extended
@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_mpi4py(mpi, trace, program):
    ranks = trace(mpi, PYTHON, program(None, "phases.py"))
    assert list(map(counts, ranks)) == [{"MPI_Barrier": 7}] * 2


@pytest.mark.extended
def test_pcontrol_is_counted_if_chosen(trace, program):
    ranks = trace(MPICH4, program(MPICH4, "phases.F90"), flags=["--functions", "MPI_[BP]*"])
    assert [counts(rank["pauses"]["other"]) for rank in ranks] == [
        {"MPI_Barrier": 20, "MPI_Pcontrol": 2}
    ] * 2


@pytest.mark.parametrize("backend", ["native"])
def test_a_hang_in_a_pause_is_found(session, program, mpitrace, workdir):
    traced = session(MPICH4, program(MPICH4, "phases.c"), "hang")
    traced.job.release()
    saved = workdir / "hung.json"
    for source in (["--pid", traced.job.pid, "--duration", "3", "--output", saved], [saved]):
        [finding] = mpitrace("diagnose", *source, "--format", "json", status=3).json()["findings"]
        assert finding["kind"] == "unmatched_message"
    assert "MPI_Recv" in mpitrace("report", saved, "--format", "html").stdout
