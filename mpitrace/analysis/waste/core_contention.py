"""Ranks are ready to run and have no CPU: they share one, or something else takes it."""

import re
from collections import defaultdict
from statistics import fmean

from mpitrace.analysis.phrases import numbers, subject, whereabouts
from mpitrace.analysis.result import Finding
from mpitrace.analysis.workload import Workload, run_queue_share
from mpitrace.output.wording import rank_list
from mpitrace.profile.model import Rank


def find(work: Workload) -> Finding | None:
    if not work.contended:
        return None
    contended = {id(rank) for rank in work.contended}
    sets: defaultdict[tuple[str, str], list[Rank]] = defaultdict(list)
    for rank in work.everyone:
        if rank.inspection and rank.inspection.cpus:
            sets[rank.host, rank.inspection.cpus].append(rank)
    crowded = {
        place: ranks
        for place, ranks in sets.items()
        if len(ranks) > _cpu_count(place[1]) > 0 and not contended.isdisjoint(map(id, ranks))
    }
    culprits = [rank for ranks in crowded.values() for rank in ranks] or list(work.contended)
    delay = fmean(map(run_queue_share, culprits))
    facts = [
        ("Culprit", f"{whereabouts(culprits)}: ready to run, with no CPU, {delay:.0%} of the time")
    ]
    facts += [
        ("Binding", f"{rank_list(ranks)} on {host} may run only on CPU {cpus}")
        for (host, cpus), ranks in list(crowded.items())[:2]
    ]
    if crowded:
        summary = f"{rank_list(culprits)} share too few cores"
        advice = (
            "start one rank for each core, and check the binding (--report-bindings, --cpu-bind)"
        )
    else:
        summary = f"{subject(culprits, 'waits', 'wait')} for a core that something else is using"
        advice = f"see with `top` what else runs on {culprits[0].host}; check OMP_NUM_THREADS too"
    # A rank that is waiting for another loses nothing by having no CPU.
    useful = {id(rank): share for rank, share in zip(work.ranks, work.shares, strict=True)}
    wasted = sum(
        run_queue_share(rank) * useful.get(id(rank), 1.0) * rank.observed_seconds
        for rank in work.contended
    )
    return Finding(
        kind="shared_cores" if crowded else "core_contention",
        verdict="inefficient",
        confidence="high",
        summary=summary,
        evidence=tuple(facts),
        advice=advice,
        culprits=numbers(culprits),
        wasted_core_seconds=wasted,
    )


def _cpu_count(cpus: str) -> int:
    runs = re.findall(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", cpus)
    return sum(int(last or first) - int(first) + 1 for first, last in runs)
