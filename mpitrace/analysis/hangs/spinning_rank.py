"""A rank runs round a loop of its own that changes nothing."""

from mpitrace.analysis.stall import Hang, Stall


class SpinningRank(Hang):
    kind = "spinning_rank"


def explain(stall: Stall) -> Hang | None:
    spinning = stall.awaited("spinning")
    # A rank may spin on shared memory, for a rank that is still at work or will wake.
    if not spinning or stall.of("computing", "doing I/O", "moving data", "asleep"):
        return None
    return SpinningRank(stall, spinning, verdict="hung", confidence="medium")
