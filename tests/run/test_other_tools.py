"""Other profilers in the same process count what they would alone, and so does mpitrace."""

import pytest

from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.launch.preload import recorder_path
from support.mpis import DEBIAN_MPIS, MPICH4, OPENMPI4
from support.processes import run
from support.product import counts, mpitrace_command, ranks_of

EXPECTED = {"MPI_Barrier": 29, "MPI_Allreduce": 1, "MPI_Sendrecv": 1}


@pytest.fixture(params=["pmpi", "pmpi-tail-calls", "aliasing", "gotcha"])
def tool(request, program):
    if request.param == "gotcha":
        flags = run([mpitrace_command(), "build-flags", "--cflags", "--libs"]).stdout.split()
        return program(MPICH4, "gotcha_tool.c", "-shared", "-fPIC", *flags)
    flag = {"pmpi": "-O1", "pmpi-tail-calls": "-O2", "aliasing": "-DALIASING"}[request.param]
    return program(MPICH4, "pmpi_tool.c", "-shared", "-fPIC", flag)


@pytest.mark.parametrize("order", ["{tool}:{recorder}", "{recorder}:{tool}"])
def test_a_tool_preloaded_before_or_after(order, tool, launch, program, workdir):
    preload = order.format(tool=tool, recorder=recorder_path())
    variables = [f"LD_PRELOAD={preload}", f"MPITRACE_OUTPUT_DIR={workdir}"]
    job = launch(MPICH4, "env", *variables, program(MPICH4, "reductions.c"), ranks=1).wait()
    assert "tool: 29\n" in job.stdout
    [(_, rank)] = load_with_tables([workdir]).each_rank()
    calls = {name: stats.calls for name, stats in rank.functions.items()}
    assert calls == {**EXPECTED, "MPI_Init": 1, "MPI_Finalize": 1}
    assert rank.mpi.startswith("MPICH")


@pytest.mark.parametrize(
    ("mpi", "options"),
    [(OPENMPI4, []), (OPENMPI4, ["-x", "LD_PRELOAD={}"]), (MPICH4, ["-genv", "LD_PRELOAD", "{}"])],
    ids=["environment", "-x", "-genv"],
)
def test_run_keeps_the_users_preload(mpi, options, launch, program, mpitrace):
    tool = program(mpi, "pmpi_tool.c", "-shared", "-fPIC")
    job = launch(
        mpi,
        program(mpi, "reductions.c"),
        options=[option.format(tool) for option in options],
        env={} if options else {"LD_PRELOAD": tool},
        prefix=[mpitrace_command(), "run", "--output-dir", "out", "--"],
    ).wait()
    assert job.stdout.count("tool: 29\n") == 2
    ranks = ranks_of(mpitrace("report", "out", "--format", "json").json())
    assert [counts(rank) for rank in ranks] == [EXPECTED] * 2


@pytest.mark.parametrize("prefix", ["PMPI_", "MPI_"])
def test_a_tool_s_calls_outside_the_program_s_are_apart(prefix, launch, program, workdir):
    """With only MPI_ names, nothing says that the library does not work for the program."""
    tool = program(MPICH4, "flushing_tool.c", "-shared", "-fPIC", f"-DREDUCE={prefix}Allreduce")
    variables = [f"LD_PRELOAD={tool}:{recorder_path()}", f"MPITRACE_OUTPUT_DIR={workdir}"]
    launch(MPICH4, "env", *variables, program(MPICH4, "annotated.c"), ranks=1).wait()
    [(_, rank)] = load_with_tables([workdir]).each_rank()
    own = [(each.module, each.function, each.calls) for each in rank.tool_calls]
    is_tool = prefix == "PMPI_"
    assert own == [(tool.name, "MPI_Allreduce", 7 + 11)] * is_tool
    assert rank.functions["MPI_Allreduce"].calls == (3 if is_tool else 3 + 7 + 11)
    assert rank.functions["MPI_Barrier"].calls == 1


@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_results_are_the_same_to_the_bit(mpi, launch, program):
    reductions = program(mpi, "reductions.c")
    prefix = [mpitrace_command(), "run", "--functions", "MPI_*", "--"]
    traced = launch(mpi, reductions, prefix=prefix).wait()
    assert traced.stdout == launch(mpi, reductions).wait().stdout != ""
    assert "MPI_Wtick" in traced.stderr


def test_a_program_built_with_address_sanitizer_starts(stand_in, mpitrace):
    traced = mpitrace("run", "--", stand_in("references.c", "-fsanitize=address"))
    assert "MPI_Barrier" in traced.stderr
