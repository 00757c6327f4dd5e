"""Joins the profiles of nodes and ranks. The order in which they are given does not matter."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from mpitrace.profile.model import Job, Profile, Rank
from mpitrace.profile.notes import Note

# Sorts numbered ranks first, by number, and the others by process.
_Identity = tuple[bool, int, str, int]


def merge(profiles: Iterable[Profile]) -> Profile:
    """One job for each launch. A rank's figures are totals, so of two the fuller one is kept."""
    parts: defaultdict[tuple[str, str], list[Job]] = defaultdict(list)
    warnings: set[Note] = set()
    silent_nodes: set[str] = set()
    # A sum would count a file twice if it were given twice.
    attach_failures = 0
    for profile in profiles:
        warnings.update(profile.warnings)
        silent_nodes.update(profile.silent_nodes)
        attach_failures = max(attach_failures, profile.attach_failures)
        for job in profile.jobs:
            parts[job.job_id, job.launch].append(job)
    jobs = tuple(_merge_job(parts[launch], warnings) for launch in sorted(parts))
    return Profile(jobs, tuple(sorted(warnings)), attach_failures, tuple(sorted(silent_nodes)))


def _merge_job(parts: list[Job], warnings: set[Note]) -> Job:
    ranks: dict[_Identity, Rank] = {}
    for part in parts:
        for rank in part.ranks:
            earlier = ranks.setdefault(_identity(rank), rank)
            if earlier is not rank and earlier != rank:
                ranks[_identity(rank)] = max(earlier, rank, key=_fullness)
                warnings.add(Note("duplicate_ranks", (part.launch,)))
    size = max((part.size for part in parts if part.size is not None), default=None)
    return replace(parts[0], size=size, ranks=tuple(ranks[key] for key in sorted(ranks)))


def _identity(rank: Rank) -> _Identity:
    return (True, 0, rank.host, rank.pid) if rank.rank is None else (False, rank.rank, "", 0)


def _fullness(rank: Rank) -> tuple[float, float, bool, str]:
    # The text only breaks ties, in the same way whichever came first.
    return rank.observed_seconds, rank.ended_at or 0.0, rank.state != "running", repr(rank)
