"""A job that stood still until it was killed is explained from its folder."""

import contextlib
import os
import signal
import time

import psutil
import pytest

from support.mpis import MPICH4, OPENMPI4
from support.processes import run, wait_until
from support.product import mpitrace_command
from support.stalling import (
    YIELDING,
    finding_in,
    has_evidence,
    is_alive,
    line_of,
    run_with,
    stalling,
)

KINDS = {"recv": "unmatched_message", "block": "blocked_rank", "loop": "serial_phase"}


def end_all(job, number):
    """As a scheduler does, to every process of the job."""
    family = job.family()
    for each in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            each.send_signal(number)
    wait_until(lambda: not any(is_alive(each.pid) for each in family), "the job's end")


def cases():
    for mpi in (OPENMPI4, MPICH4):
        for fault in KINDS:
            for number in (signal.SIGTERM, signal.SIGKILL):
                is_default = (mpi, fault, number) == (OPENMPI4, "loop", signal.SIGKILL)
                marks = () if is_default else pytest.mark.extended
                yield pytest.param(
                    mpi, fault, number, marks=marks, id=f"{mpi}-{fault}-{number.name}"
                )


@pytest.mark.parametrize(("library", "fault", "number"), list(cases()))
def test_the_folder_says_since_when_on_which_rank_and_on_which_line(
    launch, mpitrace, workdir, library, fault, number
):
    job = launch(library, stalling(library), fault, prefix=run_with(None), env=YIELDING)
    job.wait_at("ready")
    released_at = time.time()
    job.release()
    wait_until(lambda: has_evidence(workdir / "out"), "the evidence")
    end_all(job, number)

    finding = finding_in(mpitrace, "out")
    assert finding["kind"] == KINDS[fault] and 1 in finding["culprits"]
    assert released_at - 1 < finding["stalled_since"] < time.time() - 4
    text = "\n".join(finding["evidence"])
    since = time.strftime("since %Y-%m-%d %H:%M:%S", time.localtime(finding["stalled_since"]))
    assert since in text and line_of(fault) in text
    assert fault != "block" or "read() on FIFO" in text


@pytest.mark.extended
def test_a_handler_that_aborts_on_sigterm_does_not_hide_the_hang(launch, mpitrace, workdir):
    command = [stalling(OPENMPI4), "block", "aborts"]
    job = launch(OPENMPI4, *command, prefix=run_with(None), env=YIELDING)
    job.wait_at("ready")
    job.release()
    wait_until(lambda: has_evidence(workdir / "out"), "the evidence")
    end_all(job, signal.SIGTERM)
    finding = finding_in(mpitrace, "out")
    assert (finding["kind"], finding["culprits"]) == ("blocked_rank", [1])


@pytest.mark.extended
def test_the_preload_alone_saves_the_evidence(launch, mpitrace, workdir):
    libdir = run([mpitrace_command(), "build-flags", "--libdir"]).stdout.strip()
    preload = ["env", f"LD_PRELOAD={libdir}/libmpitrace-recorder.so", f"XDG_STATE_HOME={workdir}"]
    job = launch(OPENMPI4, *preload, stalling(OPENMPI4), "block", env=YIELDING)
    job.wait_at("ready")
    job.release()
    [folder] = wait_until(lambda: list(workdir.glob("mpitrace/*")), "the job's folder")
    wait_until(lambda: has_evidence(folder), "the evidence")
    end_all(job, signal.SIGKILL)
    assert "read() on FIFO" in "\n".join(finding_in(mpitrace, folder)["evidence"])


@pytest.mark.extended
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_a_job_that_came_out_of_a_standstill_is_not_hung(launch, mpitrace, workdir, number):
    job = launch(OPENMPI4, stalling(OPENMPI4), "later", prefix=run_with(None), env=YIELDING)
    job.wait_at("ready")
    wait_until(lambda: has_evidence(workdir / "out"), "the evidence")
    job.release()
    wait_until(lambda: not list(workdir.glob("out/*.evidence")), "the evidence to be dropped")
    [tables] = workdir.glob("out/m*.tables")
    dropped_at = time.time()
    wait_until(lambda: tables.stat().st_mtime > dropped_at, "a save")
    end_all(job, number)
    assert mpitrace("diagnose", "--format", "json", "out").json()["verdict"] != "hung"


def test_a_half_written_folder_gives_what_it_has(launch, mpitrace, workdir):
    job = launch(OPENMPI4, stalling(OPENMPI4), "block", prefix=run_with(None), env=YIELDING)
    job.wait_at("ready")

    def whole_file():
        found = list(workdir.glob("out/m*.tables"))
        return found and found[0].read_bytes().count(b"mpicopy1") == 2 and found[0]

    tables = wait_until(whole_file, "a save")
    end_all(job, signal.SIGKILL)
    tables.with_name(f".{tables.name}").write_bytes(tables.read_bytes()[:-100])
    tables.unlink()
    tables.with_suffix(".evidence").write_text('{"format_version":1,"warnings":[')
    (tables.parent / "n2-0-1.json").write_text("")

    result = mpitrace("diagnose", "--format", "json", "out", status=None)
    assert result.json()["partial"] and result.json()["jobs"][0]["ranks_seen"] == 1
    assert "1 rank not seen" in " ".join(result.json()["jobs"][0]["unknown"])
    assert all(name in result.stderr for name in (".tables", ".evidence", "n2-0-1.json"))


@pytest.mark.extended
def test_a_node_that_died_is_named(launch, cluster, mpitrace, workdir):
    options = {"prefix": run_with(None), "cluster": cluster, "env": YIELDING}
    job = launch(OPENMPI4, stalling(OPENMPI4), "later", **options)
    pids = job.wait_at("ready")
    job.release()
    wait_until(lambda: len(list(workdir.glob("out/m*.tables"))) == 2, "both nodes' saves")
    # Stopped, not killed: a node that goes down closes no connection.
    node = os.readlink(f"/proc/{pids[1]}/ns/uts")
    for each in job.family():
        if os.readlink(f"/proc/{each.pid}/ns/uts") == node:
            each.suspend()
    lost_at = time.time()
    saves = list(workdir.glob("out/m*.tables"))
    wait_until(lambda: any(each.stat().st_mtime > lost_at + 13 for each in saves), "later saves")
    end_all(job, signal.SIGKILL)
    result = mpitrace("diagnose", "out", status=3)
    assert "HUNG: rank 1 has fallen silent on n2" in result.stdout
    assert "Nothing was saved from n2" in result.stderr
