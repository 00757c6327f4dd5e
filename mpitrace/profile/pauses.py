"""Changes a rank between its whole figures and those of the time when it was not paused.

A session gives the whole ones, so metrics and hang detection never pause. Files and reports have
the others. Either way the rank carries both.
"""

from collections.abc import Callable
from dataclasses import fields, replace

from mpitrace.profile.model import Figures, Job, Profile, Rank

PCONTROL = "MPI_Pcontrol"

_NAMES = tuple(field.name for field in fields(Figures))


def figures_of(rank: Rank) -> Figures:
    return Figures(**{name: getattr(rank, name) for name in _NAMES})


def resumed(rank: Rank) -> Rank:
    return _swapped(rank) if rank.pauses and not rank.pauses.are_left_out else rank


def whole(rank: Rank) -> Rank:
    return _swapped(rank) if rank.pauses and rank.pauses.are_left_out else rank


def in_both(rank: Rank, change: Callable[[Rank], Rank]) -> Rank:
    """Applies `change` to each set of figures."""
    return change(_swapped(change(_swapped(rank))) if rank.pauses else rank)


def whole_job(job: Job) -> Job:
    if not any(rank.pauses for rank in job.ranks):
        return job
    return replace(job, ranks=tuple(map(whole, job.ranks)))


def without_pauses(profile: Profile) -> Profile:
    return replace(profile, jobs=tuple(map(_resumed_job, profile.jobs)))


def _resumed_job(job: Job) -> Job:
    counts = {rank.pauses.count if rank.pauses else 0 for rank in job.ranks}
    if not any(counts):
        return job
    ranks = tuple(map(resumed, job.ranks))
    if len(counts) > 1:
        # A rank that was paused during a collective would seem to have come last.
        ranks = tuple(replace(rank, collective_sample=None) for rank in ranks)
    return replace(job, ranks=ranks)


def _swapped(rank: Rank) -> Rank:
    if not (pauses := rank.pauses):
        return rank
    figures = {name: getattr(pauses.other, name) for name in _NAMES}
    swapped = replace(pauses, are_left_out=not pauses.are_left_out, other=figures_of(rank))
    return replace(rank, pauses=swapped, **figures)
