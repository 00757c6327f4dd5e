"""The diagnosis of a profile, and of each of its jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.efficiency import Efficiency, efficiency
from mpitrace.analysis.finding import Finding, Verdict
from mpitrace.analysis.hangs.missing_rank import MissingRank
from mpitrace.analysis.stall import Hang, unseen_count
from mpitrace.analysis.workload import Workload
from mpitrace.profile.model import Job, Rank
from mpitrace.profile.notes import has_note

# What a verdict rests on: the worst finding, or else one of the others.
Reason = Literal[
    "finding",
    "uneven_progress",
    "long_waits",
    "asleep",
    "too_brief",
    "untimed",
    "no_clear_cause",
    "too_much_unseen",
    "abnormal_end",
    "efficient",
]


@dataclass(frozen=True)
class JobDiagnosis:
    job: Job
    silent_nodes: Sequence[str]
    activities: Sequence[Activity]
    # Worst first.
    findings: Sequence[Finding]
    reason: Reason
    # The ranks that were judged for waste. If the job is stalled, this and the rest are empty.
    workload: Workload
    # Ranks at a standstill, and those that wait for them.
    stuck: Sequence[Activity] = ()
    # By the name of a child process, the ranks that mostly waited for it.
    parents: Mapping[str, Sequence[Rank]] = field(default_factory=dict)
    # How long no rank has made progress, if that is long enough to matter.
    quiet_seconds: float = 0.0
    # Ranks that have long waited in MPI while others went on, and a deadlock among them.
    left_waiting: Sequence[Activity] = ()
    deadlock: Hang | None = None

    @property
    def verdict(self) -> Verdict:
        if self.findings:
            return self.findings[0].verdict
        return "healthy" if self.reason == "efficient" else "inconclusive"

    @cached_property
    def efficiency(self) -> Efficiency:
        """Of all its ranks."""
        is_whole = len(self.workload.everyone) == len(self.job.ranks)
        return self.workload.efficiency if is_whole else efficiency(self.job.ranks)

    @property
    def is_partial(self) -> bool:
        """Ranks, nodes or metrics were not seen, and no finding accounts for them."""
        is_explained = any(isinstance(each, MissingRank) and each.numbers for each in self.findings)
        has_unseen = bool(unseen_count(self.job) or self.silent_nodes) and not is_explained
        return has_unseen or self.lacks_metrics

    @property
    def lacks_metrics(self) -> bool:
        return any(has_note(rank.notes, "metrics_partial") for rank in self.job.ranks[:1])


@dataclass(frozen=True, slots=True)
class Diagnosis:
    # Worst first.
    jobs: tuple[JobDiagnosis, ...]
    silent_nodes: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return self.jobs[0].verdict if self.jobs else "inconclusive"
