"""An MPI is known by its symbols, whatever its files are called and however they are arranged."""

from pathlib import Path

import pytest

from support.mpis import INTEL, MPICH4, MPICH5, OPENMPI5
from support.processes import run
from support.product import counts, mpitrace_command

# At -O2 a forwarding function jumps to its target, and at -O0 it calls it.
forwarding = pytest.mark.parametrize("optimisation", ["-O0", "-O2"])


@pytest.fixture
def small_mpi(library):
    return library("small_mpi.c", "libfabulous.so.3")


@pytest.fixture
def link_statically(backend, workdir):
    """Links as a backend needs: preloading cannot reach into a static program."""

    def link(*command):
        relink = [mpitrace_command(), "link", "--"] if backend == "native" else []
        run([*relink, *command, "-o", workdir / "static"])
        return workdir / "static"

    return link


@forwarding
def test_abi_shim_that_loads_the_real_mpi(optimisation, trace, program, library):
    shim = library("abi_shim.c", "libshim.so.1", optimisation)
    ranks = trace(
        MPICH4, program(None, "small_barriers.c", *shim), env={"REAL_MPI": MPICH4.library}
    )
    assert [counts(rank) for rank in ranks] == [{"MPI_Barrier": 31}] * 2


@forwarding
def test_mpi_and_pmpi_in_separate_files(optimisation, trace, program, library):
    back = library("small_mpi.c", "libvendor_core.so.7", "-DPMPI_ONLY")
    front = library("profiling_layer.c", "xq-front.so", optimisation, *back)
    ranks = trace(MPICH4, program(None, "small_barriers.c", *front))
    assert [counts(rank) for rank in ranks] == [{"MPI_Barrier": 31}] * 2


def test_mpich_linked_into_the_program(trace, program, link_statically):
    main = program(MPICH4, "collective_io.c", "-c", name="main.o")
    libraries = run(["pkg-config", "--static", "--libs", "mpich"]).stdout
    static = link_statically("gcc", main, *libraries.replace("-lmpich", "-l:libmpich.a").split())
    assert "libmpich" not in run(["ldd", static]).stdout
    expected = {
        "MPI_File_open": 1,
        "MPI_File_write_all": 13,
        "MPI_File_close": 1,
        "MPI_Allreduce": 3,
    }
    assert [counts(rank) for rank in trace(MPICH4, static)] == [expected] * 2


def test_wholly_static_program(trace, program, link_statically, workdir):
    run(["ar", "rcs", workdir / "libsmall.a", program(None, "small_mpi.c", "-c", name="mpi.o")])
    main = program(None, "small_barriers.c", "-c", name="main.o")
    static = link_statically("gcc", "-static", main, workdir / "libsmall.a")
    assert [counts(rank) for rank in trace(MPICH4, static)] == [{"MPI_Barrier": 31}] * 2


def test_two_versions_of_one_function(trace, program, library):
    script = Path(__file__).with_name("programs") / "two_versions.map"
    versioned = library("two_versions.c", "libversioned.so.2", f"-Wl,--version-script={script}")
    [rank] = trace(MPICH4, program(None, "both_versions.c", *versioned), ranks=1)
    assert counts(rank) == {"MPI_Ibarrier": 13 + 29}


@pytest.mark.parametrize("mpi", [OPENMPI5, MPICH5], ids=str)
def test_sessions_without_init(mpi, trace, program):
    once = [
        "MPI_Session_init",
        "MPI_Comm_create_from_group",
        "MPI_Comm_free",
        "MPI_Session_finalize",
    ]
    for rank in trace(mpi, program(mpi, "sessions.c")):
        assert counts(rank) == {"MPI_Barrier": 31, **dict.fromkeys(once, 1)}
        assert rank["state"] == "finalized"


@pytest.mark.parametrize("mpi", [MPICH4, INTEL], ids=str)
def test_init_thread_and_large_counts(mpi, trace, program):
    [rank] = trace(mpi, program(mpi, "large_counts.c"), ranks=1)
    assert counts(rank) == {"MPI_Send_c": 13, "MPI_Send": 29}
    assert rank["functions"]["MPI_Init_thread"]["calls"] == 1
    assert "MPI_Init" not in rank["functions"]


def test_functions_that_no_standard_has(trace, program, small_mpi):
    [rank] = trace(MPICH4, program(None, "unheard_of.c", *small_mpi), ranks=1)
    assert counts(rank) == {"MPI_Teleport": 13, "MPIX_Levitate": 29}


def test_lookalike_functions_and_data_are_left_alone(trace, program, small_mpi):
    [rank] = trace(MPICH4, program(None, "lookalikes.c", "-rdynamic", *small_mpi), ranks=1)
    assert counts(rank) == {"MPI_Barrier": 31}
