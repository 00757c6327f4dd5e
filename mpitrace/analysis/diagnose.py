"""From a profile to its verdict."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import get_args

from mpitrace.analysis import endings, hangs, policy, singletons, waste
from mpitrace.analysis.activity import Activity, activities, snapshots_of
from mpitrace.analysis.efficiency import ACCEPTABLE_EFFICIENCY
from mpitrace.analysis.finding import Finding, Verdict
from mpitrace.analysis.result import Diagnosis, JobDiagnosis, Reason
from mpitrace.analysis.stall import Hang, Stall, is_long, is_unusual, quiet_seconds
from mpitrace.analysis.waits.model import Certainty
from mpitrace.analysis.workload import Workload, coordinator, hidden_share
from mpitrace.memory import collector_paused
from mpitrace.profile.model import Job, Profile, Rank
from mpitrace.profile.pauses import whole_job

# Over less time than this, shares of it are noise.
_MIN_OBSERVED_SECONDS = 0.25


def diagnose(profile: Profile) -> Diagnosis:
    with collector_paused():
        results = [_diagnose_job(job, profile.silent_nodes) for job in profile.jobs if job.ranks]
    return Diagnosis(tuple(sorted(results, key=_severity, reverse=True)), profile.silent_nodes)


def has_just_stalled(profile: Profile) -> bool:
    """Whether some job stands still, but not yet for long enough to be judged."""
    jobs = ((job, activities(job)) for job in profile.jobs)
    stalls = (Stall(job, every, quiet_seconds(every)) for job, every in jobs)
    return any(
        stall.seconds >= policy.MIN_STALL_SECONDS
        and not (is_unusual(stall.seconds, stall.job) or hangs.explain(stall))
        for stall in stalls
    )


def _severity(result: JobDiagnosis) -> tuple[int, float]:
    wasted = sum(finding.wasted_core_seconds for finding in result.findings)
    return get_args(Verdict).index(result.verdict), wasted


def _diagnose_job(shown: Job, silent_nodes: Sequence[str]) -> JobDiagnosis:
    """If `shown` leaves out pauses, so does the search for waste, but not that for a hang."""
    job = whole_job(shown)
    every = activities(job)
    stall = Stall(job, every, quiet_seconds(every))
    hang = hangs.explain(stall)
    cause = endings.explain(job, hang) or hang
    findings: list[Finding] = [each for each in (cause, singletons.find(job)) if each]
    if cause:
        return JobDiagnosis(shown, silent_nodes, every, findings, "finding", Workload([]))

    stuck = _stuck(job, every)
    left_out = {id(activity.rank) for activity in stuck}
    as_shown = dict(zip(map(id, job.ranks), shown.ranks, strict=True))
    moving = [rank for key, rank in as_shown.items() if key not in left_out]
    master = coordinator(moving)
    work = Workload([rank for rank in moving if rank is not master], master)
    quiet, left_waiting = stall.seconds, []
    if quiet < policy.MIN_STALL_SECONDS:
        quiet = 0.0
        left_waiting = [] if stuck else _long_waiters(job, every)
        left_waiting = [each for each in left_waiting if as_shown[id(each.rank)] is not master]

    is_long_enough = any(rank.observed_seconds >= _MIN_OBSERVED_SECONDS for rank in work.ranks)
    if is_long_enough:
        findings += waste.find(work, bool(left_waiting))
    reason: Reason
    if findings:
        reason = "finding"
    elif stuck or left_waiting:
        reason = "uneven_progress"
    elif is_long(quiet, job) and any(activity.is_waiting for activity in every):
        reason = "long_waits"
    elif is_long(quiet, job) and all(activity.kind == "asleep" for activity in every):
        reason = "asleep"
    elif not is_long_enough:
        reason = "too_brief" if work.ranks else "untimed"
    else:
        reason = _without_findings(work, job)
    parents, knot = _parents(moving), _deadlock_among(job, every, left_waiting)
    return JobDiagnosis(
        shown,
        silent_nodes,
        every,
        findings,
        reason,
        work,
        stuck,
        parents,
        quiet,
        left_waiting,
        knot,
    )


def _deadlock_among(job: Job, every: Sequence[Activity], some: Sequence[Activity]) -> Hang | None:
    """The others make progress, whatever call they were last seen in."""
    if not some:
        return None
    still = set(map(id, some))
    seen = [e if id(e) in still or not e.is_waiting else Activity(e.rank, "outside") for e in every]
    stall = Stall(job, seen, quiet_seconds(some))
    return hangs.explain_deadlock(stall, Certainty.EVIDENT)


def _without_findings(work: Workload, job: Job) -> Reason:
    if (work.efficiency.parallel or 0.0) < ACCEPTABLE_EFFICIENCY:
        return "no_clear_cause"
    certain = fmean(share * (1 - hidden_share(rank)) for rank, share in work.useful)
    if certain < ACCEPTABLE_EFFICIENCY or work.untimed_count or work.misses_calls:
        return "too_much_unseen"
    return "abnormal_end" if any(rank.state == "died" for rank in job.ranks) else "efficient"


def _stuck(job: Job, every: Sequence[Activity]) -> list[Activity]:
    """Ranks that are at a standstill in a job that is not. Their time is not useful time."""
    still = [each for each in every if each.kind in ("stopped", "blocked", "spinning")]
    stuck = [each for each in every if each.kind == "dead"] + _longest_stalled(job, still)
    # Ranks that wait for those are idle through no lack of work, so they are left out too.
    return stuck + _long_waiters(job, every) if stuck else []


def _long_waiters(job: Job, every: Sequence[Activity]) -> list[Activity]:
    waiters = [each for each in every if each.kind == "waiting" and each.is_counted]
    return _longest_stalled(job, waiters)


def _longest_stalled(job: Job, some: Sequence[Activity]) -> list[Activity]:
    """Those within half of the longest stall, if that is unusual for the job."""
    longest = max((each.stalled_seconds for each in some), default=0.0)
    if not is_unusual(longest, job):
        return []
    return [each for each in some if each.stalled_seconds > longest / 2]


def _parents(ranks: Sequence[Rank]) -> dict[str, list[Rank]]:
    """Waiting for a child process counts as useful time, so say where it took much of the time."""
    parents: defaultdict[str, list[Rank]] = defaultdict(list)
    for rank in ranks:
        snapshots = snapshots_of(rank)
        for child, seen in Counter(each.child for each in snapshots).items():
            if child and 2 * seen >= max(len(snapshots), 4):
                parents[child].append(rank)
    return parents
