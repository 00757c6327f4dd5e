"""`diagnose -- COMMAND`: starts a job, watches it, and ends it on proof that it cannot go on."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence

import psutil

from mpitrace.analysis.activity import Activity, activities
from mpitrace.analysis.diagnose import diagnose
from mpitrace.analysis.phrases import doing, grouped
from mpitrace.analysis.policy import IDLE_SNAPSHOTS
from mpitrace.analysis.result import JobDiagnosis
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.recorder import shm
from mpitrace.cli._job import CommandError, original_environment
from mpitrace.launch import preload
from mpitrace.output.streams import tell
from mpitrace.output.wording import printable, rank_list
from mpitrace.profile.model import Profile

_GRACE_SECONDS = 10.0
_NOTICE_SECONDS = 3.0
_AT_WORK = ("computing", "doing I/O", "moving data", "asleep", "outside", "unknown")
_HELD_UP = ("blocked", "asleep", "stopped", "spinning", "polling")

# For each launch, the state of affairs that the user was last told of.
_announced: dict[str, object] = {}


def is_hung_for_good(profile: Profile) -> bool:
    """Whether every job of the command is proved stuck. If not, says what its ranks wait for."""
    results = [
        result
        for result in diagnose(profile).jobs
        if any(rank.state == "running" for rank in result.job.ranks)
    ]
    unproved = [result for result in results if not _is_beyond_help(result)]
    for result in unproved:
        _announce(result)
    return bool(results) and not unproved


def _is_beyond_help(result: JobDiagnosis) -> bool:
    """Beside a cycle, other ranks may have work to finish. Those that were not seen may too."""
    if result.is_partial or not any(finding.proof for finding in result.findings):
        return False
    return not any(
        each.kind in _AT_WORK or any(last.child for last in each.snapshots[-1:])
        for each in activities(result.job)
    )


def _announce(result: JobDiagnosis) -> None:
    stalled = [each for each in activities(result.job) if each.stalled_seconds >= _NOTICE_SECONDS]
    held_up = [each for each in stalled if each.kind in _HELD_UP and each.snapshots]
    if held_up:
        # Not the line, which in a loop changes from one snapshot to the next.
        state: object = [
            (each.rank.pid, each.kind, each.snapshots[-1].file, each.snapshots[-1].child)
            for each in held_up
        ]
        text = "; ".join(sentence for _, sentence in grouped("", held_up, _held_up_by))
    elif threaded := [each.rank for each in stalled if _has_active_threads(each)]:
        state = [rank.pid for rank in threaded]
        text = f"the other threads of {rank_list(threaded)} may still act"
    elif stalled and result.findings and result.findings[0].verdict != "inefficient":
        state, text = result.findings[0].kind, result.summary
        if result.verdict == "hung":
            # A proof may only lack its last few snapshots.
            if any(len(each.snapshots) <= IDLE_SNAPSHOTS for each in stalled if each.snapshots):
                return
            text = f"it looks like a {state}, and Ctrl-C gives the details"
    else:
        return
    if _announced.get(result.job.launch) != state:
        _announced[result.job.launch] = state
        tell(f"Still watching, with no proof that the job cannot go on: {printable(text)}.")


def _has_active_threads(activity: Activity) -> bool:
    return activity.kind == "waiting" and any(s.active_threads for s in activity.snapshots[-1:])


def _held_up_by(activity: Activity) -> str:
    if activity.kind in ("spinning", "polling"):
        return doing(activity)
    return f"{'stopped,' if activity.kind == 'stopped' else 'in'} {doing(activity)}"


@contextlib.contextmanager
def started(words: Sequence[str], options: CaptureOptions, duration: float | None) -> Iterator[int]:
    """Yields the command's PID. The ranks record their own calls, which needs no root."""
    command, environment = preload.with_recorder(
        words, original_environment(), shm.SITE, None, options.functions, options.messages
    )
    try:
        # In a session of its own, so that Ctrl-C gets a verdict on the job as it was.
        job = subprocess.Popen(command, env=environment, stdout=sys.stderr, start_new_session=True)
    except OSError as error:
        raise CommandError(words[0], error) from None
    try:
        when = f"after {duration:g} s" if duration else "on proof that it cannot go on"
        tell(f"Started process {job.pid}. It will be ended {when}, or on Ctrl-C.")
        yield job.pid
    finally:
        _end(job)
        shm.sweep()


def _end(job: "subprocess.Popen[bytes]") -> None:
    if job.poll() is not None:
        if job.returncode:
            tell(f"The command ended with status {job.returncode}.")
        return
    tell(f"Ending the job that diagnose started (process {job.pid}).")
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
