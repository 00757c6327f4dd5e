"""A diagnosis as series. Their labels are words from fixed lists, a rank, and its place."""

from collections.abc import Iterator

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.conclusion import conclude
from mpitrace.analysis.result import JobDiagnosis
from mpitrace.analysis.waste.cause import Cause
from mpitrace.analysis.waste.memory_pressure import MemoryPressure
from mpitrace.output.families import call_labels
from mpitrace.output.prometheus import Sample
from mpitrace.profile.values import Location


def finding_samples(result: JobDiagnosis, has_evidence: bool) -> list[Sample]:
    return [*_verdict(result, has_evidence), *_causes(result)]


def _causes(result: JobDiagnosis) -> Iterator[Sample]:
    """Only those that lie on the node. Imbalance, for one, takes all ranks to judge."""
    ranks = result.job.ranks
    seconds = sum(rank.observed_seconds for rank in ranks)
    for cause in (each for each in result.findings if isinstance(each, Cause)):
        yield "waste_ratio", {"kind": cause.kind}, min(cause.wasted_core_seconds / seconds, 1.0)
        if isinstance(cause, MemoryPressure) and cause.seconds_left is not None:
            now = max(rank.ended_at or 0.0 for rank in ranks)
            yield "memory_full_timestamp_seconds", {}, now + cause.seconds_left


def _verdict(result: JobDiagnosis, has_evidence: bool) -> list[Sample]:
    """A running job has a verdict only once it has failed, or its stacks have been looked at."""
    conclusion = conclude(result)
    is_over = all(rank.ending for rank in result.job.ranks)
    if not (is_over or has_evidence or conclusion.verdict == "failed"):
        return []
    labels = {"verdict": conclusion.verdict, "kind": conclusion.kind}
    return [("verdict_info", labels | _culprit(conclusion.culprit, result), 1)]


def _culprit(culprit: Activity | None, result: JobDiagnosis) -> dict[str, str]:
    if culprit is None or result.verdict == "inefficient":
        return dict.fromkeys(("rank", "function", "site"), "")
    function, place, ending = culprit.function, culprit.place, culprit.rank.ending
    if result.verdict == "failed" and ending:
        call = culprit.rank.current_call if ending.how != "finalized" else None
        function = call.function if call else None
        frames = ending.stack or (ending.location if call else None)
        place = culprit.places.of(frames or Location(), function)
    return {"rank": culprit.rank.label, **call_labels(function, place)}
