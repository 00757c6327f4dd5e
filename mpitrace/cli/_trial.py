"""`diagnose -- COMMAND`: starts a job, watches it, and ends it if the verdict comes first."""

import contextlib
import math
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence

import psutil

from mpitrace.analysis.activity import activities
from mpitrace.analysis.diagnose import diagnose
from mpitrace.analysis.result import JobDiagnosis
from mpitrace.analysis.stall import quiet_seconds
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.native import launch, shm
from mpitrace.cli._job import CommandError, original_environment
from mpitrace.cli._watch import notify
from mpitrace.profile.model import Profile

# How long a job must have stood still before it is ended, by the confidence of the verdict.
_FATAL_STALL_SECONDS = {"high": 10.0, "medium": 60.0}
_GRACE_SECONDS = 10.0


def is_hung_for_good(profile: Profile) -> bool:
    return any(map(_is_beyond_help, diagnose(profile).jobs))


def _is_beyond_help(result: JobDiagnosis) -> bool:
    """Ranks that were not seen may be at work, and one in a debugger is being looked after."""
    if result.verdict != "hung" or result.is_partial:
        return False
    doings = activities(result.job)
    if any(each.kind == "stopped" and each.snapshots[-1].state == "debugged" for each in doings):
        return False
    fatal_seconds = _FATAL_STALL_SECONDS.get(result.findings[0].confidence, math.inf)
    return quiet_seconds(doings) >= fatal_seconds


@contextlib.contextmanager
def started(words: Sequence[str], options: CaptureOptions, duration: float | None) -> Iterator[int]:
    """Yields the command's PID. The ranks record their own calls, which needs no root."""
    command, environment = launch.with_recorder(
        words, original_environment(), shm.SITE, None, options.functions, options.messages
    )
    try:
        # In a session of its own, so that Ctrl-C gets a verdict on the job as it was.
        job = subprocess.Popen(command, env=environment, stdout=sys.stderr, start_new_session=True)
    except OSError as error:
        raise CommandError(words[0], error) from None
    try:
        when = f"after {duration:g} s" if duration else "if it is found hung"
        notify(f"Started process {job.pid}. It will be ended {when}, or on Ctrl-C.")
        yield job.pid
    finally:
        _end(job)
        shm.sweep()


def _end(job: "subprocess.Popen[bytes]") -> None:
    if job.poll() is not None:
        if job.returncode:
            notify(f"The command ended with status {job.returncode}.")
        return
    notify(f"Ending the job that diagnose started (process {job.pid}).")
    family = psutil.Process(job.pid).children(recursive=True)
    os.killpg(job.pid, signal.SIGTERM)
    with contextlib.suppress(subprocess.TimeoutExpired):
        job.wait(_GRACE_SECONDS)
    job.kill()
    job.wait()
    # A stopped rank, or one whose launcher is gone, would stay for ever.
    for survivor in psutil.wait_procs(family, timeout=1)[1]:
        with contextlib.suppress(psutil.Error):
            survivor.kill()
