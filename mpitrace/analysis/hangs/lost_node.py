"""A node stopped saving, and the ranks of the other nodes waited from then on."""

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.over import CutShort, cut_short
from mpitrace.analysis.stall import Hang, Stall, is_unusual, quiet_seconds
from mpitrace.profile.saving import longest_unsaved_seconds


class LostNode(Hang):
    kind = "dead_rank"
    lost: CutShort


def explain(stall: Stall) -> Hang | None:
    job, lost = stall.job, cut_short(stall.job)
    if not lost.ranks or is_unusual(stall.seconds, job):
        return None  # Or the job had hung before the node went.
    ids = set(map(id, lost.ranks))
    others = [each for each in stall.activities if id(each.rank) not in ids]
    seconds = quiet_seconds(others)
    # If the others worked on for long, the node may only have lost the folder.
    unsaved = longest_unsaved_seconds(max(rank.observed_seconds for rank in lost.ranks))
    if seconds < lost.seconds - unsaved or not is_unusual(seconds, job):
        return None
    if not any(each.is_waiting for each in others):
        return None
    gone = [Activity(rank, "dead", lost.seconds) for rank in lost.ranks]
    return LostNode(
        Stall(job, [*others, *gone], seconds), gone, lost, verdict="hung", confidence="medium"
    )
