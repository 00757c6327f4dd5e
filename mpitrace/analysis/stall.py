"""Whether a whole job has stopped making progress, and what every finding about that shares."""

from collections.abc import Sequence
from dataclasses import dataclass

from mpitrace.analysis import policy
from mpitrace.analysis.activity import Activity, Kind
from mpitrace.analysis.phrases import grouped, numbers, ranks_of
from mpitrace.analysis.result import Confidence, Fact, Finding, Proof, Verdict
from mpitrace.output.wording import duration, plural
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import Job, Rank


@dataclass(frozen=True, slots=True)
class Stall:
    job: Job
    activities: Sequence[Activity]
    seconds: float

    def of(self, *kinds: Kind) -> list[Activity]:
        return [activity for activity in self.activities if activity.kind in kinds]

    @property
    def waiters(self) -> list[Activity]:
        return self.of("waiting", "polling")

    @property
    def unseen(self) -> int:
        return max((self.job.size or 0) - len(self.job.ranks), 0)

    @property
    def is_counted(self) -> bool:
        return all(activity.is_counted for activity in self.waiters)

    @property
    def and_others_wait(self) -> str:
        """The end of a summary that began with the culprits."""
        waiters = len(self.waiters)
        return (
            f" and {plural(waiters, 'rank')} wait{'s' * (waiters == 1)} in MPI" if waiters else ""
        )

    def finding(
        self,
        kind: str,
        confidence: Confidence,
        summary: str,
        advice: str,
        culprits: Sequence[Activity] = (),
        facts: Sequence[Fact] = (),
        verdict: Verdict = "hung",
        unknowns: Sequence[str] = (),
        proof: Proof | None = None,
    ) -> Finding:
        """`facts` describe the culprits. Every other rank is described here."""
        accused = set(map(id, culprits))
        rest = [activity for activity in self.activities if id(activity) not in accused]
        waiters = [each for each in rest if each.kind in ("waiting", "polling")]
        others = [each for each in rest if each.kind not in ("waiting", "polling")]
        if confidence == "high" and (self.seconds < policy.CONFIDENT_STALL_SECONDS or self.unseen):
            confidence = "medium"
        if not any(rank.last_progress_at for rank in self.job.ranks):
            # Samples forget progress that they saw earlier in the watch.
            is_older = (
                self.seconds > max(map(_watched_seconds, self.job.ranks)) - policy.MIN_STALL_SECONDS
            )
            unknowns = (*unknowns, "when the stall began" + ": it was before the watch" * is_older)
        return Finding(
            kind=kind,
            verdict=verdict,
            confidence=confidence,
            summary=summary,
            evidence=(
                ("Progress", self._progress()),
                *facts,
                *grouped("Waiting", waiters),
                *grouped("Others", others),
            ),
            advice=advice,
            culprits=numbers(ranks_of(culprits)),
            waiting=numbers(ranks_of(waiters)),
            wasted_core_seconds=self.seconds
            * len(self.activities if verdict == "hung" else waiters),
            unknowns=tuple(unknowns),
            proof=proof,
        )

    def _progress(self) -> str:
        living = [each for each in self.activities if each.kind not in ("dead", "finished")]
        is_counted = all(activity.is_counted for activity in living)
        text = "no MPI call completed" if is_counted else "no MPI call was seen to complete"
        text += " but for polls" if self.of("polling") else ""
        text += f" in {duration(self.seconds)}"
        if snapshots := min(len(activity.snapshots) for activity in living):
            text += f"; {plural(snapshots, 'stack snapshot')} of each rank"
        return text


def quiet_seconds(activities: Sequence[Activity]) -> float:
    """For how long no rank has made progress."""
    if all(activity.kind in ("dead", "finished") for activity in activities):
        return 0.0
    return min(activity.stalled_seconds for activity in activities)


def find_stall(job: Job, activities: Sequence[Activity]) -> Stall | None:
    seconds = quiet_seconds(activities)
    has_casualty = any(activity.kind in ("stopped", "dead") for activity in activities)
    is_stall = is_long if has_casualty else is_unusual
    return Stall(job, activities, seconds) if is_stall(seconds, job) else None


def is_long(stalled_seconds: float, job: Job) -> bool:
    if stalled_seconds < policy.MIN_STALL_SECONDS:
        return False
    watched = max(map(_watched_seconds, job.ranks))
    return stalled_seconds >= min(policy.LONG_STALL_SECONDS, policy.LONG_STALL_SHARE * watched)


def is_unusual(stalled_seconds: float, job: Job) -> bool:
    """A pause that the job has come out of before, or a brief one, is not a stall."""
    if not is_long(stalled_seconds, job):
        return False
    longest_call = max(
        (
            stats.max_seconds or 0.0
            for rank in job.ranks
            for name, stats in rank.functions.items()
            if name not in LIFECYCLE_FUNCTIONS
        ),
        default=0.0,
    )
    return stalled_seconds > policy.LONGEST_CALL_FACTOR * longest_call


def _watched_seconds(rank: Rank) -> float:
    """A job that records its own calls has figures from before anyone looked at it."""
    if rank.backend == "native" and rank.inspection and rank.inspection.snapshots:
        return (rank.ended_at or 0.0) - rank.inspection.snapshots[0].at
    return rank.observed_seconds
