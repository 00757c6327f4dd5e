"""Whether a whole job has stopped making progress, and what every finding about that shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mpitrace.analysis import policy
from mpitrace.analysis.activity import Activity, Kind, snapshots_of
from mpitrace.analysis.finding import Finding, Unknown
from mpitrace.analysis.over import was_timed_out
from mpitrace.analysis.waits.graph import WaitGraph, is_idle
from mpitrace.analysis.waits.merged import MergedGraph, merged
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS, function_class
from mpitrace.profile.model import Job, Profile, Rank

AT_WORK: tuple[Kind, ...] = ("computing", "doing I/O", "asleep", "outside")
OUTSIDE_MPI: tuple[Kind, ...] = (*AT_WORK, "blocked", "spinning")


@dataclass(frozen=True)
class Stall:
    job: Job
    activities: Sequence[Activity]
    seconds: float

    @cached_property
    def graph(self) -> WaitGraph:
        return WaitGraph(self.activities, bool(self.unseen))

    def of(self, *kinds: Kind) -> list[Activity]:
        return [activity for activity in self.activities if activity.kind in kinds]

    def awaited(self, *kinds: Kind) -> list[Activity]:
        """Those at which the waits end. If they end at no rank outside MPI, all of these kinds."""
        every = self.graph.calls.activities
        ends = [every[number] for number in sorted(self.graph.awaited)]
        if any(each.kind in OUTSIDE_MPI for each in ends):
            return [each for each in ends if each.kind in kinds]
        return self.of(*kinds)

    @property
    def began_at(self) -> float | None:
        """When the last rank to make progress did so, by the clock of its node."""
        return max((rank.last_progress_at or 0.0 for rank in self.job.ranks), default=0.0) or None

    @property
    def waiters(self) -> list[Activity]:
        return [activity for activity in self.activities if activity.is_waiting]

    @property
    def unseen(self) -> int:
        return unseen_count(self.job)

    @property
    def survivors_are_idle(self) -> bool:
        living = (each for each in self.activities if each.kind not in ("dead", "finished"))
        return all(is_idle(e) and function_class(e.function or "") != "io" for e in living)

    @property
    def is_counted(self) -> bool:
        return all(activity.is_counted for activity in self.waiters)


class Hang(Finding):
    """A finding about a stall. What does not depend on its cause is filled in here."""

    stall: Stall
    # What the culprits do.
    accused: Sequence[Activity]

    def __post_init__(self) -> None:
        stall = self.stall
        self.culprits = [each.rank for each in self.accused]
        self.waiting = [each.rank for each in self.bystanders if each.is_waiting]
        idle = stall.activities if self.verdict == "hung" else self.waiting
        self.wasted_core_seconds = stall.seconds * len(idle)
        is_brief = stall.seconds < policy.CONFIDENT_STALL_SECONDS and not self.is_proved_at_once
        if self.confidence == "high" and (is_brief or stall.unseen):
            self.confidence = "medium"
        if not any(rank.last_progress_at for rank in stall.job.ranks):
            # Samples keep no time of progress, so a stall may also have begun during the watch.
            is_older = stall.seconds > _watched_seconds(stall.job) - policy.MIN_STALL_SECONDS
            start: Unknown = "stall_start_before_watch" if is_older else "stall_start"
            self.unknowns = [*self.unknowns, start]

    @property
    def is_proved_at_once(self) -> bool:
        """Whether it has a proof to which a longer stall would add nothing."""
        return False

    @property
    def bystanders(self) -> list[Activity]:
        accused = set(map(id, self.accused))
        return [each for each in self.stall.activities if id(each) not in accused]

    @property
    def merged_graph(self) -> MergedGraph:
        return merged(self.stall.graph, self.culprits)


def unseen_count(job: Job) -> int:
    return max((job.size or 0) - len(job.ranks), 0)


def quiet_seconds(every: Sequence[Activity]) -> float:
    """For how long no rank has made progress."""
    if all(activity.kind in ("dead", "finished") for activity in every):
        return 0.0
    return min(activity.stalled_seconds for activity in every)


def may_be_stalled(profile: Profile) -> bool:
    """Whether all the running ranks of some job stand still. It is cheap, and needs no stacks."""

    def is_moving(rank: Rank) -> bool:
        if rank.stalled_seconds is not None:
            return rank.stalled_seconds < policy.MIN_STALL_SECONDS
        seconds = (rank.ended_at or 0.0) - (rank.last_progress_at or 0.0)
        return seconds < policy.UNCOUNTED_STALL_SECONDS

    living = ([rank for rank in job.ranks if rank.state == "running"] for job in profile.jobs)
    return any(ranks and not any(map(is_moving, ranks)) for ranks in living)


def is_long(stalled_seconds: float, job: Job) -> bool:
    if stalled_seconds < policy.MIN_STALL_SECONDS:
        return False
    watched = _watched_seconds(job)
    return stalled_seconds >= min(policy.LONG_STALL_SECONDS, policy.LONG_STALL_SHARE * watched)


def is_unusual(stalled_seconds: float, job: Job) -> bool:
    """Whether a pause is long, and well beyond any call that the job has come out of."""
    # With --hang-timeout, the user has said what is too long.
    if stalled_seconds >= policy.MIN_STALL_SECONDS and any(map(was_timed_out, job.ranks)):
        return True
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


def _watched_seconds(job: Job) -> float:
    def watched(rank: Rank) -> float:
        if snapshots := snapshots_of(rank):
            figures_end = (rank.started_at or 0.0) + rank.observed_seconds
            is_merged = rank.coverage.has_gaps and rank.started_at and figures_end < snapshots[0].at
            # Figures from a rank's start, or from an earlier profile, go back to before this look.
            if rank.coverage.from_start or is_merged:
                return (rank.ended_at or 0.0) - snapshots[0].at
        return rank.observed_seconds

    # On a crowded node the last rank is attached to seconds after the first.
    running = [watched(rank) for rank in job.ranks if rank.state == "running"]
    return min(running) if running else max(map(watched, job.ranks))
