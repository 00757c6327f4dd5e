"""The sampler's sums against what programs measure themselves."""

import os
import signal
import time

import pytest
from sample.common import PROGRAMS, key_of, site_line, stack_helpers

from mpitrace.capture.paths import with_paths
from mpitrace.capture.sample.sampler import Method
from mpitrace.capture.sample.totals import SampleTotals
from mpitrace.errors import TargetError
from support.mpis import MPICH4, OPENMPI4
from support.processes import PATIENCE, wait_until
from support.profiles import rank
from support.programs import build

# About five standard deviations, for the few hundred samples that a test waits for.
TOLERANCE = 0.15


def gather(sampler, pids, seconds):
    totals = {key_of(pid): SampleTotals() for pid in pids}

    def has_enough():
        for key, threads in sampler.drain().items():
            totals[key].add(threads)
        return all(total.seen_seconds >= seconds for total in totals.values())

    wait_until(has_enough, "samples")
    return list(totals.values())


def sample_phases(sampler, launch, mpi, mode, seconds=2, **options):
    """Each rank's totals, and the MPI share that it measured."""
    job = launch(mpi, build(mpi, PROGRAMS / "phases.c"), mode, **options)
    pids = job.wait_at("ready")
    for pid in pids:
        sampler.add(key_of(pid))
    job.release()
    totals = gather(sampler, pids, seconds)
    os.kill(pids[0], signal.SIGUSR1)
    return [(total, job.told("share")[pid]) for total, pid in zip(totals, pids, strict=True)]


def hottest(symbolizer, total):
    symbolizer.settle(PATIENCE)
    return (
        with_paths(rank(0, mpi_seconds=None), total.paths.samples())
        .hot_functions[0]
        .location.function
    )


def test_shares_sites_and_hot_functions(mpi, launch, sampler, symbolizer):
    (worker, worker_share), (waiter, waiter_share) = sample_phases(sampler, launch, mpi, "work")
    assert worker.mpi_seconds / worker.seen_seconds == pytest.approx(worker_share, abs=TOLERANCE)
    assert waiter.mpi_seconds / waiter.seen_seconds == pytest.approx(waiter_share, abs=TOLERANCE)
    assert list(waiter.function_seconds) == ["MPI_Allreduce"]
    waiter.sites("MPI_Allreduce", sampler.locate)
    assert hottest(symbolizer, worker) == "compute"
    site = waiter.sites("MPI_Allreduce", sampler.locate)[0].location
    assert (site.function, site.line) == ("main", site_line("phases.c"))


def test_sleep_counts_where_it_happens(launch, sampler, symbolizer):
    (sleeper, share), _ = sample_phases(sampler, launch, OPENMPI4, "sleep")
    assert sleeper.mpi_seconds / sleeper.seen_seconds == pytest.approx(share, abs=TOLERANCE)
    assert hottest(symbolizer, sleeper) == "doze"


@pytest.mark.parametrize("mpi", [OPENMPI4, MPICH4], ids=["yielding", "spinning"])
def test_waiting_for_a_shared_core_counts_where_it_happens(mpi, launch, sampler):
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    for total, share in sample_phases(sampler, launch, mpi, "work", 4, prefix=one_core):
        assert total.mpi_seconds / total.seen_seconds == pytest.approx(share, abs=TOLERANCE)


def test_a_thread_that_starts_later_is_sampled(launch, sampler):
    job = launch(MPICH4, build(MPICH4, PROGRAMS / "stuck.c"), "thread")
    key = key_of(job.wait_at("ready")[1])
    sampler.add(key)
    job.advance_to("stuck", count=1)
    [(tid, thread)] = wait_until(
        lambda: [each for each in sampler.drain()[key].items() if each[1].in_call], "the call"
    )
    assert tid != key.pid and thread.latest_call[0] == "MPI_Recv"
    assert sampler.status(key).method == Method.WALL_CLOCK
    job.finish()


@pytest.mark.parametrize("function", ["MPI_Deep", "MPI_Jump"])
def test_a_large_frame_or_a_tail_call_hides_neither_call_nor_site(
    function, launch, sampler, symbolizer
):
    source = PROGRAMS / "odd_mpi.c"
    flags = ["-O2", "-s", "-shared", "-fPIC"]
    library = build(None, source, flags=flags, name="libodd.so")
    job = launch(None, build(None, source, flags=[f"-DCALL={function}", library]), ranks=1)
    key = key_of(job.wait_at("ready")[0])
    sampler.add(key)
    job.release()
    [(name, site)] = wait_until(
        lambda: [c for thread in sampler.drain()[key].values() for c in thread.calls if c[1]],
        "a call with a site",
    )
    sampler.locate(site)
    symbolizer.settle(PATIENCE)
    assert (name, sampler.locate(site).line) == (function, site_line("odd_mpi.c"))


def spinners(launch, count):
    jobs = [launch(None, build(None, PROGRAMS / "bystander.c"), ranks=1) for _ in range(count)]
    for job in jobs:
        job.wait_at("ready")
        job.release()
    return [job.pid for job in jobs]


def test_the_limit_holds_for_all_ranks_together(launch, sampler):
    pids = spinners(launch, 2)
    sampler.max_rate = 40
    started = time.monotonic()
    for pid in pids:
        sampler.add(key_of(pid))
    gather(sampler, pids, 1)
    samples = sum(sampler.status(key_of(pid)).samples for pid in pids)
    assert 0 < samples <= 40 * (time.monotonic() - started) + 20


def test_sampling_goes_on_after_the_helper_is_killed(launch, sampler, symbolizer):
    pids = spinners(launch, 1)
    sampler.add(key_of(pids[0]))
    [before] = gather(sampler, pids, 0.2)
    [helper] = stack_helpers()
    helper.kill()
    [after] = gather(sampler, pids, 0.2)
    assert hottest(symbolizer, before) == hottest(symbolizer, after) == "spin"


def test_nothing_is_left_after_the_last_rank(launch, sampler, symbolizer):
    pids = spinners(launch, 1)
    descriptors = len(os.listdir("/proc/self/fd"))
    sampler.add(key_of(pids[0]))
    gather(sampler, pids, 0.1)
    sampler.remove(key_of(pids[0]))
    symbolizer.settle(PATIENCE)
    assert not stack_helpers()
    # The symbolizer keeps the socket of its own helper.
    assert len(os.listdir("/proc/self/fd")) == descriptors + 1


def test_a_reused_pid_is_refused(sampler):
    key = key_of(os.getpid())
    with pytest.raises(TargetError, match="has ended"):
        sampler.add(key._replace(start_ticks=key.start_ticks - 1))
