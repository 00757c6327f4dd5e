"""The budget holds while the tracer cannot act."""

import signal
from pathlib import Path

import psutil
import pytest
from kernels.pretence import as_on

from mpitrace.target import procfs
from support import leftovers
from support.mpis import OPENMPI4
from support.processes import wait_until
from support.product import ranks_of
from support.programs import barriers, build

PHASES = Path(__file__).with_name("phases.c")


def has_probes(pid):
    return leftovers.of(pid)["breakpoints"]


@pytest.mark.parametrize("kernel", [None, "5.4"])
def test_a_stopped_tracers_probes_come_off_a_hot_rank_alone(kernel, launch, attach, workdir):
    hot = launch(OPENMPI4, build(OPENMPI4, PHASES), "reduce", ranks=1)
    quiet = launch(OPENMPI4, barriers(OPENMPI4), 31, ranks=1)
    [hot_pid], [quiet_pid] = hot.wait_at("ready"), quiet.wait_at("ready")
    tracer = attach(None, "--pid", hot_pid, "--pid", quiet_pid, env=as_on(kernel))
    tracer.send_signal(signal.SIGSTOP)
    hot.release()
    quiet.advance_to("done")
    wait_until(lambda: not has_probes(hot_pid), "the probes to come off")
    assert has_probes(quiet_pid)

    tracer.send_signal(signal.SIGCONT)
    wait_until(lambda: has_probes(hot_pid), "the probes to come back")
    ranks = {r["pid"]: r for job in tracer.profile()["jobs"] for r in job["ranks"]}
    barrier = ranks[quiet_pid]["functions"]["MPI_Barrier"]
    assert (barrier["calls"], barrier["calls_exact"], barrier["seconds_exact"]) == (31, True, True)
    assert not ranks[hot_pid]["mpi_seconds_exact"]
    assert not any(each["calls_exact"] for each in ranks[hot_pid]["functions"].values())
    assert any("was stopped" in note for note in ranks[hot_pid]["notes"])


def test_counts_are_not_called_exact_once_the_watchdog_is_killed(launch, attach):
    job = launch(OPENMPI4, barriers(OPENMPI4), 31, ranks=1)
    [pid] = job.wait_at("ready")
    tracer = attach(job)
    job.advance_to("done")
    children = psutil.Process(tracer.pid).children()
    [watchdog] = [child for child in children if "watchdog" in " ".join(child.cmdline())]
    key = procfs.read_stat(watchdog.pid).key
    watchdog.kill()
    wait_until(lambda: not procfs.is_running(key), "the watchdog's end")
    assert not has_probes(pid)

    [rank] = ranks_of(tracer.profile())
    barrier = rank["functions"]["MPI_Barrier"]
    assert (barrier["calls"], barrier["calls_exact"]) == (31, False)
    assert any("was killed" in note for note in rank["notes"])
