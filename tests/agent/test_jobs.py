"""A job's way through the agent: found, counted, saved and forgotten."""

import os
import signal

import psutil
import pytest

from support.mpis import MPICH4, OPENMPI4, PYTHON
from support.paths import ROOT
from support.processes import UNPRIVILEGED, wait_until
from support.product import barrier_counts, mpitrace_command
from support.programs import barriers, build
from support.prometheus import check_metrics, get, samples, wait_until_traced
from support.requirements import require_root

RANK_SOURCE = ROOT / "tests/support/rank/barriers.c"


def test_jobs_from_before_and_after_the_start_are_counted_exactly(node):
    early = node.start_job("11", calls=13)
    node.start_agent()
    late = node.start_traced_job("12", calls=29, mpi=MPICH4, user=UNPRIVILEGED)
    early.advance_to("done")
    late.advance_to("done")

    wait_until(lambda: (node.barriers("11"), node.barriers("12")) == (26, 58), "the barriers")
    ranks = {
        (s.labels["job_id"], s.labels["rank"], s.labels["user"]) for s in node.samples("rank_info")
    }
    assert ranks == {("11", r, "root") for r in "01"} | {("12", r, UNPRIVILEGED) for r in "01"}
    assert not node.samples("call_duration_seconds_count"), "return probes are off by default"
    assert not node.samples("rank_calls_total")
    check_metrics(get(node.address))
    assert get(node.address, "/healthz") == "ok\n"


def test_a_finished_job_is_served_and_saved_and_then_expires(node, mpitrace):
    node.start_agent("--keep-finished", "5")
    job = node.start_traced_job("21", calls=17)
    job.advance_to("done")
    job.finish()

    wait_until(lambda: len(node.samples("rank_ended", state="finalized")) == 2, "the end")
    assert node.barriers("21") == 34
    wait_until(lambda: "job_id" not in get(node.address), "the job's series to expire")
    saved = mpitrace("report", "--format", "json", node.spool / "0/21").json()
    assert barrier_counts(saved) == dict.fromkeys(job.inner_pids, 17)


def test_times_are_sampled_by_default_and_a_stall_from_before_the_start_is_exported(node):
    job = node.start_job("31")
    job.release(job.rank_pids[0])
    node.start_agent()

    [call] = wait_until(lambda: node.samples("rank_current_call_seconds"), "the call in flight")
    assert (call.labels["rank"], call.labels["function"]) == ("0", "MPI_Barrier")
    wait_until(lambda: node.value("rank_stalled_seconds", rank="0") > 1, "the stall")
    wait_until(lambda: node.value("rank_mpi_seconds_total", rank="0") > 0.5, "sampled time")
    assert node.value("rank_estimated", rank="0") == 1
    assert node.value("rank_mpi_seconds_total", rank="1") == 0


@pytest.mark.alone
def test_settings_turn_on_return_probes_and_the_functions_of_each_rank(node):
    detail = ("--rank-functions", "on", "--functions", "MPI_Bar*")
    node.start_agent("--returns", "on", "--overhead", "off", *detail)
    assert node.samples("agent_info", returns="on", functions="chosen")
    node.start_traced_job("41", calls=19).advance_to("done")

    barrier = {"function": "MPI_Barrier"}
    wait_until(lambda: node.value("call_duration_seconds_count", **barrier) == 38, "timed calls")
    assert [sample.value for sample in node.samples("rank_calls_total", **barrier)] == [19, 19]


def test_process_events_wake_an_agent_outside_any_namespace(start_mpitrace, launch, workdir):
    """It sees the whole machine, so its filter admits only this test's program."""
    require_root()
    program = workdir / workdir.name
    program.symlink_to(barriers(OPENMPI4))
    arguments = ["agent", "--listen", "0", "--spool", "off", "--commands", program.name]
    address = start_mpitrace(*arguments).wait_until_tracing().wait_for_line("Serving").split("/")[2]
    assert samples(get(address), "mpitrace_agent_info", discovery="events")
    job = launch(OPENMPI4, program, 3, ranks=1)
    wait_until_traced(address, job.wait_at("ready"))


