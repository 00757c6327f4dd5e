"""Most of the traffic goes to or from one rank, and the others queue for it."""

from collections import Counter
from collections.abc import Sequence

from mpitrace.analysis import matrix
from mpitrace.analysis.matrix import Flow, Link
from mpitrace.analysis.phrases import numbers, whereabouts
from mpitrace.analysis.result import Finding
from mpitrace.analysis.sites import costliest_call
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload, is_between_two_ranks
from mpitrace.output.wording import bandwidth, count, plural, rank_list, rate

_MIN_PARTNERS = 3
# Times the traffic of the next busiest rank.
_OUTSTANDING = 2.5
# With less, the rank may be where the others meet, but its messages are not what holds them up.
_MIN_BYTES_A_SECOND = 50 << 20
_MIN_MESSAGES_A_SECOND = 10_000


def find(work: Workload) -> Finding | None:
    everyone = [*work.everyone, *filter(None, [work.coordinator])]
    links = [link for link in matrix.links(everyone) if link.sender.rank != link.peer.rank]
    seconds = work.core_seconds / len(work.ranks)
    if not links or seconds <= 0:
        return None
    by_bytes = _hub(links, "sent_bytes", _MIN_BYTES_A_SECOND * seconds)
    found = by_bytes or _hub(links, "messages", _MIN_MESSAGES_A_SECOND * seconds)
    if not found:
        return None
    hub, load, share = found
    senders = {link.sender.rank for link in links if link.peer.rank == hub}
    partners = senders | {link.peer.rank for link in links if link.sender.rank == hub}
    waiting = [rank for rank in work.ranks if rank.rank in partners]
    names = {name for rank in waiting for name in rank.functions if is_between_two_ranks(name)}
    spent = sum(r.functions[n].seconds or 0.0 for r in waiting for n in names & r.functions.keys())
    wasted = min(spent, (1 - max(work.shares)) * work.core_seconds)
    culprit = [rank for rank in everyone if rank.rank == hub]
    # Of part of a job, the one link to an unseen rank can stand out by chance.
    if not culprit or len(partners) < _MIN_PARTNERS or wasted < NOTABLE_SHARE * work.core_seconds:
        return None
    traffic = _traffic(matrix.flow_of(links), load / seconds, share, by_bytes is not None)
    return Finding(
        kind="hot_spot",
        verdict="inefficient",
        confidence="medium",
        summary=f"rank {hub} is a hot spot: {plural(len(partners), 'rank')} queue to talk to it",
        evidence=(
            ("Culprit", f"{whereabouts(culprit)}: sends or receives {traffic}"),
            ("Waiting", f"{rank_list(waiting)}{costliest_call(waiting, names)}"),
        ),
        advice="use a collective such as MPI_Gather or MPI_Reduce, or share out the rank's role",
        culprits=(hub,),
        waiting=numbers(waiting),
        wasted_core_seconds=wasted,
        unknowns=work.contention_doubts,
    )


def _traffic(whole: Flow, per_second: float, share: float, by_bytes: bool) -> str:
    is_bound = (whole.accuracy if by_bytes else whole.messages_accuracy) == "lower_bound"
    if by_bytes:
        amount = bandwidth(per_second, exact=is_bound)
    else:
        amount = f"{count(int(per_second)) if is_bound else rate(per_second, 'estimated')} a second"
    what = "bytes" if by_bytes else "messages"
    if is_bound:
        return f"{share:.0%} of the {what} that were seen between ranks, at least {amount}"
    return f"{share:.0%} of all {what} between ranks, {amount}"


def _hub(links: Sequence[Link], figure: str, least: float) -> tuple[int, int, float] | None:
    """The rank that stands out, what it sent and received, and its share of the whole."""
    loads: Counter[int] = Counter()
    for sender, peer, _ in links:
        loads[sender.rank or 0] += getattr(peer, figure)
        loads[peer.rank] += getattr(peer, figure)
    (hub, most), (_, next_most) = loads.most_common(2)
    if most < max(least, _OUTSTANDING * next_most):
        return None
    return hub, most, 2 * most / loads.total()
