"""Each of some ranks waits for the next, and the last for the first."""

from collections.abc import Sequence

from mpitrace.analysis import waits
from mpitrace.analysis.hangs.proof import calls_cannot_match, is_idle
from mpitrace.analysis.phrases import ranks_of
from mpitrace.analysis.result import Finding, Proof
from mpitrace.analysis.stall import Stall
from mpitrace.analysis.waits import Wait
from mpitrace.output.wording import rank_list

SENDS_FIRST = "a large MPI_Send waits for its receive: use MPI_Sendrecv, or post MPI_Irecv first"


def explain(stall: Stall) -> Finding | None:
    # A message may still be on its way to one of them.
    cycle = [] if stall.of("moving data") else waits.certain_cycle(stall.activities)
    return finding(stall, cycle) if cycle else None


def finding(stall: Stall, cycle: Sequence[Wait]) -> Finding:
    members = [wait.waiter for wait in cycle]
    is_certain = all(wait.is_certain for wait in cycle)
    ranks = rank_list(ranks_of(members))
    if len(cycle) == 1:
        summary = f"{ranks} waits for itself"
    else:
        verb = "wait" if is_certain else "seem to wait"
        summary = f"{ranks} {verb} for each other in a cycle, {waits.chain(cycle)}"
    return stall.finding(
        "point_to_point_deadlock",
        "high" if is_certain else "medium",
        summary,
        _advice(cycle),
        members,
        waits.cycle_facts(cycle),
        unknowns=[] if is_certain else ["which of a call's transfers it still waits for"],
        proof=_proof(stall, cycle),
    )


def _proof(stall: Stall, cycle: Sequence[Wait]) -> Proof | None:
    if all(wait.is_certain and is_idle(wait.waiter) for wait in cycle):
        return "cycle"
    return "unmatched_calls" if calls_cannot_match(stall) else None


def _advice(cycle: Sequence[Wait]) -> str:
    directions = {wait.transfer.direction for wait in cycle}
    if directions == {"send"}:
        return SENDS_FIRST
    if directions == {"receive"}:
        return "one of them must send before it waits: use MPI_Sendrecv, or MPI_Isend first"
    if len(cycle) == 2:
        return "the send and the receive have different tags: make them agree"
    return "give each send and receive its counterpart, in the same order on both ranks"
