"""Joins what an earlier agent saved of a running launch with what this one sees.

Probes count from zero after a restart, so for a while the saved figures are the fuller ones.
"""

from dataclasses import replace
from pathlib import Path

from mpitrace.errors import ProfileError
from mpitrace.profile.file import load
from mpitrace.profile.grafting import brought_up_to
from mpitrace.profile.model import Job, Rank
from mpitrace.profile.notes import Note


def earlier_ranks(path: Path, job: Job) -> tuple[Rank, ...]:
    """Empty unless the file is of these very processes. Launchers reuse names."""
    try:
        saved = tuple(rank for _, rank in load([path]).each_rank())
    except ProfileError:
        return ()
    running = {_process(rank) for rank in saved if rank.state == "running"}
    return () if running.isdisjoint(map(_process, job.ranks)) else saved


def continued(job: Job, earlier: tuple[Rank, ...]) -> Job:
    if not earlier:
        return job
    ranks = {_process(rank): rank for rank in earlier}
    for rank in job.ranks:
        ranks[_process(rank)] = _fuller(ranks.get(_process(rank), rank), rank)
    return replace(job, ranks=tuple(ranks.values()))


def _fuller(earlier: Rank, later: Rank) -> Rank:
    if later.observed_seconds >= earlier.observed_seconds:
        return later
    if later.state == "running" and not later.inspection:
        return earlier
    return replace(brought_up_to(earlier, later), notes=(*earlier.notes, Note("agent_restarted")))


def _process(rank: Rank) -> tuple[int, int | None]:
    return rank.pid, rank.rank
