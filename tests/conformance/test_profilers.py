"""A preloaded profiler is not the MPI, and its calls are not the program's."""

from support.mpis import MPICH4, OPENMPI4
from support.product import counts, ranks_of

PROGRAMS_OWN = {
    "MPI_File_open": 1,
    "MPI_File_write_all": 13,
    "MPI_File_close": 1,
    "MPI_Allreduce": 3,
}


def test_a_profiler_that_defines_pmpi_init(backend, session, program):
    mpi = {"bpf": OPENMPI4, "native": MPICH4}[backend]
    profiler = program(mpi, "io_profiler.c", "-shared", "-fPIC", name="libio_profiler.so")
    # The launcher and the shells have the profiler too, and through it the MPI.
    command = ["sh", "-c", '"$0"; exit', program(mpi, "collective_io.c")]
    traced = session(mpi, *command, env={"LD_PRELOAD": profiler}, flags=["--messages"])
    ranks = ranks_of(traced.finish())
    assert [rank["pid"] for rank in ranks] == traced.job.rank_pids
    for rank in ranks:
        assert counts(rank) == PROGRAMS_OWN
        assert rank["mpi"].startswith(("Open MPI 4", "MPICH 4"))
        assert rank["functions"]["MPI_File_write_all"]["bytes_sent"] == 13 * 256
        if backend == "native":
            own = {each["function"]: each["calls"] for each in rank["tool_calls"]}
            assert own == {**dict.fromkeys(PROGRAMS_OWN, 1), "MPI_Allreduce": 5}
    if backend == "native":
        assert (
            "16 calls by libio_profiler.so, left out of the figures: 10 MPI_Allreduce"
            in traced.report()
        )
