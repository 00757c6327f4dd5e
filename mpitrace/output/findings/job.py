"""What every finding and every job's verdict says: its evidence, summary, notes and unknowns."""

from collections.abc import Iterator
from itertools import islice

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.endings import Failure, outside_signal
from mpitrace.analysis.finding import Finding, Unknown
from mpitrace.analysis.hangs.collective_mismatch import CollectiveMismatch
from mpitrace.analysis.hangs.deadlock import Deadlock
from mpitrace.analysis.hangs.held_lock import HeldLock, HeldOutside
from mpitrace.analysis.over import is_over, was_timed_out
from mpitrace.analysis.result import JobDiagnosis, Reason
from mpitrace.analysis.stall import Hang, Stall, unseen_count
from mpitrace.analysis.totals import missing_ranks, without_calls
from mpitrace.output.findings import phrases
from mpitrace.output.findings.endings import failure_place
from mpitrace.output.findings.phrases import Line, doing, group_lines, subject, words
from mpitrace.output.places import missing_lines
from mpitrace.output.wording import duration, moment, no_calls_note, plural, rank_list, run_list
from mpitrace.profile.model import Job
from mpitrace.profile.notes import has_note
from mpitrace.profile.pauses import whole_job

_LISTED_CHILDREN = 3
_PYTHON_EXITS = ("Py_FinalizeEx", "Py_Finalize", "Py_Exit")
# With the six lines that any hang may have, this makes a dozen.
_EVIDENCE_LINES = 6
_UNKNOWNS: dict[Unknown, str] = {
    "stall_start": "when the stall began",
    "stall_start_before_watch": "when the stall began: it was before the watch",
    "ended_or_never_started": "whether it ended or never started",
    "phase_or_loop": "whether this is a long phase or an endless loop",
    "slow_or_stuck": "whether the call is slow or will never complete",
    "one_call_or_many": "whether those are single calls or many: calls were not counted",
    "child_duration": "how long the child process will take",
    "thread_timeout": "whether another of its threads, whose wait has a timeout, will end the wait",
    "timeout": "whether the wait has a timeout, or an alarm will end it",
    "poll_results": "whether the polling will succeed or give up",
    "peers": "which rank waits for which, as a job under `mpitrace run` would show",
    "pending_transfer": "which of a call's transfers it still waits for",
    "wrong_side": "which side is wrong: neither is a majority",
    "extra_or_skipped_call": "whether that call is one too many, or its peer skipped the "
    "counterpart",
    "by_majority": "which side is wrong: only the majority breaks the tie",
    "skipped_by_majority": "which side is wrong: the majority breaks the tie, but one of it may "
    "have skipped that call, as a job under `mpitrace run` would show",
    "busy_ranks": "whether a rank that is still at work will end the wait",
    "sender": "which rank should have sent it",
    "lock_holder": "which rank holds the lock, as a job under `mpitrace run` would show",
    "other_threads": "whether a thread that is outside MPI will make the missing call",
    "communicators": "whether the calls are on separate communicators",
    "contention": "how much of this comes of waiting for a CPU",
    "message_sizes": "how much of the waiting is due to larger messages",
    "first_to_die": "whether all were killed at once, or the launcher killed the rest after one",
    "node_or_work": "whether the node is slow or its ranks were given more work",
    "neighbour": "what else runs there: it is short-lived, or hidden from whoever recorded this",
    "thread_pool": "whose threads they are: no stack of theirs was sampled",
    "thread_cost": "how much of the waste fewer threads would save, as the CPUs are busy meanwhile",
    "kernel_source": "which line it comes from, as samples taken by root would show",
    "io_file": "which file: none was seen to move, so it may be a pipe or a terminal",
    "memory_growth": "whether the growth will go on",
}
_REASONS: dict[Reason, str] = {
    "uneven_progress": "some ranks make progress and some do not",
    "long_waits": "ranks wait in MPI, but have come out of long waits before",
    "asleep": "every rank is asleep: {doing}",
    "too_brief": "the job was seen too briefly",
    "untimed": "the job has no rank whose MPI time is known",
    "no_clear_cause": "{lost:.0%} of the time is lost, with no one clear cause",
    "too_much_unseen": "nothing wrong was seen, but too much could not be seen",
    "abnormal_end": "the job ran efficiently, but did not end normally",
    "efficient": "the ranks work outside MPI {useful:.0%} of the time",
}


def evidence(finding: Finding) -> list[Line]:
    own = list(words(finding).evidence)
    if not isinstance(finding, Hang):
        return own
    rest = finding.bystanders
    if isinstance(finding, CollectiveMismatch):
        shown = {id(each.rank) for camp in finding.camps for each in camp if each.call}
        rest = [each for each in rest if id(each.rank) not in shown]
    elif isinstance(finding, HeldLock | HeldOutside):
        rest = [each for each in rest if all(each is not e.activity for e in finding.sides[:2])]
    waiting = [each for each in rest if each.is_waiting]
    others = [each for each in rest if not each.is_waiting]
    room = max(_EVIDENCE_LINES - len(own), 1)
    lines = group_lines("Waiting", waiting, max(room - bool(others), 1))
    lines += group_lines("Others", others, max(room - len(lines), 1))
    return [("Progress", _progress(finding.stall)), *own, *lines]


