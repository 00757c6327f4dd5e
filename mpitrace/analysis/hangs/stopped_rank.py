"""A rank was stopped by a signal, or is held by a debugger."""

from mpitrace.analysis.stall import Hang, Stall


class StoppedRank(Hang):
    kind = "stopped_rank"


def explain(stall: Stall) -> Hang | None:
    stopped = stall.of("stopped")
    return StoppedRank(stall, stopped, verdict="hung", confidence="high") if stopped else None
