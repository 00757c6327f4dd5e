"""Times agree with the program's own timers, and calls with the places that make them."""

import pytest

from support.mpis import OPENMPI4
from support.processes import wait_until
from support.product import counts, ranks_of
from support.prometheus import get, samples, wait_for_calls


@pytest.mark.alone
def test_times_are_within_five_percent(mpi, session, program):
    traced = session(mpi, program(mpi, "timers.c"))
    ranks = ranks_of(traced.finish())
    waited, longest = traced.job.told("waited"), traced.job.told("longest")

    for rank, name in zip(ranks, ["MPI_Barrier", "MPI_Recv"], strict=True):
        figures = rank["functions"][name]
        assert figures["seconds_exact"]
        assert figures["seconds"] == pytest.approx(waited[rank["pid"]], rel=0.05)
        in_calls = sum(rank["functions"][name]["seconds"] for name in counts(rank))
        assert rank["mpi_seconds"] == pytest.approx(in_calls, rel=0.001)
        assert rank["mpi_seconds"] < rank["observed_seconds"]
    barrier = ranks[0]["functions"]["MPI_Barrier"]
    assert barrier["max_seconds"] == pytest.approx(longest[ranks[0]["pid"]], rel=0.05)
    assert barrier["min_seconds"] < barrier["seconds"] / 3 < barrier["max_seconds"]


def test_time_rises_while_a_call_is_in_flight(session, program):
    traced = session(OPENMPI4, program(OPENMPI4, "long_wait.c"), "send")
    traced.job.advance_to("late", count=1)
    wait_for_calls(traced.address, "MPI_Recv", 1)

    def seconds_in_receive():
        exposition = get(traced.address)
        [sample] = samples(exposition, "mpitrace_call_seconds_total", function="MPI_Recv")
        return sample.value

    first = seconds_in_receive()
    wait_until(lambda: seconds_in_receive() > first + 0.2, "the call's time to rise", timeout=30)
    receiver, _ = ranks_of(traced.finish())
    assert first + 0.2 < receiver["functions"]["MPI_Recv"]["seconds"] <= receiver["mpi_seconds"]


def test_call_sites_have_their_function_and_line(session, program):
    traced = session(OPENMPI4, program(OPENMPI4, "sites.c"), ranks=1)
    [rank] = ranks_of(traced.finish())
    places = {
        site["calls"]: (site["location"]["function"], site["location"]["line"])
        for site in rank["functions"]["MPI_Barrier"]["sites"]
    }
    lines = {name: int(traced.job.told(name)[rank["pid"]]) for name in ("assemble", "main")}
    assert places == {13: ("assemble", lines["assemble"]), 29: ("main", lines["main"])}
    assert f"sites.c:{lines['main']}" in traced.report()
