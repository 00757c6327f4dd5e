"""What a diagnosis consists of. Its sentences may hold a user's text: escape them for output."""

from dataclasses import dataclass
from typing import Literal

from mpitrace.profile.model import Job

Verdict = Literal["healthy", "inconclusive", "inefficient", "hung"]
Confidence = Literal["low", "medium", "high"]
# Why a job cannot go on, however long it is left: see analysis/hangs/proof.py.
Proof = Literal["dead_rank", "cycle", "unmatched_calls"]
# A heading, such as "Culprit", and a sentence.
Fact = tuple[str, str]

ACCEPTABLE_EFFICIENCY = 0.8


@dataclass(frozen=True, slots=True)
class Efficiency:
    """The POP model. Each factor is from 0 to 1, or None where it is unknown.

    parallel = load_balance * communication
    load_balance = within_nodes * between_nodes
    communication = serialization * transfer
    """

    parallel: float | None = None
    load_balance: float | None = None
    within_nodes: float | None = None
    between_nodes: float | None = None
    communication: float | None = None
    # What is lost because the busiest rank changes over time.
    serialization: float | None = None
    transfer: float | None = None
    exact: bool = True


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    # The verdict that this finding alone would give.
    verdict: Verdict
    confidence: Confidence
    summary: str
    evidence: tuple[Fact, ...]
    advice: str
    # Rank numbers; None stands for a rank whose number is unknown.
    culprits: tuple[int | None, ...] = ()
    waiting: tuple[int | None, ...] = ()
    wasted_core_seconds: float | None = None
    unknowns: tuple[str, ...] = ()
    proof: Proof | None = None


@dataclass(frozen=True, slots=True)
class JobDiagnosis:
    job: Job
    verdict: Verdict
    summary: str
    efficiency: Efficiency
    # Worst first.
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    unknowns: tuple[str, ...] = ()
    # Some of its ranks or nodes were not seen.
    is_partial: bool = False


@dataclass(frozen=True, slots=True)
class Diagnosis:
    # Worst first.
    jobs: tuple[JobDiagnosis, ...]
    silent_nodes: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return self.jobs[0].verdict if self.jobs else "inconclusive"
