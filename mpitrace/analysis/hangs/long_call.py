"""Every rank is in a call that may well complete, so nothing shows a deadlock."""

from typing import Literal

from mpitrace.analysis.finding import Unknown
from mpitrace.analysis.hangs.collective_mismatch import has_root
from mpitrace.analysis.stall import Hang, Stall
from mpitrace.profile.classes import FINALIZE_FUNCTIONS, INIT_FUNCTIONS, function_class

Why = Literal["moving_data", "starting", "ending", "io", "same_call", "uncounted"]


class LongCall(Hang):
    kind = "long_call"
    reason: Why


def explain(stall: Stall) -> Hang | None:
    if not (reason := _reason(stall)):
        return None
    unknown: Unknown = "one_call_or_many" if reason == "uncounted" else "slow_or_stuck"
    return LongCall(stall, [], reason, verdict="inconclusive", confidence="low", unknowns=[unknown])


def _reason(stall: Stall) -> Why | None:
    functions = {activity.function or "" for activity in stall.activities}
    places = {(each.function, each.location.function, each.location.line) for each in stall.waiters}
    if stall.of("moving data"):
        return "moving_data"
    if functions <= INIT_FUNCTIONS:
        return "starting"
    if functions <= FINALIZE_FUNCTIONS:
        return "ending"
    if any(function_class(name) == "io" for name in functions):
        return "io"
    if len(functions) == 1 and _may_be_one_call(min(functions), len(places)):
        return "same_call"
    return "uncounted" if not stall.is_counted and _may_be_matched(functions) else None


def _may_be_one_call(function: str, places: int) -> bool:
    """Whether they may be in one collective. Its root often calls it from a place of its own."""
    if function_class(function) in ("point-to-point", "wait", "poll") or not function:
        return False
    return places == 1 or has_root(function)


def _may_be_matched(functions: set[str]) -> bool:
    """Whether a healthy loop could consist of these calls alone."""
    if any(
        function_class(name) == "collective" or name in FINALIZE_FUNCTIONS for name in functions
    ):
        return False
    receiving = {name for name in functions if name.startswith(("MPI_Recv", "MPI_Probe"))}
    sending = {name for name in functions if name.removesuffix("_c").lower().endswith("send")}
    return functions not in (receiving, sending)
