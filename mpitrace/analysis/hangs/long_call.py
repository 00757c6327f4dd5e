"""Every rank is in a call that may well complete, so nothing shows a deadlock."""

from mpitrace.analysis.hangs.collective_mismatch import has_root
from mpitrace.analysis.phrases import ranks_of, subject
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall
from mpitrace.profile.classes import FINALIZE_FUNCTIONS, INIT_FUNCTIONS, function_class


def explain(stall: Stall) -> Finding | None:
    functions = {activity.function or "" for activity in stall.activities}
    places = {(each.function, each.location.function, each.location.line) for each in stall.waiters}
    unknown = "whether the call is slow or will never complete"
    advice = (
        "look again with a longer --duration; if nothing moves, check the network and the "
        "calls' communicators and counts"
    )
    if stall.of("moving data"):
        summary = f"{subject(ranks_of(stall.of('moving data')), 'is', 'are')} at work inside MPI"
    elif functions <= INIT_FUNCTIONS:
        summary = "the job is still starting: every rank is in MPI_Init"
    elif functions <= FINALIZE_FUNCTIONS:
        summary = "the job is ending: every rank has reached MPI_Finalize"
    elif any(function_class(name) == "io" for name in functions):
        summary = "the ranks wait for MPI-IO"
    elif len(functions) == 1 and _may_be_one_call(min(functions), len(places)):
        summary = f"every rank is in the same {min(functions)}"
    elif not stall.is_counted and _may_be_matched(functions):
        summary = "the ranks were in the same calls whenever they were sampled"
        unknown = "whether those are single calls or many: calls were not counted"
        advice = "to count calls, diagnose as root, or start the job with `mpitrace run`"
    else:
        return None
    return stall.finding(
        "long_call",
        "low",
        summary,
        advice,
        verdict="inconclusive",
        unknowns=[unknown],
    )


def _may_be_one_call(function: str, places: int) -> bool:
    """A root often makes its call from a branch of its own."""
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
