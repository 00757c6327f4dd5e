"""Whether a job is over, though some of its ranks may last have been saved while they ran."""

from typing import NamedTuple

from mpitrace.profile.model import Job, Rank
from mpitrace.profile.notes import has_note
from mpitrace.profile.saving import longest_unsaved_seconds


class CutShort(NamedTuple):
    """Ranks whose node stopped saving well before the others, and by how much at least."""

    ranks: list[Rank]
    seconds: float

    @property
    def hosts(self) -> list[str]:
        return sorted({rank.host for rank in self.ranks})


def is_over(job: Job) -> bool:
    unended = [rank for rank in job.ranks if not has_ended(rank)]
    lost = set(map(id, cut_short(job).ranks)) if unended else set()
    return lost.issuperset(map(id, unended))


def has_ended(rank: Rank) -> bool:
    return bool(rank.ending) or has_note(rank.notes, "saves_ceased")


def was_timed_out(rank: Rank) -> bool:
    """Whether `run --hang-timeout` ended it."""
    return has_note(rank.notes, "timed_out")


def cut_short(job: Job) -> CutShort:
    """Ranks leave MPI_Init together, so their observed times compare without any clock."""
    timed = [rank for rank in job.ranks if rank.coverage.from_start and rank.observed_seconds]
    longest = max((rank.observed_seconds for rank in timed), default=0.0)
    saved = [rank for rank in timed if not rank.ending and has_note(rank.notes, "still_running")]
    # The time in MPI_Finalize is not observed.
    saved = [rank for rank in saved if "MPI_Finalize" not in rank.functions]
    until = longest - longest_unsaved_seconds(max(map(_lifetime, saved), default=0.0))
    alive = {rank.host for rank in timed if rank.observed_seconds >= until}
    lost = [rank for rank in saved if rank.host not in alive]
    return CutShort(lost, min((longest - rank.observed_seconds for rank in lost), default=0.0))


def _lifetime(rank: Rank) -> float:
    return (rank.ended_at or 0.0) - (rank.started_at or 0.0)
