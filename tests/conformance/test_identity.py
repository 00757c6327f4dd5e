"""Which job a process belongs to, and which rank it is."""

import csv
import io
import os
import shlex
import shutil
import socket

import pytest

from support.mpis import DEBIAN_MPIS, INTEL, MPICH4, MPICH5, OPENMPI4
from support.product import counts, ranks_of
from support.programs import barriers
from support.prometheus import check_metrics, get, samples, wait_until_traced


def scrape_at_the_end(traced, pids):
    """The metrics with every rank in them, checked for validity and for repeated series."""
    wait_until_traced(traced.address, pids)
    exposition = get(traced.address)
    check_metrics(exposition)
    series = [line.rsplit(" ", 1)[0] for line in exposition.splitlines() if line[:1] != "#"]
    assert len(series) == len(set(series))
    return exposition


def worlds(profile):
    """For each launch, its size and each rank's number and barriers."""
    assert len({job["launch"] for job in profile["jobs"]}) == len(profile["jobs"])
    return sorted(
        (job["size"], sorted((r["rank"], counts(r)["MPI_Barrier"]) for r in job["ranks"]))
        for job in profile["jobs"]
    )


@pytest.mark.parametrize("mpi", [*DEBIAN_MPIS, INTEL], ids=str)
def test_two_launches_in_one_slurm_job(mpi, session):
    launches = [
        f"OMPI_MCA_orte_tmpdir_base=$PWD/{calls} {shlex.join(mpi.command(barriers(mpi), calls))} &"
        for calls in (13, 29)
    ]
    # As in a batch script, whose own task number every rank inherits.
    env = {**mpi.env, "SLURM_JOB_ID": "4812", "SLURM_PROCID": "0"}
    script = f"mkdir 13 29; {' '.join(launches)} wait"
    traced = session(None, "sh", "-c", script, ranks=4, env=env)
    scrape_at_the_end(traced, traced.job.advance_to("done"))
    profile = traced.finish()

    assert [job["job_id"] for job in profile["jobs"]] == ["4812", "4812"]
    assert worlds(profile) == [(2, [(0, 13), (1, 13)]), (2, [(0, 29), (1, 29)])]


@pytest.mark.parametrize("mpi", [OPENMPI4, MPICH5], ids=str)
def test_spawned_ranks_are_a_world_of_their_own(mpi, session, program):
    # Ranks of different worlds cannot share memory.
    env = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    traced = session(mpi, program(mpi, "spawning.c"), ranks=1, env=env)
    children = traced.job.advance_to("spawned", count=2)
    wait_until_traced(traced.address, children)
    traced.job.release(*children)
    scrape_at_the_end(traced, traced.job.wait_at("done", count=3))
    assert worlds(traced.finish()) == [(1, [(0, 13)]), (2, [(0, 29), (1, 29)])]


@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_two_programs_in_one_world(mpi, session, workdir):
    ocean, air = (shutil.copy(barriers(mpi), workdir / name) for name in ("ocean", "air"))
    command = mpi.command(ocean, 13, ":", "-n", 2, air, 13, ranks=1)
    traced = session(None, *command, ranks=3, env=mpi.env)
    traced.job.advance_to("done")
    profile = traced.finish()

    assert worlds(profile) == [(3, [(0, 13), (1, 13), (2, 13)])]
    assert [rank["command"] for rank in ranks_of(profile)] == ["ocean", "air", "air"]


@pytest.mark.every_mpi
def test_a_wrapper_script_is_not_a_rank(mpi, session):
    traced = session(mpi, "sh", "-c", '"$@"; exit $?', "wrapper", barriers(mpi), 13)
    pids = traced.job.advance_to("done")
    profile = traced.finish()

    assert worlds(profile) == [(2, [(0, 13), (1, 13)])]
    assert {rank["pid"]: rank["rank"] for rank in ranks_of(profile)} == traced.job.told("rank")
    assert [rank["pid"] for rank in ranks_of(profile)] == pids


@pytest.mark.parametrize(
    "env", [{}, {"ACME_JOB": "77", "ACME_RANK": "3"}], ids=["no-launcher", "unknown-launcher"]
)
def test_an_unknown_rank_is_not_guessed(env, session):
    traced = session(None, barriers(MPICH4), 13, ranks=1, env={**MPICH4.env, **env})
    [pid] = traced.job.advance_to("done")
    [info] = samples(scrape_at_the_end(traced, [pid]), "mpitrace_rank_info")
    profile = traced.finish()

    [rank] = ranks_of(profile)
    assert (rank["rank"], counts(rank)) == (None, {"MPI_Barrier": 13})
    assert socket.gethostname().startswith(rank["host"])
    assert info.labels["rank"] == f"{rank['host']}:{pid}"
    assert info.labels["job_id"] == profile["jobs"][0]["job_id"] == profile["jobs"][0]["launch"]


def test_command_names_stay_text(session, workdir):
    # Each is short enough for the kernel to keep it whole as the process's name.
    names = ['=SUM(1,"2")\\', "<script>\x1b[2J", os.fsdecode(b"a\n\xff[bold]'z")]
    first, *others = (shutil.copy(barriers(MPICH4), workdir / name) for name in names)
    rest = [word for path in others for word in (":", "-n", 1, path, 3)]
    traced = session(None, *MPICH4.command(first, 3, *rest, ranks=1), ranks=3, env=MPICH4.env)
    exposition = scrape_at_the_end(traced, traced.job.advance_to("done"))
    ranks = ranks_of(traced.finish())

    assert [counts(rank) for rank in ranks] == [{"MPI_Barrier": 3}] * 3
    [info] = samples(exposition, "mpitrace_rank_info", rank="0")
    assert info.labels["command"] == ranks[0]["command"] == names[0]
    tracer = traced.tracer or traced.job
    for text in (traced.report(), traced.report("csv"), tracer.stdout + tracer.stderr):
        assert "MPI_Barrier" in text
        assert "\x1b" not in text and "\udcff" not in text
    rows = list(csv.reader(io.StringIO(traced.report("csv"))))
    assert len({len(row) for row in rows}) == 1
    assert not [cell for row in rows for cell in row if cell.startswith("=")]
    page = traced.report("html")
    assert "&lt;script&gt;" in page
    assert page.count("<script") == page.count("</script>")
