"""A stall that a running job might yet come out of, in a job that was ended before it did."""

from mpitrace.analysis import policy
from mpitrace.analysis.activity import Activity
from mpitrace.analysis.hangs.serial_phase import SerialPhase
from mpitrace.analysis.hangs.unseen_ranks import UnseenRanks
from mpitrace.analysis.over import was_timed_out
from mpitrace.analysis.stall import AT_WORK, Hang, Stall
from mpitrace.analysis.steps import earlier_steps


def explain(stall: Stall, hang: Hang | None) -> Hang | None:
    """`hang` is what would be said of the job if it still ran."""
    is_timed_out = any(map(was_timed_out, stall.job.ranks))
    if hang is None:
        # No rank waits. That may be how the program works, so it is named only if it is new.
        working = stall.of(*AT_WORK)
        if not working or not (is_timed_out or all(map(_is_far_overdue, working))):
            return None
        return SerialPhase(
            stall,
            working,
            verdict="hung" if is_timed_out else "inconclusive",
            confidence="low",
            unknowns=["phase_or_loop"],
        )
    if hang.verdict == "inconclusive" and (is_timed_out or _has_lasted(hang)):
        hang.verdict = "hung"
        hang.wasted_core_seconds = stall.seconds * len(stall.activities)
        if not (hang.accused and all(map(_is_far_overdue, hang.accused))):
            hang.confidence = "low"
    elif isinstance(hang, SerialPhase) and not (is_timed_out or _has_lasted(hang)):
        # Its length alone makes no hang of a phase that is like the earlier ones.
        hang.verdict = "inconclusive"
    return hang


def _has_lasted(hang: Hang) -> bool:
    stall = hang.stall
    if isinstance(hang, UnseenRanks) or stall.of("doing I/O", "moving data"):
        return False
    if stall.seconds < policy.CONFIDENT_STALL_SECONDS:
        return False
    is_very_long = stall.seconds >= policy.HUNG_WITHOUT_STACKS_SECONDS
    if not (isinstance(hang, SerialPhase) and all(map(earlier_steps, hang.accused))):
        return is_very_long
    return all(map(_is_far_overdue, hang.accused)) and (is_very_long or not stall.of("asleep"))


def _is_far_overdue(activity: Activity) -> bool:
    steps = earlier_steps(activity)
    return steps is not None and steps.ratio >= policy.OVERDUE_STEP_FACTOR
