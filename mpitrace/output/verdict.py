"""A diagnosis as text and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby

import click

from mpitrace.analysis.efficiency import Efficiency
from mpitrace.analysis.endings import Failure
from mpitrace.analysis.finding import Finding
from mpitrace.analysis.result import Diagnosis, JobDiagnosis
from mpitrace.analysis.stall import Hang
from mpitrace.analysis.waste.cause import Cause
from mpitrace.output.arrivals import split_fields
from mpitrace.output.encoding import to_json
from mpitrace.output.findings.job import (
    evidence,
    finding_unknowns,
    job_notes,
    job_unknowns,
    summary,
)
from mpitrace.output.findings.over import advice
from mpitrace.output.findings.phrases import Line, words
from mpitrace.output.overview import job_title
from mpitrace.output.text import headed, wrapped
from mpitrace.output.wait_graph import hang_fields
from mpitrace.output.wording import ESTIMATE, duration, plural, printable
from mpitrace.profile.model import FORMAT_VERSION

_COLORS = {"failed": "red", "hung": "red", "inefficient": "yellow", "healthy": "green"}
_JOBS_IN_FULL = 5
_PROOFS = {
    "dead_rank": "a rank has ended, and all the others are idle in MPI",
    "cycle": "each rank of the cycle is idle in a call that only the next can complete",
    "unmatched_calls": "these ranks are idle in calls that no other rank's call can complete",
}


def headline(result: JobDiagnosis) -> str:
    """`HUNG: rank 17 is blocked outside MPI and 63 ranks wait for it (confidence: high)`."""
    limits = [f"confidence: {worst.confidence}" for worst in result.findings[:1]]
    limits += ["partial"] * result.is_partial
    aside = f" ({'; '.join(limits)})" if limits else ""
    return printable(f"{result.verdict.upper()}: {summary(result)}{aside}")


def verdict_lines(result: JobDiagnosis) -> list[Line]:
    """What stands under the headline: the worst finding in full, and a line for each other."""
    lines = [("Job", job_title(result.job))]
    is_stalled = any(finding.verdict != "inefficient" for finding in result.findings)
    if result.efficiency.parallel is not None and not is_stalled:
        has_cause = any(isinstance(e, Cause) and e.delays for e in result.findings)
        caveat = ", with the delays outside MPI counted in" * has_cause
        lines.append(("Useful", _efficiency(result.efficiency) + caveat))
    unknowns = list(job_unknowns(result))
    for worst in result.findings[:1]:
        lines += evidence(worst)
        if worst.proof:
            lines.append(("Proof", _PROOFS[worst.proof]))
        if worst.wasted_core_seconds and not is_stalled:
            lines.append(("Wasted", _waste(worst, result)))
        unknowns[:0] = finding_unknowns(worst)
    for other in result.findings[1:]:
        waste = f"; wastes {_waste(other, result)}" if other.wasted_core_seconds else ""
        lines.append(("Also", words(other).summary + waste))
    lines += [("Note", note) for note in job_notes(result)]
    if unknowns:
        lines.append(("Unknown", "; ".join(unknowns)))
    # Each cause outside MPI has a remedy of its own.
    advised = [*result.findings[:1], *(e for e in result.findings[1:] if isinstance(e, Cause))]
    lines += [("Next", advice(each)) for each in advised]
    return [(heading, printable(sentence)) for heading, sentence in lines]


def verdict_text(
    diagnosis: Diagnosis, width: int, for_terminal: bool = False, names_job: bool = True
) -> Iterator[str]:
    """Elsewhere the headline stays on one line, for grep."""
    if not diagnosis.jobs:
        yield "INCONCLUSIVE: the profile holds no rank"
    for index, result in enumerate(diagnosis.jobs[:_JOBS_IN_FULL]):
        if index:
            yield ""
        for line in wrapped(headline(result), width) if for_terminal else [headline(result)]:
            yield click.style(line, fg=_COLORS.get(result.verdict), bold=True)
        shown = (line for line in verdict_lines(result) if names_job or line[0] != "Job")
        for heading, lines in groupby(shown, key=lambda line: line[0]):
            pairs = (("" if at else heading, sentence) for at, (_, sentence) in enumerate(lines))
            yield from headed(pairs, width)
    if rest := diagnosis.jobs[_JOBS_IN_FULL:]:
        yield f"\n{plural(len(rest), 'more job')}:"
        yield from (f"{printable(result.job.launch)}  {headline(result)}" for result in rest)


def closing_text(diagnosis: Diagnosis, width: int, for_terminal: bool) -> Iterator[str]:
    """For the end of a run. Of one that went well, the headline says all."""
    if all(map(_went_well, diagnosis.jobs)):
        yield from map(headline, diagnosis.jobs[:1])
    else:
        # The report above has named the job.
        yield from verdict_text(diagnosis, width, for_terminal, len(diagnosis.jobs) > 1)


def _went_well(result: JobDiagnosis) -> bool:
    has_finalized = all(rank.state == "finalized" for rank in result.job.ranks)
    return result.verdict == "healthy" or (result.reason == "too_brief" and has_finalized)


def verdict_json(diagnosis: Diagnosis) -> str:
    """The verdict and the efficiency at the top are those of the worst job."""
    jobs = diagnosis.jobs
    return to_json(
        {
            "format_version": FORMAT_VERSION,
            "verdict": diagnosis.verdict,
            "efficiency": asdict(jobs[0].efficiency if jobs else Efficiency()),
            "findings": [_finding(each, result) for result in jobs for each in result.findings],
            "partial": any(result.is_partial for result in jobs),
            "silent_nodes": diagnosis.silent_nodes,
            "jobs": [_job(result) for result in jobs],
        }
    )


def _job(result: JobDiagnosis) -> dict[str, object]:
    return {
        "job_id": result.job.job_id,
        "launch": result.job.launch,
        "size": result.job.size,
        "ranks_seen": len(result.job.ranks),
        "verdict": result.verdict,
        "summary": summary(result),
        "efficiency": asdict(result.efficiency),
        "collectives": split_fields(result.workload.collectives),
        "notes": list(job_notes(result)),
        "unknown": list(job_unknowns(result)),
    }


def _finding(finding: Finding, result: JobDiagnosis) -> dict[str, object]:
    return {
        "kind": finding.kind,
        "launch": result.job.launch,
        "culprits": finding.culprit_numbers,
        "waiting": [rank.rank for rank in finding.waiting],
        "confidence": finding.confidence,
        "proof": finding.proof,
        "summary": words(finding).summary,
        "evidence": [f"{heading}: {sentence}" for heading, sentence in evidence(finding)],
        "unknown": list(finding_unknowns(finding)),
        "advice": advice(finding),
        "wasted_core_seconds": finding.wasted_core_seconds,
        **(hang_fields(finding) if isinstance(finding, Hang) else {}),
        **({"victims": [e.rank for e in finding.victims]} if isinstance(finding, Failure) else {}),
    }


def _efficiency(figures: Efficiency) -> str:
    mark = "" if figures.exact else ESTIMATE
    text = f"{mark}{figures.parallel:.0%} of the time"
    if figures.load_balance is None:
        return text
    return (
        f"{text} (load balance {mark}{figures.load_balance:.0%}"
        f" x communication efficiency {mark}{figures.communication:.0%})"
    )


def _waste(finding: Finding, result: JobDiagnosis) -> str:
    wasted = finding.wasted_core_seconds
    text = f"{duration(wasted, exact=False)} of core time"
    total = sum(rank.observed_seconds for rank in result.job.ranks)
    if finding.verdict == "inefficient" and wasted <= total:
        text += f", {wasted / total:.0%} of what was observed"
    return text
