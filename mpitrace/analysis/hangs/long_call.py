"""Some rank is in a call that may well complete, so nothing shows a deadlock."""

from collections.abc import Sequence
from typing import Literal

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.finding import Unknown
from mpitrace.analysis.stall import Hang, Stall
from mpitrace.analysis.waits.functions import kinds_of
from mpitrace.profile.classes import FINALIZE_FUNCTIONS, INIT_FUNCTIONS, function_class

Why = Literal["moving_data", "starting", "ending", "io", "same_call", "matched", "uncounted"]


class LongCall(Hang):
    kind = "long_call"
    reason: Why
    # Those whose calls wait for no rank that is missing.
    slow: Sequence[Activity]


def explain(stall: Stall) -> Hang | None:
    if not (stall.waiters or stall.of("moving data")):
        return None
    reason, every = _reason(stall), stall.graph.calls.activities
    slow = stall.of("moving data") or [every[number] for number in sorted(stall.graph.free)]
    unknown: Unknown = "one_call_or_many" if reason == "uncounted" else "slow_or_stuck"
    return LongCall(
        stall,
        [],
        reason,
        slow or stall.waiters,
        verdict="inconclusive",
        confidence="low",
        unknowns=[unknown],
    )


def _reason(stall: Stall) -> Why:
    functions = {activity.function or "" for activity in stall.activities}
    if stall.of("moving data"):
        return "moving_data"
    if functions <= INIT_FUNCTIONS:
        return "starting"
    if functions <= FINALIZE_FUNCTIONS:
        return "ending"
    if any(function_class(name) == "io" for name in functions):
        return "io"
    if may_be_a_loop(stall):
        return "uncounted"
    return "same_call" if len(functions) == 1 else "matched"


def may_be_a_loop(stall: Stall) -> bool:
    """Samples miss short calls, and a healthy loop could consist of the calls that were seen."""
    if stall.is_counted or stall.of("polling"):
        return False
    kinds = {kinds_of(activity.function or "") for activity in stall.activities}
    if not kinds <= {("send",), ("receive",), ("probe",), ("send", "receive"), ("other",)}:
        return False
    if kinds == {("send",)} or kinds <= {("receive",), ("probe",)}:
        return False
    needs = [need for number in stall.graph.waits for need in stall.graph.needs_of(number)]
    return not needs or any(
        need.peer is None or stall.graph.transfers.has_counterpart(need.action) for need in needs
    )
