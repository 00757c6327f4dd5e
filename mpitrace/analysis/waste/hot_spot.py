"""Most of the traffic goes to or from one rank, and the others queue for it."""

from collections import Counter
from collections.abc import Sequence

from mpitrace.analysis import matrix
from mpitrace.analysis.matrix import Link
from mpitrace.analysis.sites import costliest_site
from mpitrace.analysis.workload import Waste, Workload, is_between_two_ranks, seconds_in

_MIN_PARTNERS = 3
# A hot spot has this many times the traffic of the next busiest rank.
_OUTSTANDING = 2.5
# With less, the rank may be where the others meet, but its messages are not what holds them up.
_MIN_BYTES_A_SECOND = 50 << 20
_MIN_MESSAGES_A_SECOND = 10_000


class HotSpot(Waste):
    kind = "hot_spot"
    partners: int
    # The culprit's traffic, in bytes or else in messages, and its share of that between all ranks.
    by_bytes: bool
    per_second: float
    is_lower_bound: bool
    share: float

    @property
    def culprit_numbers(self) -> list[int | None]:
        """Two processes may claim one number."""
        return [self.culprits[0].rank]


def find(work: Workload) -> Waste | None:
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
    wasted = work.notable_waste(sum(seconds_in(rank, names) for rank in waiting))
    culprit = [rank for rank in everyone if rank.rank == hub]
    # If only part of the job was seen, the link to an unseen rank can stand out by chance.
    if not culprit or len(partners) < _MIN_PARTNERS or not wasted:
        return None
    whole = matrix.flow_of(links)
    return HotSpot(
        partners=len(partners),
        by_bytes=by_bytes is not None,
        per_second=load / seconds,
        is_lower_bound=(whole.accuracy if by_bytes else whole.messages_accuracy) == "lower_bound",
        share=share,
        site=costliest_site(waiting, names),
        confidence="medium",
        culprits=culprit,
        waiting=waiting,
        wasted_core_seconds=wasted,
        unknowns=work.contention_unknowns,
    )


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
