"""Notices launches that stand still, and takes evidence of each stall once."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from mpitrace.agent.allowance import Allowance
from mpitrace.agent.evidence import Evidence
from mpitrace.analysis.diagnose import diagnose
from mpitrace.analysis.policy import IDLE_SNAPSHOTS
from mpitrace.analysis.stall import Hang, may_be_stalled
from mpitrace.capture.inspection.inspector import Inspector
from mpitrace.capture.processes import Processes
from mpitrace.capture.session import Session
from mpitrace.profile.model import Job, Profile, Rank

_ROUNDS = IDLE_SNAPSHOTS + 1
# Stacks and arguments are those of the last round, which can miss them.
_SPARE_ROUNDS = 3
_ROUND_SECONDS = 0.5
# A launch that came out of a stall must next stand still for twice as long, but for no longer than
# this, so that the evidence is there when the alert fires.
_LONGEST_PATIENCE_SECONDS = 240.0
# Evidence may take this share of a core in the long run, and this much CPU time at once.
_CORE_SHARE, _BURST_SECONDS = 0.005, 10.0

# A job's id, its launch and its size.
Key = tuple[str, str, int | None]


def key_of(job: Job) -> Key:
    return job.job_id, job.launch, job.size


@dataclass(slots=True)
class _Launch:
    patience: float
    # Unix times: of the latest reading, and since when the readings have shown no progress.
    read_at: float = 0.0
    quiet_since: float | None = None
    evidence: Evidence | None = None

    def observe(self, job: Job) -> None:
        running = [rank for rank in job.ranks if rank.state == "running"]
        read_at = min((rank.ended_at or 0.0 for rank in running), default=0.0)
        if read_at <= self.read_at:
            return
        self.read_at = read_at
        if self.evidence and not self.evidence.still_holds(job):
            self.give_up()
        elif not may_be_stalled(Profile((job,))):
            self.quiet_since = None
        else:
            start = read_at - min(rank.stalled_seconds or 0.0 for rank in running)
            progress = (rank.last_progress_at or 0.0 for rank in running)
            self.quiet_since = max(self.quiet_since or start, *progress)

    def give_up(self) -> None:
        self.evidence, self.quiet_since = None, self.read_at
        self.patience = max(min(2 * self.patience, _LONGEST_PATIENCE_SECONDS), self.patience)

    @property
    def is_due(self) -> bool:
        return not self.evidence and self.read_at - (self.quiet_since or math.inf) >= self.patience


class Stalls:
    """For the thread that polls. It goes by readings that are taken anyway, and asks for none."""

    def __init__(
        self, session: Session[Processes], patience: float, on_evidence: Callable[[str], None]
    ) -> None:
        self._session = session
        self._patience = patience
        self._on_evidence = on_evidence
        self._launches: dict[Key, _Launch] = {}
        self._worker = ThreadPoolExecutor(1, "evidence")
        self._stop = threading.Event()
        self._taking: Future[dict[Key, Evidence]] | None = None
        self._due: set[Key] = set()
        self._allowance = Allowance(_CORE_SHARE, _BURST_SECONDS)

    def observe(self, jobs: Iterable[Job]) -> None:
        """`jobs` are all that are served, as they were last read."""
        earlier, self._launches = self._launches, {}
        for job in jobs:
            launch = earlier.get(key_of(job)) or _Launch(self._patience)
            self._launches[key_of(job)] = launch
            launch.observe(job)
        if self._taking and self._taking.done():
            taken, self._taking = self._taking, None
            self._keep(taken)
        if not self._taking and self._allowance.is_left:
            live = {process.identity.launch for process in self._session.live_ranks}
            self._due = {k for k, each in self._launches.items() if each.is_due and k[1] in live}
            if self._due:
                self._taking = self._worker.submit(self._take, {key[1] for key in self._due})

    def evidence_of(self, job: Job) -> Evidence | None:
        launch = self._launches.get(key_of(job))
        evidence = launch.evidence if launch else None
        return evidence if evidence and not evidence.has_moved_on(job) else None

    def with_evidence(self, job: Job) -> Job:
        evidence = self.evidence_of(job)
        return evidence.added_to(job) if evidence else job

    def close(self) -> None:
        self._stop.set()
        self._worker.shutdown()

    def _keep(self, taken: Future[dict[Key, Evidence]]) -> None:
        for key in self._due & self._launches.keys():
            if not taken.exception() and key in taken.result():
                self._launches[key].evidence = taken.result()[key]
                self._on_evidence(key[1])
            else:
                self._launches[key].give_up()
        taken.result()

    def _take(self, launches: set[str]) -> dict[Key, Evidence]:
        # With the helpers' time, since those have ended before it is read again.
        since, cpu_seconds = time.time(), sum(os.times()[:4])
        processes = [each for each in self._session.live_ranks if each.identity.launch in launches]
        profile = Profile(self._session.last_jobs(launches))
        inspector = Inspector(self._session.source.symbolizer, samples_hot_code=False)
        try:
            with contextlib.closing(inspector):
                for number in range(1, _ROUNDS + _SPARE_ROUNDS + 1):
                    if number == _ROUNDS:
                        # Whether a rank polls shows in its counts at the first and last rounds.
                        profile = Profile(self._session.read_jobs(launches))
                    inspector.look(processes, profile)
                    inspector.finish_round()
                    if number >= _ROUNDS:
                        seen = inspector.annotated(profile, processes)
                        if not any(_was_missed(rank) for _, rank in seen.each_rank()):
                            break
                    if self._stop.wait(_ROUND_SECONDS):
                        return {}
                profile = inspector.annotated(Profile(self._session.read_jobs(launches)), processes)
        finally:
            self._allowance.spend(sum(os.times()[:4]) - cpu_seconds)
        uids = {each.identity.launch: each.uid for each in processes}
        stalled = filter(_stands_still, profile.jobs)
        return {key_of(job): Evidence(job, uids[job.launch], since) for job in stalled}


def _was_missed(rank: Rank) -> bool:
    if rank.ending or not rank.threads:
        return False
    main = rank.threads[0]
    operations = main.call.operations if main.call else ()
    return not main.stack or any(
        e.kind in ("send", "receive") and e.peer is None for e in operations
    )


def _stands_still(job: Job) -> bool:
    """Where calls are not counted, only the snapshots can tell."""
    if not any(rank.inspection for rank in job.ranks):
        return False
    if all(rank.stalled_seconds is not None for rank in job.ranks if rank.state == "running"):
        return True
    return any(isinstance(each, Hang) for each in diagnose(Profile((job,))).jobs[0].findings)
