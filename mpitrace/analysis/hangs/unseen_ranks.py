"""Every rank that was seen waits, so the cause may lie with one that was not."""

from mpitrace.analysis.phrases import ranks_of, subject
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall
from mpitrace.output.wording import plural


def explain(stall: Stall) -> Finding | None:
    unread = stall.of("unknown")
    if not stall.unseen and not unread:
        return None
    if stall.unseen:
        cause = f"{plural(stall.unseen, 'rank')} of the job could not be seen"
        advice = "look at the whole job: `mpitrace diagnose --job ID`, or its launcher's --pid"
    else:
        cause = f"what {subject(ranks_of(unread), 'does', 'do')} could not be seen"
        advice = "run `mpitrace diagnose` on the live job, as root and with a longer --duration"
    return stall.finding(
        "unseen_ranks",
        "low",
        f"no progress was seen, and {cause}",
        advice,
        verdict="inconclusive",
    )
