"""From a profile to its verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from statistics import fmean
from typing import get_args

from mpitrace.analysis import hangs, policy, singletons, waits, waste
from mpitrace.analysis.activity import Activity, activities
from mpitrace.analysis.efficiency import efficiency
from mpitrace.analysis.phrases import doing, ranks_of, subject
from mpitrace.analysis.result import (
    ACCEPTABLE_EFFICIENCY,
    Diagnosis,
    Finding,
    JobDiagnosis,
    Verdict,
)
from mpitrace.analysis.stall import find_stall, is_long, is_unusual, quiet_seconds
from mpitrace.analysis.totals import missing_ranks, without_calls
from mpitrace.analysis.workload import Workload, coordinator, hidden_share, misses_calls, workload
from mpitrace.output.wording import duration, no_calls_note, plural, rank_list, run_list
from mpitrace.profile.model import Job, Profile, Rank

_MIN_OBSERVED_SECONDS = 0.25
_LISTED_CHILDREN = 3
_WAITING = ("waiting", "polling")


def diagnose(profile: Profile) -> Diagnosis:
    results = [_diagnose_job(job, profile.silent_nodes) for job in profile.jobs if job.ranks]
    return Diagnosis(tuple(sorted(results, key=_severity, reverse=True)), profile.silent_nodes)


def _severity(result: JobDiagnosis) -> tuple[int, float]:
    wasted = sum(finding.wasted_core_seconds or 0.0 for finding in result.findings)
    return get_args(Verdict).index(result.verdict), wasted


def _diagnose_job(job: Job, silent_nodes: Sequence[str]) -> JobDiagnosis:
    doings = activities(job)
    stall = find_stall(job, doings)
    alone = tuple(filter(None, [singletons.find(job)]))
    if cause := stall and hangs.explain(stall):
        figures = efficiency(job.ranks)
        result = JobDiagnosis(job, cause.verdict, cause.summary, figures, (cause, *alone))
    else:
        result = _judge_efficiency(job, doings, alone)
    is_explained = any(each.kind == "missing_rank" and each.culprits for each in result.findings)
    unknowns = () if is_explained else tuple(_unseen(job, silent_nodes))
    if dead := [each.rank for each in doings if each.rank.state == "died" and each.kind != "dead"]:
        note = f"{subject(dead, 'has', 'have')} since ended, with no MPI_Finalize seen"
        result = replace(result, notes=(*result.notes, note))
    if idle := without_calls(job.ranks):
        result = replace(result, notes=(*result.notes, no_calls_note(idle)))
    return replace(result, unknowns=(*result.unknowns, *unknowns), is_partial=bool(unknowns))


def _judge_efficiency(
    job: Job, doings: Sequence[Activity], alone: tuple[Finding, ...]
) -> JobDiagnosis:
    stuck = _stuck(job, doings)
    left_out = {id(activity.rank) for activity in stuck}
    ranks = [rank for rank in job.ranks if id(rank) not in left_out]
    notes = [*_stuck_notes(stuck), *_child_notes(ranks)]
    if master := coordinator(ranks):
        ranks = [rank for rank in ranks if rank is not master]
        notes.append(
            f"{rank_list([master])} serves the others, so its waiting is not held against it"
        )
    quiet, left_waiting = quiet_seconds(doings), []
    if quiet >= policy.MIN_STALL_SECONDS:
        notes.append(f"no MPI call was seen to complete in the last {duration(quiet)}")
    elif not stuck:
        left_waiting = [each for each in _long_waiters(job, doings) if each.rank is not master]
    if left_waiting:
        notes.append(
            f"{subject(ranks_of(left_waiting), 'has', 'have')} completed no MPI call in "
            f"{duration(min(each.stalled_seconds for each in left_waiting))} while others have, "
            f"and may be idle or deadlocked: {doing(left_waiting[0])}"
        )
    if cycle := waits.certain_cycle(left_waiting):
        notes.append(f"some of them are deadlocked, in the cycle {waits.chain(cycle)}")
        notes += [sentence for _, sentence in waits.cycle_facts(cycle)]

    work = workload(ranks, master)
    is_long_enough = any(rank.observed_seconds >= _MIN_OBSERVED_SECONDS for rank in work.ranks)
    findings = (*alone, *(waste.find(work) if is_long_enough else ()))
    if left_waiting or any(map(misses_calls, work.ranks)):
        findings = tuple(map(_doubted, findings))
    verdict: Verdict
    if findings:
        verdict, summary = "inefficient", findings[0].summary
    elif stuck or left_waiting:
        verdict, summary = "inconclusive", "some ranks make progress and some do not"
    elif is_long(quiet, job) and any(activity.kind in _WAITING for activity in doings):
        verdict, summary = (
            "inconclusive",
            "ranks wait in MPI, but have come out of long waits before",
        )
    elif is_long(quiet, job) and all(activity.kind == "asleep" for activity in doings):
        verdict, summary = "inconclusive", f"every rank is asleep: {doing(doings[0])}"
    elif not is_long_enough:
        reason = "was seen too briefly" if work.ranks else "has no rank whose MPI time is known"
        verdict, summary = "inconclusive", f"the job {reason}"
    else:
        verdict, summary = _without_findings(work, doings)
    figures = work.efficiency if len(ranks) == len(job.ranks) else efficiency(job.ranks)
    return JobDiagnosis(job, verdict, summary, figures, findings, tuple(notes), _doubts(work))


def _doubted(finding: Finding) -> Finding:
    """For when a rank that looks busy, or one that looks idle, may be neither."""
    is_comparison = finding.kind in ("load_imbalance", "slow_node", "moving_imbalance")
    return replace(finding, confidence="low") if is_comparison else finding


def _without_findings(work: Workload, doings: Sequence[Activity]) -> tuple[Verdict, str]:
    useful = work.efficiency.parallel or 0.0
    certain = fmean(s * (1 - hidden_share(r)) for r, s in zip(work.ranks, work.shares, strict=True))
    if useful < ACCEPTABLE_EFFICIENCY:
        return "inconclusive", f"{1 - useful:.0%} of the time is lost, with no one clear cause"
    is_incomplete = len(work.ranks) < len(work.everyone) or any(map(misses_calls, work.ranks))
    if certain < ACCEPTABLE_EFFICIENCY or is_incomplete:
        return "inconclusive", "nothing wrong was seen, but too much could not be seen"
    if any(activity.rank.state == "died" for activity in doings):
        return "inconclusive", "the job ran efficiently, but did not end normally"
    return "healthy", f"the ranks work outside MPI {useful:.0%} of the time"


def _stuck(job: Job, doings: Sequence[Activity]) -> list[Activity]:
    """Ranks that are at a standstill in a job that is not. Their time is not useful time."""
    still = [each for each in doings if each.kind in ("stopped", "blocked", "spinning")]
    if still and not is_unusual(max(each.stalled_seconds for each in still), job):
        still = []
    longest = max((each.stalled_seconds for each in still), default=0.0)
    dead = [each for each in doings if each.kind == "dead"]
    stuck = dead + [each for each in still if each.stalled_seconds > longest / 2]
    # Those that wait for them do not lack work.
    return stuck + _long_waiters(job, doings) if stuck else []


def _long_waiters(job: Job, doings: Sequence[Activity]) -> list[Activity]:
    waiters = [each for each in doings if each.kind == "waiting" and each.is_counted]
    longest = max((each.stalled_seconds for each in waiters), default=0.0)
    if not is_unusual(longest, job):
        return []
    return [each for each in waiters if each.stalled_seconds > longest / 2]


def _stuck_notes(stuck: Sequence[Activity]) -> Iterator[str]:
    for kind in dict.fromkeys(activity.kind for activity in stuck):
        alike = [activity for activity in stuck if activity.kind == kind]
        where = "" if kind == "dead" else f": {doing(alike[0])}"
        yield f"{subject(ranks_of(alike), 'is', 'are')} {kind}{where}"


def _child_notes(ranks: Sequence[Rank]) -> Iterator[str]:
    """Waiting for a child process counts as useful time, so say where it took much of the time."""
    parents: defaultdict[str, list[Rank]] = defaultdict(list)
    for rank in ranks:
        snapshots = rank.inspection.snapshots if rank.inspection else ()
        for child, seen in Counter(each.child for each in snapshots).items():
            if child and 2 * seen >= max(len(snapshots), 4):
                parents[child].append(rank)
    for child, alike in islice(parents.items(), _LISTED_CHILDREN):
        yield f"{subject(alike, 'waits for its', 'wait for their')} child process {child}"


def _doubts(work: Workload) -> tuple[str, ...]:
    doubts = []
    if untimed := len(work.everyone) - len(work.ranks):
        doubts.append(f"the MPI time of {plural(untimed, 'rank')}")
    if work.ranks and (hidden := fmean(map(hidden_share, work.ranks))) >= 0.05:
        doubts.append(f"{hidden:.0%} of the time, which samples miss without root")
    if any(map(misses_calls, work.ranks)):
        doubts.append("the time in MPI functions that were not traced, which counts as useful")
    return tuple(doubts)


def _unseen(job: Job, silent_nodes: Sequence[str]) -> Iterator[str]:
    gaps = []
    if (unseen := (job.size or 0) - len(job.ranks)) > 0:
        which = f" ({run_list(missing)})" if (missing := missing_ranks(job)) else ""
        gaps.append(f"{plural(unseen, 'rank')} not seen{which}")
    if silent_nodes:
        gaps.append(f"no answer from {run_list([], silent_nodes)}")
    if gaps:
        yield f"this verdict is partial: {', '.join(gaps)}"
