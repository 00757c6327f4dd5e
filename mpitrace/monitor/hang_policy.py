"""The observer that decides when `diagnose` has its proof, and may end a job that it started."""

import math
import time

from mpitrace.analysis.activity import Activity, activities
from mpitrace.analysis.diagnose import diagnose
from mpitrace.analysis.policy import (
    ANNOUNCE_STALL_SECONDS,
    IDLE_SNAPSHOTS,
    PROOF_GAP_SECONDS,
    PROOFS_IN_A_ROW,
    SLOW_PROOF_SECONDS,
)
from mpitrace.analysis.result import JobDiagnosis
from mpitrace.analysis.stall import Hang
from mpitrace.monitor.snapshots import QUIET_ROUND_SECONDS, Snapshots
from mpitrace.output.findings import phrases
from mpitrace.output.findings.job import summary
from mpitrace.output.streams import tell
from mpitrace.output.wording import rank_list
from mpitrace.profile.model import Profile

_AT_WORK = ("computing", "doing I/O", "moving data", "asleep", "outside", "unknown")
_HELD_UP = ("blocked", "asleep", "stopped", "spinning", "polling")


class HangPolicy:
    """Judges the job after each round of snapshots for which it stands still."""

    def __init__(self, snapshots: Snapshots, announces: bool) -> None:
        self.is_proved = False
        self._snapshots = snapshots
        self._proofs = self._judged_rounds = 0
        self._judged_at = -math.inf
        self._moved_at = time.monotonic()
        self._announced: dict[str, object] | None = {} if announces else None

    def observe(self) -> None:
        inspector, now = self._snapshots.inspector, time.monotonic()
        has_new_round = inspector.rounds > self._judged_rounds and not inspector.is_busy
        if not self._snapshots.is_quiet:
            self._proofs, self._moved_at = 0, now
        elif has_new_round and now - self._judged_at >= self._pause():
            proofs = proofs_of(self._snapshots.profile(), self._announced)
            self._proofs = self._proofs + 1 if proofs else 0
            self._judged_rounds, self._judged_at = inspector.rounds, now
            self.is_proved = self._proofs >= PROOFS_IN_A_ROW and (
                now - self._moved_at >= SLOW_PROOF_SECONDS
                or all(each.is_proved_at_once for each in proofs)
            )

    def _pause(self) -> float:
        if not self._snapshots.is_quick:
            return QUIET_ROUND_SECONDS
        return PROOF_GAP_SECONDS if self._proofs else 0.0


def proofs_of(profile: Profile, announced: dict[str, object] | None) -> list[Hang]:
    """The proved hangs, if every job that runs is beyond help. If not, says what ranks wait for.

    `announced` holds, for each launch, the state of affairs that the user was last told of. With
    None, nothing is said.
    """
    results = [
        result
        for result in diagnose(profile).jobs
        if any(rank.state == "running" for rank in result.job.ranks)
    ]
    unproved = [result for result in results if not is_beyond_help(result)]
    if announced is not None:
        for result in unproved:
            _announce(result, announced)
    return [] if unproved else [hang for result in results for hang in _proved(result)]


def _proved(result: JobDiagnosis) -> list[Hang]:
    return [each for each in result.findings if each.proof and isinstance(each, Hang)]


def is_beyond_help(result: JobDiagnosis) -> bool:
    """Beside a cycle, other ranks may have work to finish. Those that were not seen may too."""
    proved = _proved(result)
    if result.is_partial or not proved:
        return False
    graph = proved[0].stall.graph
    return not any(
        each.kind in _AT_WORK
        or any(last.child for last in each.snapshots[-1:])
        or (each.kind == "waiting" and number in graph.free)
        for number, each in graph.calls.activities.items()
    )


def _announce(result: JobDiagnosis, announced: dict[str, object]) -> None:
    stalled = [
        each for each in activities(result.job) if each.stalled_seconds >= ANNOUNCE_STALL_SECONDS
    ]
    held_up = [each for each in stalled if each.kind in _HELD_UP and each.snapshots]
    if held_up:
        # Not the line, which in a loop changes from one snapshot to the next.
        state: object = [
            (each.rank.pid, each.kind, each.snapshots[-1].file, each.snapshots[-1].child)
            for each in held_up
        ]
        text = phrases.held_up(held_up)
    elif threaded := [each.rank for each in stalled if _has_active_threads(each)]:
        state = [rank.pid for rank in threaded]
        text = f"the other threads of {rank_list(threaded)} may still act"
    elif stalled and result.findings and result.findings[0].verdict != "inefficient":
        state, text = result.findings[0].kind, summary(result)
        if result.verdict == "hung":
            # A proof may only lack its last few snapshots.
            if any(len(each.snapshots) <= IDLE_SNAPSHOTS for each in stalled if each.snapshots):
                return
            text = f"it looks like {state}, and Ctrl-C gives the details"
    else:
        return
    if announced.get(result.job.launch) != state:
        announced[result.job.launch] = state
        tell(f"Still watching, with no proof that the job cannot go on: {text}.")


def _has_active_threads(activity: Activity) -> bool:
    return activity.kind == "waiting" and any(s.active_threads for s in activity.snapshots[-1:])
