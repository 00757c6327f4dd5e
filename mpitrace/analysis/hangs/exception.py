"""A rank's Python program raised an exception that nothing caught, and the job was not aborted."""

from mpitrace.analysis.hangs.deadlock import Deadlock, Knot
from mpitrace.analysis.stall import Hang


class RaisedBeforeCollective(Deadlock):
    kind = "collective_mismatch"


class RaisedBeforeMessage(RaisedBeforeCollective):
    kind = "unmatched_message"


def of_knot(knot: Knot) -> Hang | None:
    ranks, suspects = knot.graph.calls.ranks, sorted(knot.graph.ended | knot.core.keys())
    if not (raised := [number for number in suspects if ranks[number].exception]):
        return None
    is_message = any(need.is_pairwise for needs in knot.core.values() for need in needs)
    return (RaisedBeforeMessage if is_message else RaisedBeforeCollective)(
        knot.stall, knot.activities(*raised), verdict="hung", confidence="high"
    )
