"""`attach` with its default budget, on real jobs."""

import random
import re
import signal
import time
from pathlib import Path

import pytest

from support import leftovers
from support.mpis import DEBIAN_MPIS, MPICH4, OPENMPI4
from support.processes import wait_until
from support.product import ranks_of
from support.programs import build
from support.prometheus import get, samples

HERE = Path(__file__).parent


def metric(tracer, name, **labels):
    return sum(sample.value for sample in samples(get(tracer.address), name, **labels))


def wait_for_state(tracer, function, state):
    wait_until(
        lambda: metric(tracer, "mpitrace_function_state", function=function, state=state),
        f"{function} to be {state}",
    )


@pytest.fixture
def phases(launch, attach):
    def phases(hot_call, *flags):
        job = launch(OPENMPI4, build(OPENMPI4, HERE / "phases.c"), hot_call, ranks=1)
        job.wait_at("ready")
        tracer = attach(job, *flags)
        job.release()
        return job, tracer

    return phases


def test_a_hot_function_is_shed_and_restored_while_the_others_stay_exact(phases, workdir):
    job, tracer = phases("reduce")
    wait_for_state(tracer, "MPI_Allreduce", "sampled")
    (workdir / "cool").touch()
    wait_for_state(tracer, "MPI_Allreduce", "timed")
    (workdir / "done").touch()
    job.wait_at("cooled")
    counted = metric(tracer, "mpitrace_calls_total", function="MPI_Allreduce")
    job.advance_to("done")

    [rank] = ranks_of(tracer.profile())
    hot, rare, burst = (rank["functions"][f"MPI_{n}"] for n in ("Allreduce", "Bcast", "Barrier"))
    assert hot["calls"] == counted + 101 < job.told("hot")[rank["pid"]] / 10
    assert hot["seconds"] > hot["timed_seconds"] > 0
    assert not (hot["calls_exact"] or hot["seconds_exact"] or rank["mpi_seconds_exact"])
    assert (rare["calls"], burst["calls"]) == (job.told("rare")[rank["pid"]], 1009)
    for figures in (rare, burst):
        assert figures["calls_exact"] and figures["seconds_exact"]
        assert sum(count for _, count in figures["histogram"]) == figures["calls"]
    assert rank["overhead_seconds"] > 0
    assert "overhead budget" in tracer.stdout


def test_a_call_in_flight_when_its_probes_were_shed_does_not_span_the_gap(launch, attach, workdir):
    job = launch(OPENMPI4, build(OPENMPI4, HERE / "always_inside.c"), ranks=1)
    [pid] = job.wait_at("ready")
    tracer = attach(job)
    job.release()
    wait_for_state(tracer, "MPI_Reduce_local", "sampled")
    (workdir / "cool").touch()
    wait_for_state(tracer, "MPI_Reduce_local", "timed")
    (workdir / "done").touch()
    longest = job.told("longest")[pid]
    job.finish()

    [rank] = ranks_of(tracer.final_profile())
    assert rank["functions"]["MPI_Reduce_local"]["max_seconds"] <= longest * 1.01


def test_ten_million_polls_are_shed_and_are_not_progress(phases, workdir):
    job, tracer = phases("poll")
    wait_for_state(tracer, "MPI_Iprobe", "sampled")
    wait_until(lambda: metric(tracer, "mpitrace_rank_stalled_seconds") > 1, "a stall")
    assert not samples(get(tracer.address), "mpitrace_rank_last_progress_timestamp_seconds")
    (workdir / "cool").touch()
    (workdir / "done").touch()
    job.wait_at("cooled")

    [rank] = ranks_of(tracer.profile())
    polls = rank["functions"]["MPI_Iprobe"]
    assert job.told("hot")[rank["pid"]] > 10_000_000 > 20 * polls["calls"]
    assert not polls["calls_exact"] and polls["seconds"] > polls["timed_seconds"]
    assert rank["last_progress_at"] is not None


def test_progress_is_seen_in_a_function_that_has_no_probe(launch, attach):
    job = launch(OPENMPI4, build(OPENMPI4, HERE / "self_checking.c"), ranks=1)
    job.wait_at("ready")
    tracer = attach(job)
    job.release()
    wait_for_state(tracer, "MPI_Allreduce", "sampled")
    later = time.time() + 0.5
    name = "mpitrace_rank_last_progress_timestamp_seconds"
    wait_until(lambda: metric(tracer, name) > later, "progress to be seen")
    assert not samples(get(tracer.address), "mpitrace_rank_stalled_seconds")


