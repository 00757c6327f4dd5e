"""The observer that takes rounds of stack snapshots, and adds them to a session's figures."""

import math
import time
from dataclasses import replace

from mpitrace.analysis.diagnose import has_just_stalled
from mpitrace.analysis.policy import MIN_SNAPSHOT_ROUNDS
from mpitrace.analysis.stall import may_be_stalled
from mpitrace.capture.inspection.inspector import Inspector
from mpitrace.capture.processes import Processes
from mpitrace.capture.session import Session
from mpitrace.monitor.watch import every, surviving_faults
from mpitrace.profile.model import Profile, Rank

# In a watch of a set length.
_ROUNDS = 10
# Between rounds while the job stands still, and while it works in a watch that has no set end.
QUIET_ROUND_SECONDS, _BUSY_ROUND_SECONDS = 1.0, 10.0
# A proof takes several rounds. Once every rank has waited in MPI for a while, some come quickly.
_QUICK_ROUNDS, _QUICK_ROUND_SECONDS, _QUICK_AFTER_SECONDS = 20, 0.05, 0.6
# The figures are read this often, for their history.
_READING_SECONDS, _READING_CORE_SHARE = 0.1, 0.03
# How long a save that is due waits for the round under way.
_ROUND_WAIT_SECONDS = 0.8


class Snapshots:
    """`is_complete` once `duration` has passed, with enough rounds and no stall just beginning."""

    def __init__(
        self, session: Session[Processes], duration: float | None, seeks_proof: bool
    ) -> None:
        self.inspector = Inspector(session.source.symbolizer)
        self.is_quiet = self.is_complete = False
        self._session = session
        self._duration = duration
        self._deadline = self._complete_at = time.monotonic() + (duration or math.inf)
        self._read_if_due = every(_READING_SECONDS, _READING_CORE_SHARE, self._read)
        self._latest = Profile(())
        self._looked_at = -math.inf
        self._earlier: dict[int, Rank] = {}
        self._waits_until: float | None = None
        self._quick_after = _QUICK_AFTER_SECONDS if seeks_proof else math.inf
        self._quick_until_round = 0

    @property
    def is_quick(self) -> bool:
        return self.inspector.rounds < self._quick_until_round

    def observe(self) -> None:
        now = time.monotonic()
        if now >= self._complete_at and self.inspector.rounds >= MIN_SNAPSHOT_ROUNDS:
            # Where calls are not counted, only the snapshots show that a stall has begun.
            self.is_complete = not has_just_stalled(self.profile())
            self._complete_at = now + QUIET_ROUND_SECONDS
        if self.is_complete or not self._session.live_ranks:
            return
        self._read_if_due()
        if now - self._looked_at >= self._round_seconds() and not self.inspector.is_busy:
            self.inspector.look(self._session.live_ranks, self._latest)
            self._looked_at = now

    def wait(self, seconds: float) -> None:
        """Passes the time between polls. A quick round is judged as soon as it is done."""
        if not (self.is_quick and self._session.live_ranks):
            time.sleep(seconds)
        elif self.inspector.is_busy:
            self.inspector.await_round(seconds)
        else:
            until_next = self._looked_at + _QUICK_ROUND_SECONDS - time.monotonic()
            time.sleep(min(max(until_next, 0.0), seconds))

    def profile(self, max_age: float = 0.0) -> Profile:
        """Waits for the round under way."""
        self.inspector.finish_round()
        profile = self.inspector.annotated(self._session.profile(max_age), self._session.live_ranks)
        self._earlier = {rank.pid: rank for _, rank in profile.each_rank()}
        return profile

    def so_far(self) -> Profile:
        """Empty while a round of snapshots is worth waiting for. A stuck rank can hold one up."""
        if not self.inspector.is_busy:
            self._waits_until = None
            return self.profile(_READING_SECONDS)
        self._waits_until = self._waits_until or time.monotonic() + _ROUND_WAIT_SECONDS
        if time.monotonic() < self._waits_until:
            return Profile(())
        return self._with_earlier(self._session.profile(_READING_SECONDS))

    def final(self) -> Profile:
        with surviving_faults(self._session):
            self.inspector.finish_round()
            self._session.final_profile()
            return self.profile(max_age=_READING_SECONDS)
        return self._with_earlier(self._session.profile())

    def close(self) -> None:
        self.inspector.close()

    def _read(self) -> None:
        self._latest = self._session.profile()
        self.is_quiet = may_be_stalled(self._latest)
        if _all_wait(self._latest, self._quick_after):
            rounds = self.inspector.rounds + _QUICK_ROUNDS
            self._quick_until_round = self._quick_until_round or rounds
        elif self._quick_until_round:
            # Such waits are normal for this job, so it is not looked at so closely in each.
            self._quick_until_round, self._quick_after = 0, 2 * self._quick_after

    def _round_seconds(self) -> float:
        # In overtime, the few snapshots that are kept must span the whole stall.
        if self._complete_at > self._deadline:
            return QUIET_ROUND_SECONDS
        if self.is_quick:
            return _QUICK_ROUND_SECONDS
        busy = self._duration / _ROUNDS if self._duration else _BUSY_ROUND_SECONDS
        return min(busy, QUIET_ROUND_SECONDS) if self.is_quiet else busy

    def _with_earlier(self, profile: Profile) -> Profile:
        def inspected(rank: Rank) -> Rank:
            earlier = self._earlier.get(rank.pid, rank)
            return replace(rank, inspection=earlier.inspection, threads=earlier.threads)

        jobs = (replace(job, ranks=tuple(map(inspected, job.ranks))) for job in profile.jobs)
        return replace(profile, jobs=tuple(jobs))


def _all_wait(profile: Profile, seconds: float) -> bool:
    """Whether each rank that runs is in an MPI call, and has made no progress for so long."""
    ranks = [rank for _, rank in profile.each_rank() if rank.state == "running"]
    return bool(ranks) and all(r.current_call and (r.stalled_seconds or 0) > seconds for r in ranks)
