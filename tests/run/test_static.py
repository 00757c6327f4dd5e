"""Programs with their MPI library linked in: BPF as they are, or `mpitrace link`."""

import pytest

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
