"""A rank that belongs on a node that was looked at has no process there."""

from collections import Counter
from dataclasses import replace

from mpitrace.analysis.hangs.proof import survivors_are_idle, was_seen_from_init
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall
from mpitrace.analysis.totals import missing_ranks
from mpitrace.output.wording import plural, run_list
from mpitrace.profile.classes import INIT_FUNCTIONS


def explain(stall: Stall) -> Finding | None:
    absent: Counter[str] = Counter()
    for rank in stall.job.ranks:
        if rank.inspection and rank.inspection.absent_ranks:
            absent[rank.host] = rank.inspection.absent_ranks
    absent.subtract(rank.host for rank in stall.job.ranks if rank.state != "running")
    hosts = sorted(host for host, number in absent.items() if number > 0)
    if not hosts or not stall.unseen or not stall.waiters:
        return None
    number, missing = sum(absent[host] for host in hosts), missing_ranks(stall.job)
    # If other nodes were not seen, the numbers of the ranks that belong here are unknown.
    named = [rank for run in missing for rank in run] if sum(map(len, missing)) == number else []
    who = f"rank{'s' * (number > 1)} {run_list(missing)}" if named else plural(number, "rank")
    nodes = hosts[0] if len(hosts) == 1 else plural(len(hosts), "node")
    is_starting = any(activity.function in INIT_FUNCTIONS for activity in stall.waiters)
    # No rank leaves MPI_Init before all have started, so the missing ones have ended.
    has_ended = not is_starting and all(map(was_seen_from_init, stall.job.ranks))
    is_proved = has_ended and number == stall.unseen and survivors_are_idle(stall)
    finding = stall.finding(
        "missing_rank",
        "medium",
        f"{who} {'has' if number == 1 else 'have'} no process{stall.and_others_wait}",
        f"look for the cause in the job's output and in `dmesg` on {hosts[0]}",
        facts=[("Culprit", f"{who}: placed on {nodes}, where no such process has MPI loaded")],
        # It may still be loading.
        verdict="inconclusive" if is_starting else "hung",
        unknowns=["whether it ended or never started"] * (not has_ended),
        proof="dead_rank" if is_proved else None,
    )
    return replace(finding, culprits=tuple(named))
