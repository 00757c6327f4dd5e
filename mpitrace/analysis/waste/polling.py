"""Time goes into asking again and again whether a message has come."""

from mpitrace.analysis.workload import Waste, Workload, time_in_class


class Polling(Waste):
    kind = "polling"


def find(work: Workload) -> Waste | None:
    seconds, ranks, site = time_in_class(work, "poll")
    if not (wasted := work.notable_waste(seconds)):
        return None
    return Polling(site=site, confidence="medium", waiting=ranks, wasted_core_seconds=wasted)
