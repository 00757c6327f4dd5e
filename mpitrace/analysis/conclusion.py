"""The part of a diagnosis that holds whatever the job's unseen ranks do.

An agent sees one node, so this is what it may tell of a job that spans several.
"""

from dataclasses import dataclass

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.finding import Finding, Verdict
from mpitrace.analysis.hangs.collective_mismatch import CollectiveMismatch
from mpitrace.analysis.hangs.deadlock import Deadlock
from mpitrace.analysis.hangs.stopped_rank import StoppedRank
from mpitrace.analysis.hangs.unseen_ranks import UnseenRanks
from mpitrace.analysis.result import JobDiagnosis
from mpitrace.profile.model import Rank

# These say what a rank does outside MPI. Whether that is a hang depends on all the others.
_OUTSIDE_MPI = ("blocked_rank", "spinning_rank", "serial_phase")
# Neither a launcher nor an MPI library that has lost a peer ends a rank with these.
_OWN_FAULTS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL")


@dataclass(frozen=True, slots=True)
class Conclusion:
    verdict: Verdict
    # Of the worst finding, or empty. `unseen_ranks` stands for one that is withheld.
    kind: str = ""
    # The first of them.
    culprit: Activity | None = None

    @property
    def is_withheld(self) -> bool:
        return self.kind == UnseenRanks.kind


_WITHHELD = Conclusion("inconclusive", UnseenRanks.kind)


def conclude(result: JobDiagnosis) -> Conclusion:
    if not result.findings:
        return Conclusion(result.verdict)
    worst = result.findings[0]
    if isinstance(worst, StoppedRank) and not worst.bystanders:
        # So a scheduler suspends a job.
        return Conclusion("inconclusive", worst.kind)
    first = next(iter(worst.culprits), None)
    culprit = next((each for each in result.activities if each.rank is first), None)
    whole = Conclusion(worst.verdict, worst.kind, culprit)
    return _from_part(worst, whole) if result.is_partial else whole


def _from_part(worst: Finding, whole: Conclusion) -> Conclusion:
    if worst.verdict == "failed":
        return whole if whole.culprit and _failed_by_itself(whole.culprit.rank) else _WITHHELD
    if isinstance(worst, CollectiveMismatch):
        # The unseen ranks may be the majority.
        return Conclusion(whole.verdict, whole.kind)
    # The wait graph takes an unseen rank to be free, so a deadlock is among those that were seen.
    if isinstance(worst, Deadlock | StoppedRank) or worst.verdict == "inefficient":
        return whole
    if worst.kind in _OUTSIDE_MPI:
        return Conclusion("inconclusive", whole.kind, whole.culprit)
    return _WITHHELD


def _failed_by_itself(rank: Rank) -> bool:
    """As against a rank that may have been ended because an unseen one failed first."""
    ending = rank.ending
    if ending is None or rank.exception or ending.exception or ending.how == "aborted":
        return True
    if ending.signal:
        return ending.signal.name in _OWN_FAULTS or bool(ending.signal.is_out_of_memory)
    return ending.how == "finalized"
