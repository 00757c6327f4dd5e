"""Reads the folders of `mpitrace run`, in which ranks may have left tables beside the profiles."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mpitrace.capture.native import shm
from mpitrace.errors import ProfileError
from mpitrace.profile import limits
from mpitrace.profile.file import load
from mpitrace.profile.merge import merge
from mpitrace.profile.model import Profile, Rank


def load_with_tables(paths: Iterable[str | Path], totals_only: bool = False) -> Profile:
    """Like `load`, for files and folders."""
    tables = {path: shm.saved_tables(path) for path in map(Path, paths)}
    if not any(tables.values()):
        return load(tables, totals_only=totals_only)
    # Tables go first, since a collector removes one only after it has saved the rank.
    recorded = _read_tables([table for found in tables.values() for table in found])
    others = [path for path, found in tables.items() if not found or any(path.glob("[!.]*.json"))]
    if not others and not recorded.jobs and recorded.warnings:
        raise ProfileError(
            recorded.warnings[0].partition(": ")[2],
            "Give the folder as `mpitrace run` left it, to the user who ran the job.",
        )
    collected = load(others, totals_only=totals_only) if others else Profile(())
    # A collector knows more about a rank that it saw end, and less about one that it did not.
    recorded = _without(recorded, (r for _, r in collected.each_rank() if r.state != "running"))
    collected = _without(collected, (rank for _, rank in recorded.each_rank()))
    return merge([collected, recorded])


def _read_tables(paths: list[Path]) -> Profile:
    from mpitrace.capture.native.collector import Collector

    limits.check_rank_count(len(paths), "the folder")
    with contextlib.closing(Collector(run=None)) as collector:
        collector.add_saved(paths)
        return collector.snapshot()


def _without(profile: Profile, ranks: Iterable[Rank]) -> Profile:
    def process(rank: Rank) -> tuple[str, int, int | None]:
        return rank.host, rank.pid, rank.rank

    unwanted = set(map(process, ranks))
    jobs = (
        replace(job, ranks=tuple(rank for rank in job.ranks if process(rank) not in unwanted))
        for job in profile.jobs
    )
    return replace(profile, jobs=tuple(job for job in jobs if job.ranks))
