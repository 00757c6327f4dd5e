"""Joins the evidence that was taken during a standstill to the ranks as they were last saved."""

from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from mpitrace.profile.classes import function_class
from mpitrace.profile.file import load_found
from mpitrace.profile.grafting import grafted
from mpitrace.profile.merge import merge
from mpitrace.profile.model import Profile, Rank
from mpitrace.profile.notes import Note, has_note

# Two readers of one table may correct its clock's drift by whole seconds, and differently.
_DRIFT_SECONDS = 1.5
_process = attrgetter("host", "pid", "rank")


def with_evidence(profile: Profile, paths: Iterable[Path]) -> Profile:
    taken: dict[object, Rank] = {}
    warnings: list[Note] = []
    for saved in load_found(paths):
        warnings += saved.warnings
        for _, rank in saved.each_rank():
            taken[_process(rank)] = max(rank, taken.get(_process(rank), rank), key=_is_timed_out)
    if not (taken or warnings):
        return profile

    def joined(rank: Rank) -> Rank:
        seen = taken.get(_process(rank))
        # What a job does about the SIGTERM of --hang-timeout must not change the verdict on it.
        if seen and _is_timed_out(seen):
            return seen
        return grafted(rank, seen) if seen and _still_holds(seen, rank) else rank

    jobs = tuple(replace(job, ranks=tuple(map(joined, job.ranks))) for job in profile.jobs)
    return merge([replace(profile, jobs=jobs), Profile((), tuple(warnings))])


def _is_timed_out(rank: Rank) -> bool:
    return has_note(rank.notes, "timed_out")


def _still_holds(seen: Rank, rank: Rank) -> bool:
    if not seen.inspection or rank.state == "finalized" or _counts(seen) != _counts(rank):
        return False
    if "MPI_Abort" in rank.functions:
        return True
    moved = abs((rank.last_progress_at or 0.0) - (seen.last_progress_at or 0.0))
    return moved < _DRIFT_SECONDS and not _has_moved_on(seen, rank)


def _counts(rank: Rank) -> dict[str, int | None]:
    """Some programs call MPI_Abort when the scheduler's SIGTERM comes."""
    return {
        name: stats.calls
        for name, stats in rank.functions.items()
        if function_class(name) != "poll" and name != "MPI_Abort"
    }


def _has_moved_on(seen: Rank, rank: Rank) -> bool:
    """Whether the table's stacks, which may be much later, show it elsewhere outside MPI."""
    snapshots = seen.inspection.snapshots if seen.inspection else ()
    frames = [frame for each in rank.threads if each.stack for frame in each.stack.frames]
    if not frames or not snapshots or not all(each.outside_mpi for each in snapshots):
        return False
    if snapshots[-1].polls > snapshots[0].polls:
        return False
    # A rank that sleeps stays on its line, and one that runs at least in its function.
    is_asleep = all(each.state != "running" for each in snapshots)
    where = attrgetter("function", "line") if is_asleep else attrgetter("function")
    places = {where(each.location) for each in snapshots if each.location.function}
    return bool(places) and places.isdisjoint(map(where, frames))
