"""The diagnosis of a profile, and of each of its jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.efficiency import Efficiency
from mpitrace.analysis.finding import Finding, Verdict
from mpitrace.analysis.waits import Wait
from mpitrace.analysis.workload import Workload
from mpitrace.profile.model import Job, Rank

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


@dataclass(frozen=True, slots=True)
class JobNotes:
    """What was seen beside the findings, in a job that is not stalled as a whole."""

    # Ranks at a standstill, and those that wait for them.
    stuck: Sequence[Activity] = ()
    # By the name of a child process, the ranks that mostly waited for it.
    parents: Mapping[str, Sequence[Rank]] = field(default_factory=dict)
    # How long no rank has made progress, if that is long enough to matter.
    quiet_seconds: float = 0.0
    # Ranks that have long waited in MPI while others went on, and a deadlock among them.
    left_waiting: Sequence[Activity] = ()
    cycle: Sequence[Wait] = ()


@dataclass(frozen=True, slots=True)
class JobDiagnosis:
    job: Job
    activities: Sequence[Activity]
    verdict: Verdict
    reason: Reason
    # Worst first.
    findings: Sequence[Finding]
    # Of all its ranks.
    efficiency: Efficiency
    # The ranks that were judged for waste: none if the job is stalled.
    workload: Workload
    notes: JobNotes = field(default_factory=JobNotes)
    # Ranks or nodes were not seen, and no finding accounts for them.
    is_partial: bool = False
    silent_nodes: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Diagnosis:
    # Worst first.
    jobs: tuple[JobDiagnosis, ...]
    silent_nodes: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return self.jobs[0].verdict if self.jobs else "inconclusive"