@pytest.mark.parametrize("returns", ["auto", "off"])
@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_a_call_in_flight_at_the_attach_is_shown(mpi, returns, launch, attach):
    job = launch(mpi, build(mpi, HERE / "late_sender.c"))
    job.wait_at("ready", count=1)
    job.told("waiting", count=1)
    tracer = attach(job, "--returns", returns)
    wait_until(
        lambda: metric(tracer, "mpitrace_call_seconds_total", function="MPI_Recv") > 0.3,
        "the call's time to rise",
    )
    wait_until(lambda: "MPI_Recv" in tracer.stderr, "the live view to show it")

    waiter, sender = ranks_of(tracer.profile())
    call, figures = waiter["current_call"], waiter["functions"]["MPI_Recv"]
    assert (call["function"], call["location"]["function"]) == ("MPI_Recv", "wait_for_message")
    assert not call["seconds_exact"] and not figures["seconds_exact"]
    assert figures["calls"] == 0
    assert figures["seconds"] <= waiter["observed_seconds"] * 1.02
    assert 0.3 < waiter["mpi_seconds"] <= waiter["observed_seconds"]
    assert waiter["stalled_seconds"] > 0.3 and waiter.get("last_progress_at") is None
    assert not sender.get("current_call") and sender["mpi_seconds"] == 0
    job.advance_to("done")
    job.finish()


def test_a_call_in_flight_is_found_while_another_thread_makes_calls(launch, attach):
    job = launch(OPENMPI4, build(OPENMPI4, HERE / "late_sender.c"), "poll")
    job.wait_at("ready", count=1)
    job.told("waiting", count=1)
    tracer = attach(job)
    wait_until(
        lambda: metric(tracer, "mpitrace_call_seconds_total", function="MPI_Recv") > 1,
        "the call's time to rise",
    )
    waiter, _ = ranks_of(tracer.profile())
    assert waiter["functions"]["MPI_Iprobe"]["calls"] > 0
    assert waiter["mpi_seconds"] > 1 and not waiter["mpi_seconds_exact"]


def test_a_call_in_flight_is_not_lost_behind_the_library_s_own_calls(launch, attach):
    job = launch(MPICH4, build(MPICH4, HERE / "long_write.c"))
    job.told("writing")
    tracer = attach(job, "--overhead", "off")
    name = "MPI_File_write_at_all"
    for number in ("0", "1"):
        labels = {"rank": number, "function": name}
        wait_until(
            lambda labels=labels: (
                metric(tracer, "mpitrace_rank_call_seconds_total", **labels) > 1.5
            ),
            "the call's time to rise",
        )
    for rank in ranks_of(tracer.profile()):
        assert list(rank["functions"]) == [name] and rank["current_call"]["function"] == name
        assert rank["mpi_seconds"] > 0.8 * (rank["observed_seconds"] - rank["unobserved_seconds"])


def test_ctrl_z_does_not_stop_the_governor(launch, attach):
    job = launch(OPENMPI4, build(OPENMPI4, HERE / "phases.c"), "poll", ranks=1)
    job.wait_at("ready")
    tracer = attach(job)
    assert signal.SIGTSTP in caught_signals(tracer.pid)
    tracer.send_signal(signal.SIGTSTP)
    job.release()
    wait_for_state(tracer, "MPI_Iprobe", "sampled")


def caught_signals(pid):
    mask = int(re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1], 16)
    return {number for number in signal.Signals if mask >> (number - 1) & 1}


def test_with_no_return_probes_times_come_from_samples(launch, attach):
    job = launch(OPENMPI4, build(OPENMPI4, HERE / "late_sender.c"))
    job.wait_at("ready", count=1)
    tracer = attach(job, "--returns", "off")
    wait_until(lambda: metric(tracer, "mpitrace_rank_mpi_seconds_total") > 0.2, "sampled time")
    job.advance_to("done")

    for rank in ranks_of(tracer.profile()):
        barrier = rank["functions"]["MPI_Barrier"]
        assert (barrier["calls"], barrier["calls_exact"]) == (1, True)
        assert (barrier["state"], barrier["seconds_exact"]) == ("counted", False)
        assert barrier["seconds"] is not None
        assert any("estimated from stack samples" in note for note in rank["notes"])


def test_repeated_attaches_leave_the_job_correct_and_nothing_behind(launch, attach, workdir):
    job = launch(OPENMPI4, build(OPENMPI4, HERE / "self_checking.c"), ranks=1)
    [pid] = job.wait_at("ready")
    before = leftovers.of(pid)
    job.release()
    chance = random.Random(4)
    for cycle in range(8):
        tracer = attach(job)
        time.sleep(chance.uniform(0, 0.3))
        tracer.send_signal(signal.SIGKILL if cycle % 2 else signal.SIGINT)
        tracer.wait(None)
    (workdir / "done").touch()
    job.wait_at("done")
    wait_until(lambda: leftovers.of(pid) == before, "the rank to be as it was")
    job.finish()
