"""Debian's 6.1 kernel, as it is and made to answer as 4.18. One boot serves every test."""

import compileall
import json
import sys
from pathlib import Path

import pytest
from kernels.machine import debian_kernel, run_in_machine
from kernels.pretence import as_on

from support.mpis import MPICH4, OPENMPI4, PYTHON
from support.paths import ROOT
from support.product import barrier_counts, counts
from support.programs import barriers, build

pytestmark = [pytest.mark.extended, pytest.mark.alone, pytest.mark.timeout(1200)]

KERNELS = {"6.1": None, "4.18": "4.18"}
BINDINGS = {
    "c": (OPENMPI4, "exchange.c"),
    "c++": (MPICH4, "exchange.cc", "-Wl,--no-as-needed"),
    "mpif.h": (OPENMPI4, "exchange.F90", "-DMPIF_H"),
    "use mpi": (MPICH4, "exchange.F90", "-DUSE_MPI"),
    "use mpi_f08": (OPENMPI4, "exchange.F90", "-DUSE_MPI_F08"),
    "mpi4py": (OPENMPI4, "exchange.py"),
}
BOTH = {"MPI_Barrier": 31, "MPI_Allreduce": 23, "MPI_Irecv": 7, "MPI_Isend": 7, "MPI_Waitall": 7}
EXCHANGE = [{**BOTH, "MPI_Send": 1009}, {**BOTH, "MPI_Recv": 1009}]
FILE_CALLS = {"MPI_File_open": 1, "MPI_File_write_all": 13, "MPI_File_close": 1, "MPI_Allreduce": 3}
ONE_FUNCTION = ["--functions", "MPI_Allreduce", "--returns", "off"]

each_kernel = pytest.mark.parametrize("kernel", KERNELS)


def job(mpi, *program, ranks=2, is_interrupted=False, tells_wall=False):
    return {
        "command": mpi.command(*program, ranks=ranks),
        "env": mpi.env,
        "ranks": ranks,
        "is_interrupted": is_interrupted,
        "tells_wall": tells_wall,
    }


def conformance_job(mpi, source, *flags, **options):
    program = build(mpi, ROOT / "tests/conformance/programs" / source, flags=flags)
    return job(mpi, *([PYTHON] if source.endswith(".py") else []), program, **options)


def tracers(name, jobs, *flags, prefix=(), kernels=KERNELS):
    common = {"jobs": jobs, "flags": flags, "prefix": prefix}
    return {f"{name} {kernel}": {**common, "env": as_on(KERNELS[kernel])} for kernel in kernels}


def plan():
    """Two rounds. Another tracer's return probes would spoil the case that is to have none."""
    limit = ["prlimit", "--nofile=1024:1024"]
    io = {"io": conformance_job(MPICH4, "collective_io.c", tells_wall=True)}
    eight = {"eight": job(OPENMPI4, barriers(OPENMPI4), 7, ranks=8, is_interrupted=True)}
    languages = {name: conformance_job(*how) for name, how in BINDINGS.items()}
    return [
        {
            "jobs": eight | io,
            "tracers": tracers("limited", ["eight"], "--functions", "*", prefix=limit)
            | tracers("no returns", ["io"], "--returns", "off", kernels=["6.1"])
            | tracers("one function", ["io"], *ONE_FUNCTION, kernels=["6.1"]),
        },
        {"jobs": languages | io, "tracers": tracers("default", [*languages, "io"], "--messages")},
    ]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    shared = tmp_path_factory.mktemp("machine")
    (shared / "plan.json").write_text(json.dumps(plan()))
    # The guest cannot keep what it compiles.
    for folder in ("mpitrace", "tests/support"):
        compileall.compile_dir(ROOT / folder, quiet=1)
    guest = Path(__file__).with_name("guest.py")
    command = ["env", f"PYTHONPATH={ROOT / 'tests'}", sys.executable, guest]
    console = run_in_machine(debian_kernel(), command, shared, timeout=1000)
    print(console)
    assert (shared / "results.json").exists(), console
    return {**json.loads((shared / "results.json").read_text()), "console": console}


def ranks_in(tracer, job):
    ranks = {rank["pid"]: rank for each in tracer["profile"]["jobs"] for rank in each["ranks"]}
    return [ranks[pid] for pid in tracer["pids"][job]]


def test_the_kernel_is_unharmed_and_has_no_new_mount(results):
    assert results["release"].startswith("6.1.")
    assert "Call Trace" not in results["console"]
    assert "tracefs" not in results["mounts"]


def test_each_kernel_gets_its_own_way_of_attaching(results):
    appended, single = (results["tracers"][f"limited {kernel}"]["events"] for kernel in KERNELS)
    # An entry for each function of the library, and exits for the few that the program imports.
    assert len(appended) > 400 and len(set(appended)) < 8
    assert 0 < len(single) == len(set(single)) < 30


@each_kernel
@pytest.mark.parametrize("binding", BINDINGS)
def test_every_language_gives_the_same_counts(kernel, binding, results):
    ranks = ranks_in(results["tracers"][f"default {kernel}"], binding)
    assert [counts(rank) for rank in ranks] == EXCHANGE
    for rank in ranks:
        assert rank["state"] == "finalized"
        for name in counts(rank):
            figures = rank["functions"][name]
            assert figures["calls_exact"] and figures["seconds_exact"] and figures["seconds"] > 0
    assert [[peer["messages"] for peer in rank["peers"]] for rank in ranks] == [[1016], [7]]


@pytest.mark.parametrize("tracer", ["default 6.1", "default 4.18", "no returns 6.1"])
def test_io_layer_calls_are_left_out(tracer, results):
    assert [counts(rank) for rank in ranks_in(results["tracers"][tracer], "io")] == [FILE_CALLS] * 2


def test_io_layer_calls_are_left_out_when_the_outer_call_is_not_traced(results):
    ranks = ranks_in(results["tracers"]["one function 6.1"], "io")
    assert [counts(rank) for rank in ranks] == [{"MPI_Allreduce": 3}] * 2


@each_kernel
def test_mpi_time_is_within_wall_time(kernel, results):
    tracer = results["tracers"][f"default {kernel}"]
    for rank in ranks_in(tracer, "io"):
        assert 0 < rank["mpi_seconds"] <= tracer["wall"]["io"][str(rank["pid"])] * 1.001


@each_kernel
def test_every_function_of_eight_ranks_within_the_usual_file_limit(kernel, results):
    tracer = results["tracers"][f"limited {kernel}"]
    assert tracer["descriptors"] < 256
    assert barrier_counts(tracer["profile"]) == dict.fromkeys(tracer["pids"]["eight"], 7)
    assert "MPI_Barrier" in tracer["report"]
