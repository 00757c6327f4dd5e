"""Real jobs that are slow for a reason outside MPI, and some that only look as if they might be."""

import json
import os
import re
from dataclasses import replace

import pytest

from mpitrace.bundle import RECORDER_NAME, bundle_root
from support import workloads
from support.mpis import MPICH4, OPENMPI4
from support.processes import UNPRIVILEGED
from support.product import mpitrace_command
from support.slow_jobs import JOBS, SlowJob

KINDS = {job.kind for job in JOBS.values()} | {"io_wait"}
# The culprits, and what the finding must say.
EXPECTED = {
    "too_many_threads": ([0, 1], "16 OpenMP threads of their own on 2 CPUs", "OMP_NUM_THREADS=1`"),
    "bound_threads": ([0], "2 OpenMP threads of its own on 1 CPU", "--map-by slot:PE=2`"),
    "quota": ([0, 1], "quota of 0.5 CPU", r"throttled for [\d.]+ s", "--cpus=2`"),
    "other_job": (
        [0, 1],
        r"another program, core_contention \(pids {other}\)",
        "renice|next time, keep",
    ),
    "other_job_on_one_core": ([0], r"program, core_contention \(pid {other}\)", "--bind-to none"),
    "page_faults": ([0, 1], r"page faults in advect \(kernel_time\.c:14\)", "MALLOC_MMAP_MAX_=0"),
    "system_calls": ([0, 1], r"getrusage\(\) in time_cells \(kernel_time\.c:\d+\)"),
    "one_writer": ([1], r"rank 1 writes grid\.txt in save_grid \(serial_io\.c:15\)", "MiB/s"),
    "leak": ([1], r"limit of 300 MiB in about \d+ s", r"~(1[89]|2[01])\.\d MiB/s", "keep_results"),
    "reclaim": ([1], "reclaimed, under the memory limit of 100 MiB", "major page faults"),
}
_EXTENDED = ("other_job_on_one_core", "system_calls", "reclaim")
_SECONDS = {"leak": 2.5, "reclaim": 3}


def each_job(*also_extended):
    extended = (*_EXTENDED, *also_extended)
    jobs = [pytest.param(n, marks=[pytest.mark.extended] * (n in extended)) for n in JOBS]
    return pytest.mark.parametrize("name", jobs)


