"""What each rank has been doing since it last made progress."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from mpitrace.analysis import policy
from mpitrace.analysis.attribution import Places
from mpitrace.analysis.over import cut_short, was_timed_out
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.threads import beside_listeners, leading_thread, main_thread, thread_at
from mpitrace.profile.classes import function_class
from mpitrace.profile.inspection import Snapshot, is_gpu_driver
from mpitrace.profile.model import Call, Job, Rank, Thread
from mpitrace.profile.values import Location, Stack

Kind = Literal[
    "dead",
    "finished",
    "stopped",
    "blocked",
    "spinning",
    "computing",
    "doing I/O",
    "moving data",
    "waiting",
    "polling",
    # In a wait that has a timeout, or in a loop of them.
    "asleep",
    # Outside MPI, with no snapshots to say more.
    "outside",
    "unknown",
]

_SLEEPS = frozenset({"nanosleep", "clock_nanosleep"})
_FLUSHES = frozenset({"fsync", "fdatasync", "sync", "msync", "close"})


@dataclass(frozen=True, slots=True)
class Activity:
    rank: Rank
    kind: Kind
    # How long it has made no progress, at least.
    stalled_seconds: float = 0.0
    function: str | None = None
    location: Location = Location()  # noqa: RUF009
    # The ones taken during the stall.
    snapshots: Sequence[Snapshot] = ()
    # The one that stands for the rank, if that can be told.
    thread: Thread | None = None
    places: Places = field(default_factory=lambda: Places(()), compare=False)

    @property
    def frames(self) -> Stack | Location:
        return (self.thread and self.thread.stack) or self.location

    @property
    def place(self) -> UserPlace:
        frames = self.frames
        if self.function and isinstance(frames, Location) and self.rank.paths:
            return self.places.of_call(self.rank, Call(self.function, frames))
        return self.places.of(frames, self.function)

    @property
    def is_waiting(self) -> bool:
        return self.kind in ("waiting", "polling")

    @property
    def has_since_died(self) -> bool:
        """It was killed along with the job, and `kind` tells what it did until then."""
        return self.rank.state == "died" and self.kind != "dead"

    @property
    def has_thread_outside(self) -> bool:
        """Whether a thread of the program that is not in MPI may be able to act."""
        threads, latest = self.rank.threads, self.snapshots[-policy.IDLE_SNAPSHOTS :]
        if not latest:
            return len(threads) > 1 and any(e.is_programs_own and not e.call for e in threads)
        inside = max(sum(bool(each.call) for each in threads), 1)
        return any(each.active_threads >= inside for each in latest)

    @property
    def is_debugged(self) -> bool:
        return all(snapshot.state == "debugged" for snapshot in self.snapshots[-2:])

    @property
    def is_counted(self) -> bool:
        """Whether any call would have been seen. Samples miss short ones."""
        rank = self.rank
        return rank.stalled_seconds is not None or bool(rank.ending and rank.coverage.has_counts)


def activities(job: Job) -> list[Activity]:
    # A node that went down outlived nobody, whatever its clock said.
    lost = set(map(id, cut_short(job).ranks))
    heard = [rank for rank in job.ranks if id(rank) not in lost]
    last_end = max((rank.ended_at or 0.0 for rank in heard), default=0.0)
    running = [r.ended_at or math.inf for r in heard if not r.ending or was_timed_out(r)]
    last_running = max(running, default=-1.0)

    places = Places(job.ranks)

    def activity(rank: Rank) -> Activity:
        ended_ago = max(last_end - (rank.ended_at or last_end), 0.0)
        if rank.state == "finalized":
            return Activity(rank, "finished", ended_ago, "MPI_Finalize")
        # A rank that had long stood still when it died was killed along with a job that hung.
        # It caused the stall only if the others outlived it by more than it had stood still.
        stood_still = (rank.ended_at or 0.0) - (rank.last_progress_at or math.inf)
        together = max(
            policy.ENDED_TOGETHER_SECONDS, min(stood_still, policy.SCHEDULER_GRACE_SECONDS)
        )
        has_survivors = last_running >= (rank.ended_at or 0.0)
        is_first = has_survivors or ended_ago > together
        if rank.state == "died" and is_first and not was_timed_out(rank):
            return Activity(rank, "dead", ended_ago)
        return _with_thread(_living(rank), places)

    return [activity(rank) for rank in job.ranks]


def snapshots_of(rank: Rank) -> Sequence[Snapshot]:
    return rank.inspection.snapshots if rank.inspection else ()


def _with_thread(seen: Activity, places: Places) -> Activity:
    """Snapshots, and the oldest call in flight, may be those of a thread that only listens."""
    rank = seen.rank
    is_beside = seen.kind == "waiting" and seen.has_thread_outside
    if is_beside and (thread := beside_listeners(rank)):
        return Activity(rank, "outside", seen.stalled_seconds, thread=thread, places=places)
    function, location = seen.function, seen.location
    if seen.kind == "waiting" and (thread := leading_thread(rank)) and thread.call:
        function, location = _name_and_site(thread.call)
    elif seen.kind == "outside":
        thread = main_thread(rank)
    else:
        thread = thread_at(rank, function, location)
    stalled = seen.stalled_seconds
    return Activity(rank, seen.kind, stalled, function, location, seen.snapshots, thread, places)


def _living(rank: Rank) -> Activity:
    taken = snapshots_of(rank)
    snapshots = [each for each in taken if each.function or each.outside_mpi or _is_held(each)]
    stalled = _stalled_seconds(rank, snapshots)
    since = (rank.ended_at or 0.0) - stalled - 1e-3
    snapshots = [each for each in snapshots if each.at >= since]
    if len(snapshots) < 2:
        return Activity(rank, _kind_by_calls(rank), stalled, *_name_and_site(rank.current_call))
    kind = _kind(rank, snapshots)
    if kind == "blocked" and _will_wake(snapshots):
        kind = "asleep"
    placed = [each for each in snapshots if each.function] if kind == "polling" else snapshots
    if not placed:
        return Activity(rank, kind, stalled, *_name_and_site(rank.last_call), snapshots)
    # The commonest pair of MPI function and caller, at the line where it was last seen.
    [(commonest, _)] = Counter((s.function, s.location.function) for s in placed).most_common(1)
    latest = next(s for s in reversed(placed) if (s.function, s.location.function) == commonest)
    function, location = latest.function, latest.location
    if function and location == Location():
        _, location = _name_and_site(rank.current_call)
    return Activity(rank, kind, stalled, function, location, snapshots)


def _stalled_seconds(rank: Rank, snapshots: Sequence[Snapshot]) -> float:
    if rank.stalled_seconds is not None:
        return max(rank.stalled_seconds, 0.0)
    now = snapshots[-1].at if snapshots and rank.ended_at is None else rank.ended_at
    if now is None:
        return 0.0
    since_progress = None if rank.last_progress_at is None else now - rank.last_progress_at
    trusts_calls = not (snapshots and rank.coverage.may_miss_calls)
    if rank.state == "died" and since_progress is not None and trusts_calls:
        return max(since_progress, 0.0)
    if not snapshots:
        return 0.0
    unchanged_since = snapshots[-1].at
    for earlier in reversed(snapshots):
        if _blocking_call(earlier) != _blocking_call(snapshots[-1]):
            break
        unchanged_since = earlier.at
    unchanged = now - unchanged_since
    return max(unchanged if since_progress is None else min(unchanged, since_progress), 0.0)


def _blocking_call(snapshot: Snapshot) -> tuple[str, int | None] | None:
    if snapshot.function is None or function_class(snapshot.function) == "poll":
        return None
    return snapshot.function, snapshot.location.offset


def _kind_by_calls(rank: Rank) -> Kind:
    if call := rank.current_call:
        return "polling" if function_class(call.function) == "poll" else "waiting"
    if rank.last_call and function_class(rank.last_call.function) == "poll":
        return "unknown"
    # A call that began before the attach fires no probe, and then nothing at all is known.
    is_seen = rank.last_call or rank.hot_functions or rank.mpi_seconds is not None
    return "outside" if is_seen and not rank.inspection else "unknown"


def _kind(rank: Rank, snapshots: Sequence[Snapshot]) -> Kind:
    first, last = snapshots[0], snapshots[-1]
    if all(map(_is_held, snapshots[-2:])):
        return "stopped"
    cpu_seconds, io_bytes = last.cpu_seconds - first.cpu_seconds, last.io_bytes - first.io_bytes
    running = [each for each in snapshots if each.state == "running"]
    if len(running) == len(snapshots) and cpu_seconds < policy.STARVED_CPU_SECONDS:
        return "unknown"
    if all(map(_blocking_call, snapshots)):
        # One snapshot in a copy may be the library's housekeeping, so it takes two if many exist.
        moving = sum(each.moving_data for each in snapshots)
        is_busy = (
            moving >= min(2, len(snapshots) / 2)
            or io_bytes > policy.IDLE_IO_BYTES
            or last.page_faults - first.page_faults > policy.IDLE_PAGE_FAULTS
        )
        return "moving data" if is_busy else "waiting"
    if any(map(_blocking_call, snapshots)):
        return "unknown"
    if last.polls > first.polls or any(each.function for each in snapshots):
        return "computing" if _works_between_polls(rank, snapshots) else "polling"
    if io_bytes > 0 or last.system_call in _FLUSHES:
        return "doing I/O"
    if is_gpu_driver(last.location):
        return "computing"
    if _repeats_itself(running) and len(running) == len(snapshots):
        return "spinning"
    is_busy = cpu_seconds > policy.BUSY_CPU_SHARE * (last.at - first.at) or len(running) > 1
    return "computing" if is_busy or len(running) == len(snapshots) - 1 else "blocked"


def _works_between_polls(rank: Rank, snapshots: Sequence[Snapshot]) -> bool:
    """Whether it overlaps work with messages. Time in the polling loop itself is no work."""
    polls = [each for each in snapshots if each.function]
    outside = [each for each in snapshots if each.outside_mpi and each.state == "running"]
    stats = (each for name, each in rank.functions.items() if function_class(name) == "poll")
    if sum(each.seconds or 0.0 for each in stats) > policy.POLLING_SHARE * rank.observed_seconds:
        _, last_site = _name_and_site(rank.last_call)
        loops = {last_site.function, *(each.location.function for each in polls)}
        outside = [each for each in outside if each.location.function not in loops]
    return len(outside) > max(len(polls), 1)


def has_timeout(snapshot: Snapshot) -> bool:
    return snapshot.timeout == "set" or (snapshot.outside_mpi and snapshot.system_call in _SLEEPS)


def _will_wake(snapshots: Sequence[Snapshot]) -> bool:
    """A timed wait counts unless the rank has since settled in one without a timeout."""
    waits = [each for each in snapshots if each.system_call]
    return any(map(has_timeout, waits[-2:]))


def _repeats_itself(snapshots: Sequence[Snapshot]) -> bool:
    """Whether it keeps coming back to the very same state. Useful work does so only by chance."""
    states = [each.fingerprint for each in snapshots]
    half = len(states) // 2
    return (
        None not in states
        and len(states) - len(set(states)) >= max(2, len(states) // 3)
        and not set(states[:half]).isdisjoint(states[half + 1 :])
        and len({each.location.function for each in snapshots}) == 1
    )


def _is_held(snapshot: Snapshot) -> bool:
    return snapshot.state in ("stopped", "debugged")


def _name_and_site(call: Call | None) -> tuple[str | None, Location]:
    return (call.function, call.location) if call else (None, Location())
