"""Judges each launch when there is news of it, and keeps the results for the metrics."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mpitrace.agent.stalls import Key, Stalls, key_of
from mpitrace.analysis.diagnose import diagnose
from mpitrace.output.findings_metrics import finding_samples
from mpitrace.output.prometheus import Sample
from mpitrace.profile.model import Job, Profile

# A running launch is judged again after a tenth of its age, within these bounds.
_SOONEST_SECONDS, _LATEST_SECONDS = 10.0, 300.0
# Or later, so as to take at most this share of a core: with no news, and with news.
_ROUTINE_SHARE, _NEWS_SHARE = 0.0005, 0.02


@dataclass(slots=True)
class _Judged:
    first_at: float
    at: float = -math.inf
    cpu_seconds: float = 0.0
    # What a verdict depends on, other than the figures.
    news: object = None
    samples: Sequence[Sample] = ()

    def is_due(self, news: object, is_running: bool, now: float) -> bool:
        if news != self.news:
            return not is_running or now - self.at >= self.cpu_seconds / _NEWS_SHARE
        pause = min(max((self.at - self.first_at) / 10, _SOONEST_SECONDS), _LATEST_SECONDS)
        return is_running and now - self.at >= max(pause, self.cpu_seconds / _ROUTINE_SHARE)


class Verdicts:
    """`update` belongs to one thread; any thread may ask."""

    def __init__(self, stalls: Stalls) -> None:
        self._stalls = stalls
        self._judged: dict[Key, _Judged] = {}

    def of(self, job: Job) -> Sequence[Sample]:
        judged = self._judged.get(key_of(job))
        return judged.samples if judged else ()

    def update(self, jobs: Iterable[Job]) -> None:
        now, served = time.monotonic(), {key_of(job): job for job in jobs}
        self._judged = {key: self._judged.get(key) or _Judged(now) for key in served}
        for key, job in served.items():
            judged, evidence = self._judged[key], self._stalls.evidence_of(job)
            running = sum(rank.state == "running" for rank in job.ranks)
            news = evidence, len(job.ranks) - running, bool(running)
            if judged.is_due(news, bool(running), now):
                # First, so that a job whose analysis fails is not tried again at once.
                judged.news, judged.at, work = news, now, time.thread_time()
                [result] = diagnose(Profile((self._stalls.with_evidence(job),))).jobs
                judged.samples = finding_samples(result, bool(evidence))
                judged.cpu_seconds = time.thread_time() - work
