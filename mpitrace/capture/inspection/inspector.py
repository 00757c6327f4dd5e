"""Looks at the ranks of a session again and again, and adds what it saw to their profile."""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from mpitrace.capture.inspection.accounting import Accounts, allowed_cpus
from mpitrace.capture.inspection.hot import HotFunctions
from mpitrace.capture.inspection.launch import absent_ranks, are_unconnected
from mpitrace.capture.inspection.snapshots import is_programs_own, snapshot_of, telling_thread
from mpitrace.profile.classes import function_class
from mpitrace.profile.inspection import Inspection, Snapshot
from mpitrace.profile.model import Profile, Rank
from mpitrace.profile.notes import Note
from mpitrace.stacks.reader import ProcessStacks, StackReader
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.process import RankProcess

_KEPT_SNAPSHOTS = 12
_KEPT_FRAMES = 32


@dataclass(slots=True)
class _Subject:
    accounts: Accounts
    inspection: Inspection = field(default_factory=Inspection)
    snapshots: deque[Snapshot] = field(default_factory=lambda: deque(maxlen=_KEPT_SNAPSHOTS))
    problem: str | None = None


class Inspector:
    """Stacks are read on a thread of its own, since a rank may have to wait for a CPU first."""

    def __init__(self, symbolizer: Symbolizer) -> None:
        self.rounds = 0
        self._reader = StackReader(symbolizer)
        self._hot = HotFunctions(symbolizer)
        self._subjects: dict[int, _Subject] = {}
        self._worker = ThreadPoolExecutor(1, "inspector")
        self._round: Future[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._round is not None and not self._round.done()

    def look(self, processes: Sequence[RankProcess], profile: Profile) -> None:
        """Starts a round of snapshots. `profile` is the latest one."""
        self.finish_round()
        ranks = {rank.pid: rank for _, rank in profile.each_rank()}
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

    def finish_round(self) -> None:
        if self._round:
            self._round.result()

    def _take_round(self, processes: Sequence[RankProcess], ranks: dict[int, Rank]) -> None:
        at = time.time()
        stacks = self._reader.read(process.key for process in processes)
        launches: defaultdict[str, list[RankProcess]] = defaultdict(list)
        for process in processes:
            if stacks[process.key].threads:
                launches[process.identity.launch].append(process)
            self._note(process.pid, stacks[process.key], ranks.get(process.pid), at)
        for members in launches.values():
            unconnected = are_unconnected(members)
            for subject in (self._subjects[process.pid] for process in members):
                subject.inspection = replace(subject.inspection, unconnected=unconnected)
        self.rounds += 1

    def _note(self, pid: int, stacks: ProcessStacks, rank: Rank | None, at: float) -> None:
        subject = self._subjects.setdefault(pid, _Subject(Accounts(pid)))
        subject.problem = stacks.error.cause if stacks.error else None
        if not stacks.threads:
            return
        accounts, thread = subject.accounts, telling_thread(stacks.threads)
        accounts.update({pid, *(each.tid for each in stacks.threads if is_programs_own(each))})
        subject.snapshots.append(
            replace(
                snapshot_of(pid, thread, stacks.threads, at),
                cpu_seconds=accounts.cpu_seconds,
                io_bytes=accounts.io_bytes,
                page_faults=accounts.page_faults,
                polls=_polls(rank) if rank else 0,
            )
        )
        first = max((thread.program_frame or 0) - _KEPT_FRAMES // 2, 0)
        subject.inspection = replace(
            subject.inspection,
            snapshots=tuple(subject.snapshots),
            stack=thread.frames[first : first + _KEPT_FRAMES] or subject.inspection.stack,
            cpus=allowed_cpus(pid),
            run_queue_share=accounts.run_queue_share,
        )

    def _rank(self, rank: Rank, absent: int) -> Rank:
        subject = self._subjects.get(rank.pid)
        if subject is None:
            return rank
        notes = rank.notes
        if subject.problem and rank.state == "running":
            notes += (Note("no_stack", cause=subject.problem),)
        return replace(
            rank,
            inspection=replace(subject.inspection, absent_ranks=absent),
            hot_functions=rank.hot_functions or self._hot.functions.get(rank.pid, ()),
            notes=notes,
        )


def _lacks_samples(rank: Rank | None) -> bool:
    return rank is not None and rank.backend == "native"


def _polls(rank: Rank) -> int:
    polls = (stats for name, stats in rank.functions.items() if function_class(name) == "poll")
    return sum(stats.calls or 0 for stats in polls)
