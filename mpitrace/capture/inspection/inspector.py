"""Looks at the ranks of a session again and again, and adds what it saw to their profile."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace

from mpitrace.capture.inspection.accounting import ResourceUsage, allowed_cpus
from mpitrace.capture.inspection.arguments import ArgumentReader
from mpitrace.capture.inspection.descriptors import OpenFiles
from mpitrace.capture.inspection.hot import HotFunctions
from mpitrace.capture.inspection.launch import absent_ranks, are_unconnected
from mpitrace.capture.inspection.snapshots import (
    is_programs_own,
    representative_thread,
    snapshot_of,
)
from mpitrace.profile.classes import function_class
from mpitrace.profile.inspection import Inspection, Snapshot
from mpitrace.profile.model import Profile, Rank, Thread
from mpitrace.profile.notes import Note, has_note
from mpitrace.profile.values import Stack
from mpitrace.stacks.reader import ProcessStacks, StackReader, ThreadStack
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.image import Image
from mpitrace.target.process import RankProcess

_KEPT_SNAPSHOTS = 12
_KEPT_FRAMES = 32


@dataclass(slots=True)
class _Inspected:
    usage: ResourceUsage
    inspection: Inspection = field(default_factory=Inspection)
    snapshots: deque[Snapshot] = field(default_factory=lambda: deque(maxlen=_KEPT_SNAPSHOTS))
    threads: tuple[Thread, ...] = ()
    problem: str | None = None
    lacks_python: bool = False


class Inspector:
    """Stacks are read on a thread of its own, since a rank may have to wait for a CPU first."""

    def __init__(self, symbolizer: Symbolizer, samples_hot_code: bool = True) -> None:
        self.rounds = 0
        self._samples_hot_code = samples_hot_code
        self._reader = StackReader(symbolizer)
        self._arguments = ArgumentReader()
        self._hot = HotFunctions(symbolizer)
        self._inspected: dict[int, _Inspected] = {}
        self._worker = ThreadPoolExecutor(1, "inspector")
        self._round: Future[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._round is not None and not self._round.done()

    def look(self, processes: Sequence[RankProcess], profile: Profile) -> None:
        """Starts a round of snapshots. `profile` is the latest one."""
        self.finish_round()
        ranks = {rank.pid: rank for _, rank in profile.each_rank()}
        if self._samples_hot_code:
            self._hot.follow([p.key for p in processes if _lacks_samples(ranks.get(p.pid))])
        self._round = self._worker.submit(self._take_round, processes, ranks)

    def annotated(self, profile: Profile, processes: Sequence[RankProcess]) -> Profile:
        """Waits for a round that is under way. `processes` are the ranks that still run."""
        self.finish_round()
        self._hot.collect()
        launches: defaultdict[str, list[RankProcess]] = defaultdict(list)
        for process in processes:
            launches[process.identity.launch].append(process)
        absent = {launch: absent_ranks(ranks) for launch, ranks in launches.items()}
        jobs = (
            replace(job, ranks=tuple(self._rank(r, absent.get(job.launch, 0)) for r in job.ranks))
            for job in profile.jobs
        )
        return replace(profile, jobs=tuple(jobs))

    def close(self) -> None:
        self._worker.shutdown()
        self._reader.close()
        self._hot.close()

    def await_round(self, seconds: float) -> None:
        wait(filter(None, [self._round]), seconds)

    def finish_round(self) -> None:
        if self._round:
            self._round.result()

    def _take_round(self, processes: Sequence[RankProcess], ranks: dict[int, Rank]) -> None:
        at, files = time.time(), OpenFiles()
        stacks = self._reader.read(process.key for process in processes)
        self._arguments.read(processes, stacks, ranks)
        launches: defaultdict[str, list[RankProcess]] = defaultdict(list)
        for process in processes:
            if stacks[process.key].threads:
                launches[process.identity.launch].append(process)
            self._record(process.image, stacks[process.key], ranks.get(process.pid), files, at)
        for members in launches.values():
            unconnected = are_unconnected(members)
            for seen in (self._inspected[process.pid] for process in members):
                seen.inspection = replace(seen.inspection, unconnected=unconnected)
        self.rounds += 1

    def _record(
        self, image: Image, stacks: ProcessStacks, rank: Rank | None, files: OpenFiles, at: float
    ) -> None:
        pid = image.pid
        seen = self._inspected.setdefault(pid, _Inspected(ResourceUsage(pid)))
        seen.problem = stacks.error.cause if stacks.error else None
        if not stacks.threads:
            return
        seen.lacks_python = stacks.lacks_python
        usage, thread = seen.usage, representative_thread(stacks.threads)
        seen.threads = tuple(_thread(each, each is stacks.threads[0]) for each in stacks.threads)
        # Another thread that waits in MPI spins, which is no sign of work.
        working = (each.id for each in seen.threads if each.is_programs_own and not each.call)
        usage.update({thread.tid, *working})
        seen.snapshots.append(
            replace(
                snapshot_of(image, thread, stacks.threads, files, at),
                cpu_seconds=usage.cpu_seconds,
                io_bytes=usage.io_bytes,
                page_faults=usage.page_faults,
                polls=_polls(rank) if rank else 0,
            )
        )
        first = max((thread.program_frame or 0) - _KEPT_FRAMES // 2, 0)
        seen.inspection = replace(
            seen.inspection,
            snapshots=tuple(seen.snapshots),
            stack=thread.frames[first : first + _KEPT_FRAMES] or seen.inspection.stack,
            cpus=allowed_cpus(pid),
            run_queue_share=usage.run_queue_share,
        )

    def _rank(self, rank: Rank, absent: int) -> Rank:
        seen = self._inspected.get(rank.pid)
        if seen is None:
            return rank
        notes = rank.notes
        if seen.problem and rank.state == "running":
            notes += (Note("no_stack", cause=seen.problem),)
        if seen.lacks_python and not has_note(notes, "python_unread"):
            notes += (Note("python_unread"),)
        has_stacks = rank.coverage.has_stacks or any(thread.stack for thread in seen.threads)
        inspected = replace(
            rank,
            coverage=replace(rank.coverage, has_stacks=has_stacks),
            threads=tuple(_with_calls(seen.threads, rank)) or rank.threads,
            inspection=replace(seen.inspection, absent_ranks=absent),
            hot_functions=rank.hot_functions or self._hot.of(rank),
            notes=notes,
        )
        return self._arguments.annotated(inspected)


def _thread(thread: ThreadStack, is_main: bool) -> Thread:
    stack = Stack(thread.frames) if thread.frames else None
    return Thread(thread.tid, is_main or is_programs_own(thread), thread.call, stack)


def _with_calls(inspected: Sequence[Thread], rank: Rank) -> Iterator[Thread]:
    """The backend's call is newer and has an age. A stack shows one that no hook saw begin."""
    calls = {thread.id: thread.call for thread in rank.threads}
    recent = {thread.id: thread.recent for thread in rank.threads}
    for thread in inspected:
        call = calls.get(thread.id) or (None if rank.ending else thread.call)
        yield replace(thread, call=call, recent=recent.get(thread.id, ()))


def _lacks_samples(rank: Rank | None) -> bool:
    return rank is not None and rank.backend == "native"


def _polls(rank: Rank) -> int:
    polls = (stats for name, stats in rank.functions.items() if function_class(name) == "poll")
    return sum(stats.calls or 0 for stats in polls)
