import re

import pytest

from mpitrace.profile.classes import function_class
from mpitrace.profile.selection import is_selected
from mpitrace.target.catalogue import read_catalogue
from mpitrace.target.elf import ElfFile
from mpitrace.target.hazards import kills_filtered_returns
from mpitrace.target.names import call_name
from support.processes import run

# PyPI's MPICH 5 has no symbol for its version.
PRODUCTS = {
    "openmpi4": r"Open MPI 4\.\d+\.\d+",
    "openmpi5": r"Open MPI 5\.\d+\.\d+",
    "mpich4": r"MPICH 4\.[\d.]+",
    "mpich5": "MPICH",
    "mpich5-abi": "MPICH",
    "intel": r"Intel MPI 2021\.\d+",
}


def test_every_call_of_a_real_library_is_listed_once(mpi):
    with open(mpi.library, "rb") as file:
        elf = ElfFile(file.fileno())
        catalogue = read_catalogue(elf, elf.dynamic_symbols(), is_program=False)
    listed = [
        line.split()
        for line in run(["nm", "-D", "--defined-only", mpi.library]).stdout.splitlines()
    ]
    addresses = {address for address, kind, name in listed if kind in "TW" and call_name(name)}
    offsets = [function.entry.offset for function in catalogue.functions]
    assert len(offsets) == len(set(offsets)) == len(addresses) > 400
    assert {"MPI_Send", "MPI_File_write_all"} <= {function.name for function in catalogue.functions}
    assert re.fullmatch(PRODUCTS[str(mpi)], catalogue.product)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("PMPI_Send", "MPI_Send"),
        ("MPI_Send_c", "MPI_Send_c"),
        ("PMPIX_Comm_agree", "MPIX_Comm_agree"),
        ("MPI_T_init_thread", "MPI_T_init_thread"),
        ("MPI_COMM_DUP_FN", None),
        ("MPI_Send_f08", None),
        ("mpi_send_", None),
        ("MPIR_Send", None),
        ("MPI_Send\n", None),
    ],
)
def test_which_symbols_are_calls(symbol, name):
    assert call_name(symbol) == name


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("point-to-point", "Send Issend Recv_init Sendrecv_replace Send_c Mprobe Startall"),
        ("collective", "Barrier Iallreduce Neighbor_alltoallv Bcast_init_c Comm_split"),
        ("wait", "Wait Waitsome"),
        ("poll", "Test Testany Iprobe Improbe Win_test Parrived"),
        ("one-sided", "Put Rget Win_fence Fetch_and_op"),
        ("io", "File_open File_iwrite_at_all"),
        ("other", "Init Type_commit Get_count Test_cancelled Reduce_local Unheard_of"),
    ],
)
def test_classes(kind, names):
    assert {function_class(f"MPI_{name}") for name in names.split()} == {kind}


def test_trivial_calls_are_left_out_unless_asked_for():
    names = ["MPI_Wtime", "MPI_Comm_f2c", "MPI_Send", "MPI_Get"]
    assert [name for name in names if is_selected(name, ())] == ["MPI_Send", "MPI_Get"]
    assert [name for name in names if is_selected(name, ["mpi_w*"])] == ["MPI_Wtime"]


def test_the_kernels_that_kill_a_filtered_return():
    fatal = ["6.11.0-9-generic", "6.12.13", "6.13.2+", "6.12.0-55.el10.x86_64"]
    safe = ["4.18.0-553.el8", "6.10.14", "6.12.14", "6.13.3-arch1", "6.14.0"]
    assert all(map(kills_filtered_returns, fatal)) and not any(map(kills_filtered_returns, safe))
