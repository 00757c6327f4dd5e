"""A rank runs round a loop of its own that changes nothing."""

from mpitrace.analysis.phrases import grouped, ranks_of, subject
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall


def explain(stall: Stall) -> Finding | None:
    spinning = stall.of("spinning")
    # It may spin on shared memory, for a rank that is still at work or will wake.
    if not spinning or stall.of("computing", "doing I/O", "moving data", "asleep"):
        return None
    ranks = ranks_of(spinning)
    return stall.finding(
        "spinning_rank",
        "medium",
        f"{subject(ranks, 'spins in its', 'spin in their')} own code{stall.and_others_wait}",
        "read that loop's condition: what should change it, and why has that not happened?",
        spinning,
        [
            *grouped("Culprit", spinning, with_processes=True),
            ("Evidence", "it keeps coming back to the same registers and the same stack"),
        ],
    )