def test_filters_and_opting_out(node):
    excluded_program = build(OPENMPI4, RANK_SOURCE, name="secret-solver")
    node.start_job("excluded user", user="daemon", ranks=1)
    node.start_job("excluded command", excluded_program, 1, ranks=1)
    node.start_job("opted out", env={"MPITRACE_OPT_OUT": "1"}, ranks=1)
    node.start_job("wanted", env={"MPITRACE_OPT_OUT": "0"}, ranks=1)

    agent = node.start_agent(
        "--exclude-users", "daemon,bin sys,x*", "--exclude-commands", "secret-*"
    )
    assert node.job_ids() == {"wanted"}
    [warning] = [line for line in agent.stderr.splitlines() if line.startswith("Warning")]
    assert "'bin sys'" in warning
    agent.stop()
    node.start_agent("--users", "0", "--commands", "barriers,wrf", "--allow-opt-out", "off")
    assert node.job_ids() == {"wanted", "opted out"}


@pytest.mark.alone
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_restart_harms_no_job(node, number):
    first = node.start_agent("--returns", "on")
    job = node.start_traced_job("51", calls=23)
    job.release(job.rank_pids[0])
    wait_until(lambda: node.barriers("51") == 1, "a call in flight")
    first.send_signal(number)
    first.wait(0 if number == signal.SIGTERM else None)

    node.start_agent("--listen", first.address)
    job.advance_to("done")
    wait_until(lambda: node.barriers("51") >= 45, "the barriers after the restart")
    job.finish()
    wait_until(
        lambda: [p.suffix for p in (node.spool / "0/51").iterdir()] == [".json"], "a profile"
    )


def test_a_job_in_a_container_that_loads_mpi_late(node, workdir):
    script = workdir / "late.py"
    script.write_text(
        "from handshake import pause_at\n"
        "pause_at('ready')\n"
        "from mpi4py import MPI\n"
        "pause_at('loaded')\n"
        "for _ in range(7): MPI.COMM_WORLD.Barrier()\n"
        "pause_at('done')\n"
    )
    container = ["unshare", "--pid", "--kill-child", "--mount-proc"]
    job = node.start_job("61", PYTHON, build(OPENMPI4, script), prefix=container)
    node.start_agent()
    assert node.job_ids() == set()
    job.advance_to("loaded")
    wait_until(lambda: len(node.samples("rank_info")) == 2, "both ranks")
    job.advance_to("done")
    wait_until(lambda: node.barriers("61") == 14, "the barriers")


def test_the_tables_of_a_run_are_read_and_left_to_it(node, mpitrace, workdir):
    agent = node.start_agent()
    run = [mpitrace_command(UNPRIVILEGED), "run", "--output-dir", "out", "--listen", "0", "--"]
    job = node.start_traced_job("71", calls=37, user=UNPRIVILEGED, prefix=run)
    job.advance_to("done")
    wait_until(lambda: node.barriers("71") == 74, "the barriers")
    assert {sample.labels["backend"] for sample in node.samples("rank_info")} == {"native"}

    # Killed ranks save nothing themselves, and the agent sees their end first.
    collector = next(p for p in psutil.Process(job.pid).children(True) if p.name() == "mpitrace")
    collector.suspend()
    for pid in job.rank_pids:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: len(node.samples("rank_ended", state="died")) == 2, "the deaths")
    agent.stop()
    # nsenter has stopped along with its child.
    job.send_signal(signal.SIGCONT)
    collector.resume()
    job.wait(None)
    collected = mpitrace("report", "--format", "json", workdir / "out").json()
    assert barrier_counts(collected) == dict.fromkeys(job.inner_pids, 37)


def test_series_stay_bounded_and_nothing_leaks_while_jobs_come_and_go(node):
    agent = node.start_agent("--max-series", "100", "--keep-finished", "1h")
    resident = node.start_traced_job("resident", ranks=1)

    def churn(jobs):
        for number in range(jobs):
            job = node.start_traced_job(f"short{number}", ranks=2, calls=3)
            job.advance_to("done")
            job.finish()
            wait_until(lambda: len(node.series()) <= 100, "the series to fit the cap")
        wait_until(lambda: not list(node.spool.glob("0/short*/.*")), "the profiles")

    def descriptors():
        return node.value("agent_process_open_fds")

    churn(1)
    before = descriptors()
    churn(5)
    wait_until(lambda: descriptors() <= before, "descriptors to be closed")
    assert "short0" not in node.job_ids() and "resident" in node.job_ids()
    resident.advance_to("done")
    wait_until(lambda: node.value("calls_total", job_id="resident") == 31, "calls")
    assert "Warning" not in agent.stderr