@pytest.fixture(autouse=True)
def two_cpus():
    """What is expected holds for a node of two, and the jobs inherit this."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cpus)[:2])
    yield
    os.sched_setaffinity(0, cpus)


def check(name, document, other=None):
    kind, (culprits, *clues) = JOBS[name].kind, EXPECTED[name]
    findings = document["findings"]
    # The machine's own load may come on top.
    if kind != "core_contention":
        findings = [each for each in findings if each["kind"] != "core_contention"]
    assert document["verdict"] == "inefficient", document
    assert [(each["kind"], each["culprits"]) for each in findings] == [(kind, culprits)], document
    text = "\n".join([findings[0]["summary"], *findings[0]["evidence"], findings[0]["advice"]])
    pids = sorted(p.pid for p in other.family() if p.name() == kind) if other else []
    for clue in clues:
        assert re.search(clue.replace("{other}", ",".join(map(str, pids))), text), text
    assert findings[0]["wasted_core_seconds"] > 0 or name == "leak"


@pytest.mark.job
@each_job("bound_threads", "leak")
def test_live_and_from_the_saved_profile(name, cleanup, workdir, mpitrace):
    job, other = JOBS[name].start(cleanup, workdir, 60)
    flags = ["--duration", _SECONDS.get(name, 1.5), "--output", "saved.json", "--format", "json"]
    live = mpitrace("diagnose", "--pid", job.pid, *flags).json()
    check(name, live, other)
    job.close()
    saved = mpitrace("diagnose", "saved.json", "--format", "json").json()
    assert [(each["kind"], each["summary"]) for each in saved["findings"]] == [
        (each["kind"], each["summary"]) for each in live["findings"]
    ]


@pytest.mark.job
@each_job("too_many_threads", "quota")
def test_under_run_without_root(name, cleanup, workdir, mpitrace):
    tool = [mpitrace_command(UNPRIVILEGED), "run", "--output-dir", "profile", "--"]
    job, other = JOBS[name].start(cleanup, workdir, _SECONDS.get(name, 2), tool, UNPRIVILEGED)
    job.wait()
    check(name, mpitrace("diagnose", "profile", "--format", "json").json(), other)


@pytest.mark.job
@pytest.mark.extended
@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("backend", ["bpf", "sample"])
def test_under_attach(name, backend, cleanup, workdir, attach, mpitrace):
    job, other = JOBS[name].start(cleanup, workdir, 60)
    tracer = attach(job, "--backend", backend, "--duration", 2.5)
    tracer.final_profile()
    check(name, mpitrace("diagnose", tracer.output, "--format", "json").json(), other)


@pytest.mark.job
def test_under_the_preload_alone(cleanup, workdir, mpitrace):
    (workdir / "profile").mkdir()
    env = {"LD_PRELOAD": bundle_root() / "lib" / RECORDER_NAME, "MPITRACE_OUTPUT_DIR": "profile"}
    job, _ = JOBS["one_writer"].start(cleanup, workdir, 2, mpi=MPICH4, env=env)
    job.wait()
    check("one_writer", mpitrace("diagnose", "profile", "--format", "json").json())


@pytest.mark.job
@pytest.mark.extended
def test_two_causes_are_both_given(cleanup, workdir, mpitrace):
    job, _ = replace(JOBS["page_faults"], limits={"cpus": 1}).start(cleanup, workdir, 60)
    found = mpitrace("diagnose", "--pid", job.pid, "--duration", 3, "--format", "json").json()
    assert [each["kind"] for each in found["findings"]] == ["cpu_quota", "kernel_time"], found


def assert_none_of_these(mpitrace):
    """Only the machine's own load, which the job does not choose, may be found."""
    document = mpitrace("diagnose", "profile", "--format", "json").json()
    assert {each["kind"] for each in document["findings"]} & KINDS <= {"core_contention"}, document
    profile = json.loads(mpitrace("report", "profile", "--format", "json").stdout)
    return [rank["surroundings"] for rank in profile["jobs"][0]["ranks"]]


@pytest.mark.job
def test_a_well_placed_hybrid_job(cleanup, workdir, mpitrace):
    """OpenMP binds its main thread to one CPU."""
    env = {"OMP_NUM_THREADS": "2", "OMP_PROC_BIND": "true"}
    hybrid = SlowJob("oversubscribed_threads", ranks=1, env=env, options=("--bind-to", "none"))
    tool = [mpitrace_command(), "run", "--output-dir", "profile", "--"]
    hybrid.start(cleanup, workdir, 1.2, tool)[0].wait()
    [seen] = assert_none_of_these(mpitrace)
    assert seen["working_threads"] == 2


def test_helper_threads_that_sleep(program, launch, mpitrace):
    tool = [mpitrace_command(), "run", "--output-dir", "profile", "--"]
    launch(OPENMPI4, program(OPENMPI4, "sleeping_helpers.c"), 0, 1.2, prefix=tool).wait()
    for seen in assert_none_of_these(mpitrace):
        assert (seen["working_threads"], seen["threads"] > 8) == (1, True)


@pytest.mark.extended
@pytest.mark.parametrize("name", ["lammps", "hpcc"])
def test_real_programs(name, workdir, launch, mpitrace):
    command = workloads.hpcc(workdir) if name == "hpcc" else workloads.lammps(workdir, 25_000)
    tool = [mpitrace_command(), "run", "--output-dir", "profile", "--"]
    launch(OPENMPI4, *command, prefix=tool).wait()
    assert all(assert_none_of_these(mpitrace))
