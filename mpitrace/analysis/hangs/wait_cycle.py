"""Each of some ranks waits for the next, and the last for the first."""

from collections.abc import Sequence

from mpitrace.analysis import waits
from mpitrace.analysis.hangs.proof import are_idle, calls_cannot_match
from mpitrace.analysis.stall import Deadlock, Hang, Stall
from mpitrace.analysis.waits import Wait


class WaitCycle(Deadlock):
    kind = "point_to_point_deadlock"
    cycle: Sequence[Wait]


def explain(stall: Stall) -> Hang | None:
    # While any rank moves data, a message that breaks the cycle may be on its way.
    cycle = [] if stall.of("moving data") else waits.certain_cycle(stall.activities)
    return finding(stall, cycle) if cycle else None


def finding(stall: Stall, cycle: Sequence[Wait]) -> Hang:
    is_certain = all(wait.is_certain for wait in cycle)
    is_proved = is_certain and are_idle(stall, [wait.waiter for wait in cycle])
    return WaitCycle(
        stall,
        [wait.waiter for wait in cycle],
        cycle,
        verdict="hung",
        confidence="high" if is_certain else "medium",
        unknowns=[] if is_certain else ["pending_transfer"],
        proof="cycle" if is_proved else "unmatched_calls" if calls_cannot_match(stall) else None,
    )