def _progress(stall: Stall) -> str:
    living = [each for each in stall.activities if each.kind not in ("dead", "finished")]
    is_counted = all(activity.is_counted for activity in living)
    text = "no MPI call completed" if is_counted else "no MPI call was seen to complete"
    text += " but for polls" if stall.of("polling") else ""
    text += f" in {duration(stall.seconds)}"
    if stall.began_at and (is_over(stall.job) or _is_as_saved(stall.job)):
        text += f", since {moment(stall.began_at)}"
    if snapshots := min(len(activity.snapshots) for activity in living):
        text += f"; {plural(snapshots, 'stack snapshot')} of each rank"
    return text


def _is_as_saved(job: Job) -> bool:
    return any(has_note(rank.notes, "still_running") for rank in job.ranks)


def finding_unknowns(finding: Finding) -> Iterator[str]:
    if isinstance(finding, Hang) and (left := list(filter(_has_left_python, finding.accused))):
        yield (
            f"why the Python program of {rank_list(each.rank for each in left)} has ended: look "
            "for a traceback in the job's standard error, which `mpitrace run` would keep"
        )
    if isinstance(finding, Deadlock) and finding.may_wake:
        who = subject(finding.may_wake, "has", "have")
        yield f"what follows the timed wait that {who} in another thread"
    yield from (_UNKNOWNS[code] for code in finding.unknowns)


def _has_left_python(activity: Activity) -> bool:
    stack = activity.thread.stack if activity.thread and not activity.rank.exception else None
    return stack is not None and any(each.function in _PYTHON_EXITS for each in stack.frames)


def summary(result: JobDiagnosis) -> str:
    if result.findings:
        return words(result.findings[0]).summary
    if result.reason == "too_brief" and all(e.state == "finalized" for e in result.job.ranks):
        return "the job ended normally, and was seen too briefly to judge its efficiency"
    useful, first = result.workload.efficiency.parallel or 0.0, result.activities[0]
    return _REASONS[result.reason].format(useful=useful, lost=1 - useful, doing=doing(first))


def job_notes(result: JobDiagnosis) -> Iterator[str]:
    for kind in dict.fromkeys(activity.kind for activity in result.stuck):
        alike = [activity for activity in result.stuck if activity.kind == kind]
        where = "" if kind == "dead" else f": {doing(alike[0])}"
        yield f"{subject(alike, 'is', 'are')} {kind}{where}"
    for child, parents in islice(result.parents.items(), _LISTED_CHILDREN):
        yield phrases.wait_for_child(parents, child)
    if master := result.workload.coordinator:
        yield f"{rank_list([master])} serves the others, so its waiting is not held against it"
    if result.quiet_seconds:
        yield f"no MPI call was seen to complete in the last {duration(result.quiet_seconds)}"
    if left := result.left_waiting:
        yield (
            f"{subject(left, 'has', 'have')} completed no MPI call in "
            f"{duration(min(each.stalled_seconds for each in left))} while others have, "
            f"and may be idle or deadlocked: {doing(left[0])}"
        )
    if result.deadlock:
        cause, _, lines = words(result.deadlock)
        yield f"some of them are deadlocked: {cause}"
        yield from (sentence for _, sentence in lines)
    if any(rank.pauses and rank.pauses.are_left_out for rank in result.workload.everyone):
        yield "efficiency leaves out the time that MPI_Pcontrol paused"
    yield from _ending_notes(result)
    for hang in (each for each in result.findings[:1] if isinstance(each, Hang)):
        yield from missing_lines(each.place for each in hang.accused[:1] or hang.bystanders[:1])
    if idle := without_calls(whole_job(result.job).ranks):
        yield no_calls_note(idle)


def _ending_notes(result: JobDiagnosis) -> Iterator[str]:
    for failure in result.findings[:1]:
        if isinstance(failure, Failure):
            yield from missing_lines(filter(None, [failure_place(failure.first, failure.places)]))
            return
    if any(map(was_timed_out, result.job.ranks)):
        yield "the job was ended by --hang-timeout"
    elif ended := [each for each in result.activities if each.has_since_died]:
        note = f"{subject(ended, 'has', 'have')} since ended, with no MPI_Finalize seen"
        signal = outside_signal(result.job)
        yield f"{note}: the job was ended from outside, by {signal}" if signal else note


def job_unknowns(result: JobDiagnosis) -> Iterator[str]:
    work, gaps = result.workload, []
    if work.untimed_count:
        yield f"the MPI time of {plural(work.untimed_count, 'rank')}"
    if hidden := work.notable_hidden_share:
        yield f"{hidden:.0%} of the time, which samples did not see"
    if work.misses_calls:
        yield "the time in MPI functions that were not traced, which counts as useful"
    if unended := [rank for rank in result.job.ranks if has_note(rank.notes, "saves_ceased")]:
        yield f"how {rank_list(unended)} ended, which was after the last save"
    elif _is_as_saved(result.job) and not is_over(result.job):
        yield "what has happened since the last save: the job may still run"
    if unseen := unseen_count(result.job):
        which = f" ({run_list(missing)})" if (missing := missing_ranks(result.job)) else ""
        gaps.append(f"{plural(unseen, 'rank')} not seen{which}")
    if result.silent_nodes:
        gaps.append(f"no answer from {run_list([], result.silent_nodes)}")
    if result.lacks_metrics:
        warning = next(e for e in result.job.ranks[0].notes if e.code == "metrics_partial")
        gaps.append(f"Prometheus may have left data out ({warning.cause})")
    if result.is_partial:
        yield f"this verdict is partial: {', '.join(gaps)}"
