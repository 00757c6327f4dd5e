"""Reads profiles together with the recorder's tables, which may be named or lie in a folder."""

import contextlib
import os
import socket
import time
from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from mpitrace.capture.recorder import shm
from mpitrace.capture.recorder.evidence import with_evidence
from mpitrace.errors import ProfileError
from mpitrace.profile import limits
from mpitrace.profile.file import checked_path, load
from mpitrace.profile.merge import merge
from mpitrace.profile.model import Profile, Rank
from mpitrace.profile.notes import Note, has_note
from mpitrace.profile.pauses import without_pauses
from mpitrace.profile.saving import longest_unsaved_seconds
from mpitrace.text import printable

# MPITRACE_TABLE_MAGIC and MPITRACE_COPY_MAGIC. Reading their header would load numpy.
_TABLE_OPENINGS = (b"mpitable", b"mpicopy1")
_LISTED_JOBS = 5
_CLOCKS_DIFFER_SECONDS = 10.0


def load_with_tables(paths: Iterable[str | os.PathLike[str]], totals_only: bool = False) -> Profile:
    """Like `load`, for files and folders."""
    places = list(map(checked_path, paths))
    evidence = [file for place in places for file in shm.evidence_in(place)]
    return without_pauses(with_evidence(_load(places, totals_only), evidence))


def _load(paths: list[Path], totals_only: bool) -> Profile:
    tables = {path: _tables_at(path) for path in paths}
    if not any(tables.values()):
        _refuse_folder_of_jobs(tables)
        return load(tables, totals_only=totals_only)
    # Tables go first, since a collector removes one only after it has saved the rank.
    recorded = read_tables([table for found in tables.values() for table in found])
    others = [path for path, found in tables.items() if not found or _has_documents(path)]
    if not others and not recorded.jobs and recorded.warnings:
        raise ProfileError(
            recorded.warnings[0].cause,
            "Give the folder as `mpitrace run` left it, to the user who ran the job.",
        )
    collected = _load_beside(recorded, others, totals_only)
    recorded = _marking_ceased(recorded)
    # A collector knows more about a rank that it saw end, and less about one that it did not.
    recorded = _without(recorded, (r for _, r in collected.each_rank() if r.state != "running"))
    collected = _without(collected, (rank for _, rank in recorded.each_rank()))
    return merge([collected, recorded])


def _load_beside(recorded: Profile, paths: list[Path], totals_only: bool) -> Profile:
    """Damaged profiles cost only a warning while the tables have something to give."""
    try:
        return load(paths, totals_only=totals_only) if paths else Profile(())
    except limits.LimitError:
        raise
    except ProfileError as error:
        if not recorded.jobs or not all(map(_has_documents, paths)):
            raise
        return Profile((), (Note("file_left_out", cause=error.cause),))


def _marking_ceased(profile: Profile) -> Profile:
    def marked(rank: Rank) -> Rank:
        is_gone = has_note(rank.notes, "still_running") and _is_gone(rank)
        return replace(rank, notes=(*rank.notes, Note("saves_ceased"))) if is_gone else rank

    jobs = (replace(job, ranks=tuple(map(marked, job.ranks))) for job in profile.jobs)
    return replace(profile, jobs=tuple(jobs))


def _is_gone(rank: Rank) -> bool:
    """Of a rank that was running when it was last saved."""
    import psutil

    started_at, saved_at = rank.started_at or 0.0, rank.ended_at or 0.0
    if rank.host != socket.gethostname():
        unsaved = longest_unsaved_seconds(saved_at - started_at)
        return time.time() > saved_at + unsaved + _CLOCKS_DIFFER_SECONDS
    try:
        process = psutil.Process(rank.pid)
        is_another = process.create_time() > saved_at + _CLOCKS_DIFFER_SECONDS
        return is_another or process.status() == psutil.STATUS_ZOMBIE
    except (psutil.Error, ValueError, OverflowError):
        return True


def _has_documents(folder: Path) -> bool:
    return any(any(folder.glob(f"[!.]*.json{suffix}")) for suffix in ("", ".gz"))


def has_profile(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        return bool(shm.saved_tables(folder)) or _has_documents(folder)
    return False


def read_tables(paths: list[Path]) -> Profile:
    from mpitrace.capture.recorder.ranks import TableBackend

    limits.check_rank_count(len(paths), "the folder")
    with contextlib.closing(TableBackend()) as tables:
        tables.add_saved(paths)
        return tables.saved_profile()


def _tables_at(path: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        file = Path(os.path.realpath(path)) if path.is_symlink() else path
        with open(shm.open_regular(file), "rb") as stream:
            return [file] if stream.read(len(_TABLE_OPENINGS[0])) in _TABLE_OPENINGS else []
    return [*shm.saved_tables(path), *shm.first_drafts(path)]


def _refuse_folder_of_jobs(paths: Iterable[Path]) -> None:
    root = shm.saved_jobs_folder()
    with contextlib.suppress(OSError):
        if any(map(root.samefile, paths)):
            jobs = sorted(root.iterdir(), key=os.path.getmtime, reverse=True)[:_LISTED_JOBS]
            names = printable(", ".join(job.name for job in jobs))
            raise ProfileError(
                f"{root} has a folder for each job that was killed or is running.",
                f"Name one of them. The latest come first: {names}" if jobs else "It has none now.",
            )


def _without(profile: Profile, ranks: Iterable[Rank]) -> Profile:
    process = attrgetter("host", "pid", "rank")
    unwanted = set(map(process, ranks))
    jobs = (
        replace(job, ranks=tuple(rank for rank in job.ranks if process(rank) not in unwanted))
        for job in profile.jobs
    )
    return replace(profile, jobs=tuple(job for job in jobs if job.ranks))
