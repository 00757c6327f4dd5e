"""A fault in mpitrace, or a full disk, costs neither the profile nor the job."""

import json
import re
import sys

import pytest

from support import leftovers
from support.mpis import OPENMPI4
from support.namespaces import inner_pid
from support.processes import wait_until
from support.product import barrier_counts
from support.programs import barriers
from support.prometheus import wait_until_traced
from support.requirements import require_root

# mpitrace, in which one method fails as soon as a file named `fault` exists.
FAULTY = """
import os, pkgutil, sys
from mpitrace.cli.main import main
owner, method = sys.argv.pop(1).rsplit(".", 1)
owner = pkgutil.resolve_name(owner)
original = getattr(owner, method)
setattr(owner, method, lambda *a, **k: 1 / 0 if os.path.exists("fault") else original(*a, **k))
main()
"""
BPF = "mpitrace.capture.bpf.backend.BpfBackend"


@pytest.fixture
def faulty(start):
    require_root()
    return lambda *arguments, prefix=(): start([*prefix, sys.executable, "-c", FAULTY, *arguments])


def is_probed(job):
    return any(leftovers.of(pid)["breakpoints"] for pid in job.rank_pids)


def test_a_fault_in_the_loop_ends_the_tracing_and_keeps_the_profile(launch, faulty, workdir):
    job = launch(OPENMPI4, barriers(OPENMPI4), 53)
    job.wait_at("ready")
    cases = {
        "tick.json": (f"{BPF}.tick", "attach", "--listen", "0"),
        "read.json": (f"{BPF}.read", "attach", "--listen", "0"),
        "search.json": ("mpitrace.target.finder.Finder.poll", "diagnose", "--duration", "5m"),
    }
    tracers = {}
    for name, case in cases.items():
        tracers[name] = faulty(*case, "--pid", job.pid, "--overhead", "off", "--output", name)
        tracers[name].wait_for_line("Tracing ")
    job.advance_to("done")
    expected = dict.fromkeys(job.rank_pids, 53)

    def counted(name):
        path = workdir / name
        return path.exists() and barrier_counts(json.loads(path.read_text()))

    wait_until(lambda: counted("read.json") == expected, "a last good reading")
    (workdir / "fault").touch()
    for name, tracer in tracers.items():
        stderr = tracer.wait(1).stderr
        assert "Error: tracing ended early (ZeroDivisionError" in stderr
        assert "Traceback" not in stderr and tracer.stdout
        assert counted(name) == expected
    wait_until(lambda: not is_probed(job), "the probes to go")
    job.finish()


def test_a_fault_does_not_end_the_job_that_diagnose_started(launch, workdir):
    method = "mpitrace.capture.recorder.backend.NativeBackend.tick"
    prefix = [sys.executable, "-c", FAULTY, method, "diagnose", "--output", "p.json", "--"]
    job = launch(OPENMPI4, barriers(OPENMPI4), 5, prefix=prefix)
    job.wait_at("ready")
    job.wait_for_line("Tracing ")
    (workdir / "fault").touch()
    assert "runs on" in job.wait_for_line("Warning: tracing ended early")
    job.advance_to("done")
    job.finish(status=1)
    assert "Ending the job" not in job.stderr
    assert json.loads((workdir / "p.json").read_text())["jobs"]


def test_the_agent_takes_off_probes_that_it_cannot_govern(launch, faulty, pid_namespace, workdir):
    spool, prefix = workdir / "spool", pid_namespace.prefix
    agent = faulty(f"{BPF}.tick", "agent", "--listen", "0", "--spool", spool, prefix=prefix)
    agent.wait_for_line("Tracing ")
    address = agent.wait_for_line("Serving").split("/")[2]

    def traced_job():
        job = launch(OPENMPI4, barriers(OPENMPI4), 59, prefix=prefix, ranks=1)
        wait_until_traced(address, [inner_pid(pid) for pid in job.wait_at("ready")])
        job.advance_to("done")
        assert is_probed(job)
        return job

    job = traced_job()
    (workdir / "fault").touch()
    agent.wait_for_line("No longer tracing 1 rank")
    wait_until(lambda: not is_probed(job), "the probes to go")
    wait_until(lambda: not list(spool.glob("*/*/.*")), "the last save")
    [path] = spool.glob("*/*/*.json")
    assert list(barrier_counts(json.loads(path.read_text())).values()) == [59]
    (workdir / "fault").unlink()
    traced_job().finish()
    job.finish()


def test_with_a_full_disk_the_profile_goes_elsewhere(launch, start_mpitrace, mpitrace, workdir):
    require_root()
    job = launch(OPENMPI4, barriers(OPENMPI4), 61)
    job.wait_at("ready")
    (workdir / "disk").mkdir()
    fill = 'mount -t tmpfs -o size=4k none disk && fallocate -l 4k disk/filler && exec "$@"'
    tracer = start_mpitrace(
        *("attach", "--pid", job.pid, "--listen", "0", "--overhead", "off"),
        *("--output", "disk/p.json"),
        prefix=["unshare", "--mount", "sh", "-c", fill, "sh"],
        env={"TMPDIR": workdir},
    ).wait_until_tracing()
    job.advance_to("done")
    job.finish()

    error = tracer.wait(1).error()
    spare = re.search(r"No space left on device. The profile is in (\S+)", error)[1]
    saved = mpitrace("report", "--format", "json", spare).json()
    assert barrier_counts(saved) == dict.fromkeys(job.rank_pids, 61)
    assert "MPI_Barrier" in tracer.stdout
