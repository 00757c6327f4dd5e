"""What was seen of a stalled launch's stacks, and for how long that stays true."""

import contextlib
from dataclasses import replace

from mpitrace.profile.classes import function_class
from mpitrace.profile.grafting import grafted
from mpitrace.profile.inspection import Holder, Snapshot
from mpitrace.profile.model import Job, Rank
from mpitrace.target import procfs

_NOTES = ("no_stack", "python_unread")
# One reading can catch a rank as a signal wakes it.
_READINGS_TO_OUTDATE = 2


class Evidence:
    """`job` is the launch with its snapshots, of which the first was taken after `since`."""

    def __init__(self, job: Job, uid: int, since: float) -> None:
        self._since = since
        self._ranks = {rank.pid: _for_user(rank, uid) for rank in job.ranks if rank.inspection}
        self._states = _states(job)
        self._changed_readings = 0

    def still_holds(self, job: Job) -> bool:
        """Ask once for each reading. A rank outside MPI can wake with no call to show for it."""
        is_changed = any(self._states.get(pid) != now for pid, now in _states(job).items())
        self._changed_readings = self._changed_readings + 1 if is_changed else 0
        return not self.has_moved_on(job) and self._changed_readings < _READINGS_TO_OUTDATE

    def added_to(self, job: Job) -> Job:
        """To a later reading, in which the ranks may have been killed."""
        ranks = (_with(rank, self._ranks.get(rank.pid)) for rank in job.ranks)
        return replace(job, ranks=tuple(ranks))

    def has_moved_on(self, job: Job) -> bool:
        # Some libraries answer the scheduler's SIGTERM with MPI_Abort.
        return any(
            (rank.last_progress_at or 0.0) > self._since
            for rank in job.ranks
            if not (rank.last_call and rank.last_call.function == "MPI_Abort")
        )


def _states(job: Job) -> dict[int, str]:
    """By PID, what each running rank does, as far as its counts would not show a change."""
    states = {}
    for rank in (each for each in job.ranks if each.state == "running"):
        with contextlib.suppress(OSError):
            state, call = procfs.read_stat(rank.pid).state, rank.current_call
            if state in "Tt":
                states[rank.pid] = "stopped"
            elif rank.last_call and function_class(rank.last_call.function) == "poll":
                states[rank.pid] = "polling"
            else:
                states[rank.pid] = call.function if call else state
    return states


def _with(rank: Rank, seen: Rank | None) -> Rank:
    if seen is None:
        return rank
    stalled = rank.stalled_seconds
    if stalled is None and seen.stalled_seconds is not None:
        stalled = seen.stalled_seconds + max((rank.ended_at or 0.0) - (seen.ended_at or 0.0), 0.0)
    notes = [note for note in seen.notes if note.code in _NOTES and note not in rank.notes]
    return replace(grafted(rank, seen), stalled_seconds=stalled, notes=(*rank.notes, *notes))


def _for_user(rank: Rank, uid: int) -> Rank:
    """Root sees what any process waits for, and the profile goes to the job's owner."""

    def permitted(snapshot: Snapshot) -> Snapshot:
        holder = snapshot.holder
        if not holder or not holder.pid or uid == 0:
            return snapshot
        with contextlib.suppress(OSError):
            if procfs.status_number(holder.pid, "Uid") == uid:
                return snapshot
        return replace(snapshot, holder=Holder(holder.holds, holder.pid))

    assert rank.inspection
    snapshots = tuple(map(permitted, rank.inspection.snapshots))
    return replace(rank, inspection=replace(rank.inspection, snapshots=snapshots))
