"""Cuts a profile down to a window of time, from its ranks' histories.

A history holds only running totals of observed and MPI time, so all else is dropped.
"""

from bisect import bisect_left
from dataclasses import replace
from itertools import pairwise

from mpitrace.errors import ProfileError
from mpitrace.profile.model import Checkpoint, Job, Profile, Rank
from mpitrace.profile.notes import Note


def within(profile: Profile, start: float, end: float) -> Profile:
    """In seconds since each job's first rank began. Raises ProfileError."""
    return replace(profile, jobs=tuple(_job(job, start, end) for job in profile.jobs if job.ranks))


def _job(job: Job, start: float, end: float) -> Job:
    if any(len(rank.history) < 3 for rank in job.ranks):
        raise ProfileError(
            f"launch {job.launch} has no history of its totals, from which to take a window.",
            "Profile a longer run, or have it call MPI_Pcontrol(0) and (1) around what to skip.",
        )
    zero = min(rank.started_at or rank.history[0].at for rank in job.ranks)
    finish = max(rank.history[-1].at for rank in job.ranks)
    length = finish - zero
    if start >= length:
        raise ProfileError(
            f"the window begins at {start:g} s, and the profile ends at {length:.3g} s.",
            "Give --from and --to in time since the profile's start.",
        )
    first, last = zero + start, min(zero + end, finish)
    steps = (pair for rank in job.ranks for pair in pairwise(p.at for p in rank.history))
    step = max((to - since for since, to in steps if since < last and to > first), default=0.0)
    if last - first < step:
        raise ProfileError(
            f"the history has steps of {step:.3g} s there, which is longer than the window.",
            "Give a longer window, or have the program call MPI_Pcontrol(0) and (1).",
        )
    note = Note("window", seconds=step)
    return replace(job, ranks=tuple(_rank(rank, first, last, note) for rank in job.ranks))


def _rank(rank: Rank, first: float, last: float, note: Note) -> Rank:
    base = _totals_at(rank.history, first)
    inner = (point for point in rank.history if first < point.at < last)
    points = [_since(base, point) for point in (base, *inner, _totals_at(rank.history, last))]
    # A rank may begin or end inside the window, or outside it altogether.
    began, ended = rank.started_at or rank.history[0].at, rank.history[-1].at
    return Rank(
        *(rank.rank, rank.host, rank.pid, rank.backend),
        replace(rank.coverage, from_start=False, has_counts=False, has_arguments=False),
        *(points[-1].observed_seconds, points[-1].mpi_seconds, points[-1].unobserved_seconds),
        mpi_seconds_exact=False,
        user=rank.user,
        command=rank.command,
        mpi=rank.mpi,
        started_at=min(max(began, first), last),
        ended_at=min(max(ended, first), last),
        ending=rank.ending if ended <= last else None,
        notes=(note,),
        history=tuple(points),
        invocation=rank.invocation,
    )


def _totals_at(history: tuple[Checkpoint, ...], at: float) -> Checkpoint:
    index = bisect_left(history, at, 1, len(history) - 1, key=lambda point: point.at)
    before, after = history[index - 1], history[index]
    part = min(max((at - before.at) / max(after.at - before.at, 1e-9), 0.0), 1.0)
    step = _since(before, after)
    mpi = step.mpi_seconds
    return Checkpoint(
        at,
        before.observed_seconds + part * step.observed_seconds,
        None if mpi is None else (before.mpi_seconds or 0.0) + part * mpi,
        before.unobserved_seconds + part * step.unobserved_seconds,
    )


def _since(base: Checkpoint, point: Checkpoint) -> Checkpoint:
    observed = max(point.observed_seconds - base.observed_seconds, 0.0)
    mpi = None
    if point.mpi_seconds is not None and base.mpi_seconds is not None:
        mpi = min(max(point.mpi_seconds - base.mpi_seconds, 0.0), observed)
    unobserved = min(max(point.unobserved_seconds - base.unobserved_seconds, 0.0), observed)
    return Checkpoint(point.at, observed, mpi, unobserved)
