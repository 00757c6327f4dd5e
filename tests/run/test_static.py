"""Programs with their MPI library linked in: BPF as they are, or `mpitrace link`."""

import pytest

from mpitrace.capture.recorder.relink import output_of
from mpitrace.monitor.static import static_programs
from support.mpis import MPICH4
from support.processes import UNPRIVILEGED, run
from support.product import counts, mpitrace_command, ranks_of
from support.requirements import require_root

EXPECTED = [{"MPI_Barrier": 29, "MPI_Allreduce": 1, "MPI_Sendrecv": 1}] * 2
STATIC_MPICH = ["-l:libmpich.a", "-lpthread", "-lhwloc", "-lucp", "-lucs", "-lm"]


@pytest.fixture
def main(program):
    return program(MPICH4, "reductions.c", "-c", name="main.o")


@pytest.fixture
def static(program):
    return program(MPICH4, "reductions.c", *STATIC_MPICH, "-Wl,--as-needed")


@pytest.fixture
def profile(mpitrace):
    return lambda: ranks_of(mpitrace("report", "out", "--format", "json").json())


def run_words(user=None):
    return [mpitrace_command(user), "run", "--output-dir", "out", "--overhead", "off", "--"]


@pytest.mark.parametrize("form", ["around", "under"])
def test_root_gets_every_call_with_bpf(form, static, launch, profile):
    require_root()
    if form == "around":
        launch(MPICH4, static, prefix=run_words()).wait()
    else:
        launch(MPICH4, *run_words(), static).wait()
    ranks = profile()
    assert [counts(rank) for rank in ranks] == EXPECTED
    assert {(r["backend"], r["functions"]["MPI_Init"]["calls"]) for r in ranks} == {("bpf", 1)}


def test_a_user_is_told_to_relink_and_the_job_runs(static, launch):
    job = launch(MPICH4, static, prefix=run_words(UNPRIVILEGED), user=UNPRIVILEGED).wait()
    assert job.stdout.startswith("0x1.333")
    assert "mpitrace link" in job.stderr


def test_a_static_program_among_the_arguments_stays_an_argument(static, mpitrace):
    assert mpitrace("run", "--", "echo", static).stdout == f"{static}\n"


@pytest.mark.parametrize(
    ("command", "places"),
    [
        ("srun -J {0} {0} {0}", [3]),
        ("timeout 9 mpirun --mca a {0} -n 2 taskset 1 {0} : -n 1 {0}", [10, 14]),
    ],
)
def test_static_programs_are_found_where_a_program_stands(command, places, static):
    assert static_programs([word.format(static) for word in command.split()]) == places


def test_an_option_that_begins_like_the_output_is_not_it():
    assert output_of(["icc", "a.o", "-o", "app", "-opt-report"]).name == "app"


def test_a_link_that_names_its_sources_language(main, mpitrace, workdir):
    (workdir / "extra.txt").write_text("int extra;\n")
    mpitrace("link", "--", "gcc", main, "-x", "c", "extra.txt", *STATIC_MPICH)
    assert "__wrap_MPI_Barrier" in run(["nm", workdir / "a.out"]).stdout


def test_a_stripped_link_with_another_wrapping_tool(main, program, mpitrace, launch, profile):
    tool = program(MPICH4, "pmpi_tool.c", "-c", "-DLINKED", name="tool.o")
    wraps = "-Wl,--wrap=MPI_Barrier,--wrap=MPI_Finalize"
    mpitrace("link", "--", "gcc", "-s", main, tool, wraps, *STATIC_MPICH, "-o", "my app")
    job = launch(MPICH4, "./my app", prefix=run_words(UNPRIVILEGED), user=UNPRIVILEGED).wait()
    assert job.stdout.count("tool: 29\n") == 2
    ranks = profile()
    assert [counts(rank) for rank in ranks] == EXPECTED
    assert {(rank["backend"], rank["state"]) for rank in ranks} == {("native", "finalized")}


def test_a_shared_mpi_is_linked_as_usual(main, mpitrace, workdir):
    linked = mpitrace("link", "--", *MPICH4.compilers["c"], main, "-oapp")
    assert "linked as usual" in linked.stderr
    assert "mpitrace" not in run(["nm", workdir / "app"]).stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gcc", "absent.o"], "absent.o"),
        (["gcc", "-c", "a.c"], "does not link a program"),
        (["no-such-compiler"], "cannot run no-such-compiler"),
        (["true"], "cannot read the program a.out"),
    ],
)
def test_a_link_that_cannot_work_says_why(words, message, mpitrace):
    assert mpitrace("link", "--", *words, status=1).stderr.count(message) == 1
