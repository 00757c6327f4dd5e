"""One look at the stacks of a running job, with no probe and no sampling."""

import contextlib
import time
from collections import Counter
from dataclasses import replace

from mpitrace.capture.backend import blank_rank
from mpitrace.capture.inspection.blocking import awaited_file, thread_state
from mpitrace.capture.inspection.snapshots import is_programs_own, representative_thread
from mpitrace.capture.session import jobs_of
from mpitrace.output.streams import tell
from mpitrace.profile.inspection import Inspection, Snapshot
from mpitrace.profile.model import Profile, Rank, Thread
from mpitrace.profile.notes import Note
from mpitrace.profile.values import Location, Stack
from mpitrace.stacks.reader import ProcessStacks, StackReader
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.finder import Finder, Target
from mpitrace.target.process import RankProcess

# Finding what a rank waits on can take tens of milliseconds, and is shown only for the odd ones.
_FEW_RANKS = 4


def look_at(target: Target, may_be_empty: bool = False) -> Profile:
    """The ranks have threads, and no figures."""
    finder = Finder(target)
    finder.complain = tell
    processes = finder.poll()
    if not processes and not may_be_empty:
        raise finder.nothing_found()
    with (
        contextlib.closing(Symbolizer()) as symbolizer,
        contextlib.closing(StackReader(symbolizer)) as reader,
    ):
        stacks = reader.read(process.key for process in processes)
    crowds = Counter(map(_place, stacks.values()))
    members = (
        (each.identity, _rank(each, seen, crowds[_place(seen)] <= _FEW_RANKS))
        for each in processes
        for seen in [stacks[each.key]]
    )
    return Profile(jobs_of(members))


def _place(stacks: ProcessStacks) -> Location | None:
    thread = representative_thread(stacks.threads) if stacks.threads else None
    return thread.frames[thread.program_frame or 0] if thread and thread.frames else None


def _rank(process: RankProcess, stacks: ProcessStacks, is_rare: bool) -> Rank:
    every, inspection = stacks.threads, Inspection()
    if every:
        thread = representative_thread(every)
        wait = thread.syscall if is_rare and not thread.call else None
        snapshot = Snapshot(
            time.time(),
            thread_state(thread.state),
            location=_place(stacks) or Location(),
            file=wait and awaited_file(process.pid, thread.tid, wait),
        )
        inspection = Inspection((snapshot,))
    notes = [Note("no_stack", cause=stacks.error.cause)] if stacks.error else []
    notes += [Note("python_unread")] * stacks.lacks_python
    threads = (
        Thread(each.tid, each is every[0] or is_programs_own(each), each.call, Stack(each.frames))
        for each in every
        if each.frames
    )
    return replace(
        blank_rank(process, "sample"),
        mpi_seconds=None,
        threads=tuple(threads),
        inspection=inspection,
        notes=tuple(notes),
    )
