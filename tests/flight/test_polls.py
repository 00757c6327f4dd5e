"""Hot polls are all counted, and only some are timed."""

import pytest

from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.launch.preload import recorder_path
from support.processes import run
from support.product import ranks_of

CALLS = 1_500_007


@pytest.fixture
def timed_polls(program):
    library = program(None, "timed_library.c", "-shared", "-fPIC", name="libtimed.so")
    return program(None, "timed_polls.c", library)


@pytest.mark.alone
@pytest.mark.parametrize(
    ("period", "call_ns", "gap_ns"),
    [
        pytest.param(53, 800, 0, id="even"),
        pytest.param(64, 4_000, 0, id="in step with a power of two"),
        pytest.param(101, 30_000, 0, id="often long"),
        pytest.param(2_003, 500_000, 0, id="shorter than a tick"),
        pytest.param(1_000_003, 300_000_000, 0, id="once very long"),
        pytest.param(20_011, 800, 3_000_000, id="long gaps"),
        pytest.param(50_021, 2_000_000, 15_000_000, id="a long call before each gap"),
    ],
)
def test_counts_are_exact_and_times_close(period, call_ns, gap_ns, timed_polls, workdir):
    env = {"LD_PRELOAD": recorder_path(), "MPITRACE_OUTPUT_DIR": workdir}
    truth = float(run([timed_polls, CALLS, period, call_ns, gap_ns], env=env).stdout)
    [(_, rank)] = load_with_tables([workdir]).each_rank()
    polls, barriers = rank.functions["MPI_Iprobe"], rank.functions["MPI_Barrier"]
    assert (polls.calls, polls.calls_exact, polls.errors) == (CALLS, True, CALLS // period)
    assert (barriers.calls, barriers.seconds_exact) == (CALLS // period, True)
    assert polls.seconds == pytest.approx(truth, rel=0.05)
    assert rank.mpi_seconds == pytest.approx(truth, rel=0.05)


@pytest.mark.parametrize("options", [(), ("--overhead", "off")], ids=["default", "off"])
def test_an_estimate_says_so(options, timed_polls, mpitrace):
    mpitrace("run", "--output-dir", "out", *options, "--", timed_polls, 100_003, 1009, 800, 0)
    [rank] = ranks_of(mpitrace("report", "out", "--format", "json").json())
    polls, is_exact = rank["functions"]["MPI_Iprobe"], bool(options)
    assert (polls["calls"], polls["calls_exact"]) == (100_003, True)
    assert polls["seconds_exact"] == rank["mpi_seconds_exact"] == is_exact
    assert ("polls_estimated" in rank["note_codes"]) != is_exact
    assert "returns_lost" not in rank["note_codes"]
