"""Every rank that was seen waits, so the cause may lie with one that was not."""

from mpitrace.analysis.stall import Hang, Stall


class UnseenRanks(Hang):
    kind = "unseen_ranks"


def explain(stall: Stall) -> Hang | None:
    if not stall.unseen and not stall.of("unknown"):
        return None
    return UnseenRanks(stall, [], verdict="inconclusive", confidence="low")
