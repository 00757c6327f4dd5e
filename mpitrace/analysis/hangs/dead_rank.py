"""A rank ended without MPI_Finalize, and the launcher left the others waiting."""

from mpitrace.analysis.finding import Proof
from mpitrace.analysis.stall import Hang, Stall


class DeadRank(Hang):
    kind = "dead_rank"


def explain(stall: Stall) -> Hang | None:
    dead = stall.of("dead")
    if not dead or not stall.waiters:
        return None
    proof: Proof | None = "dead_rank" if not stall.unseen and stall.survivors_are_idle else None
    return DeadRank(stall, dead, verdict="hung", confidence="high", proof=proof)
