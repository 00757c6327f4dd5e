"""Real jobs that make progress badly, or that pause with good reason."""

import os
import re

import pytest

from support import workloads
from support.mpis import DEBIAN_MPIS, MPICH4, OPENMPI4
from support.processes import UNPRIVILEGED

each_family = pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)

# Both ranks get half of the box, and every atom is in rank 0's half, away from its edges.
LAMMPS_INPUT = """
units lj
atom_style atomic
processors 2 1 1
boundary f p p
lattice fcc 0.8442
region box block 0 60 0 10 0 10
create_box 1 box
region slab block 0.2 24 0 10 0 10
create_atoms 1 region slab
mass 1 1.0
velocity all create 0.1 87287
pair_style lj/cut 4.0
pair_coeff 1 1 1.0 1.0
fix 1 all nve
fix 2 all wall/reflect xlo EDGE xhi EDGE
{balance}
run 1
shell echo running
run 100000
"""


@each_family
def test_imbalance_names_the_rank_and_its_function(mpi, program, running, diagnose, draw):
    faulty = draw(2)
    result = diagnose(running(mpi, program(mpi, "load_imbalance"), faulty), favoured=True)
    evidence = result.expect("inefficient", "load_imbalance", [faulty])
    assert "Hottest: compute (" in evidence, evidence
    assert re.search(r"mostly in main \(\w+\.c:\d+\) > MPI_Allreduce", evidence), evidence


def test_imbalance_is_found_among_more_ranks_than_cores(program, running, diagnose, draw):
    faulty = draw(5)
    job = running(OPENMPI4, program(OPENMPI4, "shapes.c"), faulty, "uneven", ranks=5)
    diagnose(job, favoured=True).expect("inefficient", "load_imbalance", [faulty])


def test_imbalance_is_found_without_root(program, running, diagnose, draw):
    faulty = draw(2)
    job = running(MPICH4, program(MPICH4, "load_imbalance"), faulty, user=UNPRIVILEGED)
    result = diagnose(job, favoured=True, user=UNPRIVILEGED)
    result.expect("inefficient", "load_imbalance", [faulty])


def test_fortran_imbalance_is_placed_in_the_program(program, running, diagnose, draw):
    faulty = draw(2)
    result = diagnose(running(OPENMPI4, program(OPENMPI4, "steps.f90"), faulty), favoured=True)
    assert "steps.f90:18)" in result.expect("inefficient", "load_imbalance", [faulty])


@pytest.mark.parametrize(
    ("mpi", "kind", "clue"),
    [
        (OPENMPI4, "moving_imbalance", "MPI_Allreduce"),
        (MPICH4, "short_calls", "MPI_Allreduce took ~"),
        (OPENMPI4, "communication", r"main \(communication\.c:\d+\) > MPI_Sendrecv"),
        (MPICH4, "polling", r"main \(.*\) > MPI_Test"),
        (MPICH4, "mpi_io", r"main \(.*\) > MPI_File_write_at"),
    ],
    ids=lambda value: str(value).split(" > ")[-1].split()[0],
)
def test_waste_that_is_no_ranks_fault(mpi, kind, clue, program, running, diagnose):
    result = diagnose(running(mpi, program(mpi, kind)), seconds=2, favoured=True)
    assert re.search(clue, result.expect("inefficient", kind, []))
    assert result.findings[0]["wasted_core_seconds"] > 0


