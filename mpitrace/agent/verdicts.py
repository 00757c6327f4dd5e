"""Judges each launch when there is news of it, and keeps the results for the metrics."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from mpitrace.agent.stalls import Key, Stalls, key_of
from mpitrace.analysis.diagnose import diagnose
from mpitrace.output.findings_metrics import finding_samples
from mpitrace.output.prometheus import Sample
from mpitrace.profile.model import Job, Profile

# A running launch is judged again after a tenth of its age, within these bounds.
_SOONEST_SECONDS, _LATEST_SECONDS = 10.0, 300.0


class _Judged(NamedTuple):
    news: object
    first_at: float
    due_at: float
    samples: list[Sample]


class Verdicts:
    """`update` belongs to one thread; any thread may ask."""

    def __init__(self, stalls: Stalls) -> None:
        self._stalls = stalls
        self._judged: dict[Key, _Judged] = {}

    def of(self, job: Job) -> list[Sample]:
        judged = self._judged.get(key_of(job))
        return judged.samples if judged else []

    def update(self, jobs: Iterable[Job]) -> None:
        served = {key_of(job): job for job in jobs}
        self._judged = {key: each for key, each in self._judged.items() if key in served}
        for key, job in served.items():
            now, evidence = time.monotonic(), self._stalls.evidence_of(job)
            running = sum(rank.state == "running" for rank in job.ranks)
            news = (evidence, running, len(job.ranks))
            last = self._judged.get(key)
            if last and last.news == news and (now < last.due_at or not running):
                continue
            first_at = last.first_at if last else now
            due_at = now + min(max((now - first_at) / 10, _SOONEST_SECONDS), _LATEST_SECONDS)
            # First, so that a job whose analysis fails is not tried again at once.
            self._judged[key] = judged = _Judged(news, first_at, due_at, self.of(job))
            [result] = diagnose(Profile((self._stalls.with_evidence(job),))).jobs
            self._judged[key] = judged._replace(samples=finding_samples(result, bool(evidence)))
