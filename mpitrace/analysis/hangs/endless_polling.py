"""Ranks poll for something that never comes, and none does anything else."""

from mpitrace.analysis.activity import has_timeout
from mpitrace.analysis.hangs.proof import is_collective
from mpitrace.analysis.stall import Deadlock, Hang, Stall


class EndlessPolling(Deadlock):
    kind = "endless_polling"


def explain(stall: Stall) -> Hang | None:
    polling = stall.of("polling")
    if not polling:
        return None
    # Ranks in a collective wait for those that have not come; ranks in a receive may be the cause.
    rest = [activity for activity in stall.activities if activity.kind != "polling"]
    is_awaited = len(rest) > len(polling) and all(map(is_collective, rest))
    is_timed = any(has_timeout(snapshot) for each in polling for snapshot in each.snapshots)
    return EndlessPolling(
        stall,
        polling if is_awaited else [],
        verdict="inconclusive" if is_timed else "hung",
        confidence="medium",
        unknowns=["poll_results"],
    )