def test_a_slow_node(program, running, start_mpitrace, mpitrace, cluster, draw):
    faulty = draw(4)
    job = running(OPENMPI4, program(OPENMPI4, "slow_node"), faulty, ranks=4, cluster=cluster)
    nodes = {}
    for process in job.family():
        if process.name() == "slow_node":
            node = os.readlink(f"/proc/{process.pid}/ns/uts")
            nodes.setdefault(node, {})[int(process.environ()["PMIX_RANK"])] = process.pid
    tools = [
        start_mpitrace(
            *("attach", "--duration", 2, "--listen", 0, "--output", f"{min(pids)}.json"),
            *(f"--pid={pid}" for pid in pids.values()),
            prefix=["nsenter", "--uts", "--target", min(pids.values())],
        )
        for pids in nodes.values()
    ]
    for tool in tools:
        tool.wait()
    findings = mpitrace("diagnose", ".", "--format", "json").json()["findings"]
    # The two nodes have the same CPUs, so each may rightly be found to crowd the other.
    [first, *_] = [each for each in findings if each["kind"] != "core_contention"]
    slow = next(sorted(pids) for pids in nodes.values() if faulty in pids)
    assert (first["kind"], first["culprits"]) == ("slow_node", slow)


def test_ranks_bound_to_one_core(program, running, diagnose):
    cpu = min(os.sched_getaffinity(0))
    result = diagnose(running(OPENMPI4, "taskset", "-c", cpu, program(OPENMPI4, "balanced")))
    first = result.document["findings"][0]
    assert (first["kind"], first["culprits"], result.findings) == ("shared_cores", [0, 1], [])
    assert f"may run only on CPU {cpu}" in first["evidence"][1]


def test_a_core_that_another_program_uses(program, running, diagnose, start):
    cpu = min(os.sched_getaffinity(0))
    for _ in range(2):
        start(["taskset", "-c", cpu, "sh", "-c", "while :; do :; done"])
    job = running(MPICH4, "taskset", "-c", cpu, program(MPICH4, "balanced"), ranks=1)
    [finding] = diagnose(job).document["findings"]
    assert (finding["kind"], finding["culprits"]) == ("core_contention", [0])


@pytest.mark.parametrize(("built", "launched"), [DEBIAN_MPIS, DEBIAN_MPIS[::-1]], ids=str)
def test_the_wrong_launcher(built, launched, program, running, diagnose):
    job = running(launched, program(built, "shapes.c"), 0, "halo", env=built.env)
    diagnose(job).expect("inefficient", "singletons", [0, 1])


@pytest.mark.parametrize(
    ("mpi", "name", "shape", "clue"),
    [
        (OPENMPI4, "serial_phase", "", "computing, in compute"),
        (MPICH4, "shapes.c", "serial_output", "I/O counters are rising"),
        (OPENMPI4, "shapes.c", "worker_thread", "computing, in compute"),
        (MPICH4, "shapes.c", "child_process", "wait4()"),
        (OPENMPI4, "shapes.c", "rest", "nanosleep()"),
    ],
    ids=["compute", "output", "thread", "child", "sleep"],
)
def test_a_serial_phase_is_no_hang(mpi, name, shape, clue, program, running, diagnose, draw):
    busy = draw(2)
    result = diagnose(running(mpi, program(mpi, name), busy, shape))
    assert clue in result.expect("inconclusive", "serial_phase", [busy])


@each_family
def test_a_long_collective_is_no_hang(mpi, program, running, diagnose):
    diagnose(running(mpi, program(mpi, "long_call"))).expect("inconclusive", "long_call", [])


def lammps(running, workdir, balance):
    command = workloads.lammps(workdir, 0)
    (workdir / "in.melt").write_text(LAMMPS_INPUT.format(balance=balance))
    return running(OPENMPI4, *command, env={"OMPI_MCA_mpi_yield_when_idle": "0"})


def test_lammps_with_every_atom_on_one_rank(running, diagnose, workdir):
    result = diagnose(lammps(running, workdir, ""), seconds=2, favoured=True)
    evidence = result.expect("inefficient", "load_imbalance", [0])
    assert "Hottest: LAMMPS_NS::PairLJCut::compute" in evidence, evidence


def test_lammps_after_its_balance_command(running, diagnose, workdir):
    job = lammps(running, workdir, "balance 1.0 shift x 20 1.0")
    result = diagnose(job, seconds=3, favoured=True)
    assert result.document["efficiency"]["load_balance"] is not None
    assert "load_imbalance" not in [finding["kind"] for finding in result.findings], result
