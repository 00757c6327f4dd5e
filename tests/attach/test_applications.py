"""LAMMPS as Debian ships it, attached to while it runs."""

import re

import pytest

from support.mpis import OPENMPI4, PYTHON
from support.product import ranks_of
from support.prometheus import check_metrics, get, wait_for_calls
from support.workloads import lammps


@pytest.fixture
def pause(program):
    """A line of LAMMPS input at which rank 0 pauses at "ready"."""
    return f"shell {PYTHON} {program(None, 'pause.py')}"


@pytest.mark.alone
def test_lammps_keeps_exact_times_and_its_results(launch, attach, workdir, pause):
    untraced = launch(OPENMPI4, *lammps(workdir, 200)).finish()
    job = launch(OPENMPI4, *lammps(workdir, 200, before=pause))
    job.wait_at("ready", count=1)
    tracer = attach(job, "--overhead", "off", "--returns", "auto")
    job.finish()

    for rank in ranks_of(tracer.final_profile()):
        assert rank["state"] == "finalized"
        functions = rank["functions"]
        # Each step trades ghost atoms with the other rank: 2 swaps forward and 2 back.
        assert functions["MPI_Send"]["calls"] >= 4 * 200
        for name in ("MPI_Send", "MPI_Irecv", "MPI_Wait", "MPI_Allreduce"):
            assert functions[name]["calls_exact"] and functions[name]["seconds_exact"]
            assert functions[name]["seconds"] > 0
    assert "LAMMPS_NS::CommBrick::" in tracer.stdout
    last_step = re.compile(r"(?m)^ +200 .*$")
    assert last_step.search(job.stdout)[0] == last_step.search(untraced.stdout)[0]


@pytest.mark.alone
def test_prometheus_gives_each_ranks_mpi_share(launch, attach, prometheus, workdir, pause):
    job = launch(OPENMPI4, *lammps(workdir, 100_000_000, before=pause))
    job.wait_at("ready", count=1)
    job.release()
    tracer = attach(job)
    wait_for_calls(tracer.address, "MPI_Send", 1)
    server = prometheus(tracer.address)
    share = (
        "rate(mpitrace_rank_mpi_seconds_total[1m]) / rate(mpitrace_rank_observed_seconds_total[1m])"
    )
    shares = {labels["rank"]: value for labels, value in server.wait_for(f"{share} > 0", series=2)}

    assert shares.keys() == {"0", "1"}
    assert all(value <= 1 for value in shares.values())
    ranks = server.query("mpitrace_rank_info")
    assert {(labels["command"], labels["mpi"][:10]) for labels, _ in ranks} == {
        ("lmp", "Open MPI 4")
    }
    check_metrics(get(tracer.address))
