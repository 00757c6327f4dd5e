"""Who sent how much to whom, by point-to-point and one-sided calls. It needs `--messages`."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mpitrace.profile.classes import function_class
from mpitrace.profile.model import Peer, Rank
from mpitrace.profile.values import Accuracy, sum_accuracy

# With more of the messages unsized than this, their bytes would draw a false picture.
_MOSTLY_SIZED = 0.01


class Link(NamedTuple):
    sender: Rank
    peer: Peer
    # A lower bound if some of the sender's calls were not seen, as while a function was sampled.
    accuracy: Accuracy

    @property
    def flow(self) -> "Flow":
        return flow_of([self])


@dataclass(slots=True)
class Flow:
    messages: int = 0
    sent_bytes: int = 0
    unsized_messages: int = 0
    messages_accuracy: Accuracy = "exact"

    @property
    def bytes(self) -> int | None:
        return self.sent_bytes if self.sent_bytes or self.accuracy == "exact" else None

    @property
    def accuracy(self) -> Accuracy:
        """Of the bytes."""
        sizes: Accuracy = "lower_bound" if self.unsized_messages else "exact"
        return sum_accuracy(self.messages_accuracy, sizes)

    def add(self, link: Link) -> None:
        _, peer, accuracy = link
        if accuracy != self.messages_accuracy:
            self.messages_accuracy = sum_accuracy(self.messages_accuracy, accuracy)
        self.messages += peer.messages
        self.sent_bytes += peer.sent_bytes
        self.unsized_messages += peer.unsized_messages


@dataclass(frozen=True, slots=True)
class Matrix:
    """Its size does not grow with the job's: a row or a column is then a band of ranks."""

    senders: list[range]
    receivers: list[range]
    # By row and column. A pair that exchanged nothing is absent.
    cells: dict[tuple[int, int], Flow]
    # The rows that hold a rank whose messages were read.
    seen_rows: set[int]
    total: Flow
    pairs: int
    # Whether to weigh by bytes, or else by messages.
    by_bytes: bool

    def weight(self, flow: Flow) -> int:
        return flow.sent_bytes if self.by_bytes else flow.messages

    @property
    def heaviest(self) -> int:
        return max(map(self.weight, self.cells.values()))


def links(ranks: Iterable[Rank], translated: bool = True) -> Iterator[Link]:
    """Those between two world ranks, or else all the others."""
    for rank in ranks:
        peers = [
            peer
            for peer in rank.peers
            if peer.messages and (peer.communicator is None and rank.rank is not None) == translated
        ]
        terms = (
            stats.calls_accuracy
            for name, stats in (rank.functions.items() if peers else ())
            if stats.payload and function_class(name) not in ("collective", "io")
        )
        accuracy = sum_accuracy(*terms)
        yield from (Link(rank, peer, accuracy) for peer in peers)


def flow_of(some: Iterable[Link]) -> Flow:
    flow = Flow()
    for link in some:
        flow.add(link)
    return flow


def is_sized(flow: Flow) -> bool:
    return flow.sent_bytes > 0 and flow.unsized_messages <= _MOSTLY_SIZED * flow.messages


def busiest(ranks: Sequence[Rank], most: int, translated: bool) -> list[Link]:
    every = list(links(ranks, translated))
    if is_sized(flow_of(every)):
        return heapq.nlargest(most, every, key=lambda link: link.peer.sent_bytes)
    return heapq.nlargest(most, every, key=lambda link: link.peer.messages)


def matrix(ranks: Sequence[Rank], most_bands: int) -> Matrix | None:
    """None if no message is known to have gone from one world rank to another."""
    seen = [rank.rank for rank in ranks if rank.rank is not None and rank.coverage.has_arguments]
    every = list(links(ranks))
    reached = {link.peer.rank for link in every}
    if not reached:
        return None
    # Of one node's profile, the rows are that node's ranks alone.
    senders, receivers = _bands(seen, most_bands), _bands([*seen, *reached], most_bands)
    top, height = senders[0].start, len(senders[0])
    left, width = receivers[0].start, len(receivers[0])
    cells: defaultdict[tuple[int, int], Flow] = defaultdict(Flow)
    for link in every:
        cells[((link.sender.rank or 0) - top) // height, (link.peer.rank - left) // width].add(link)
    total = flow_of(every)
    rows = {(number - top) // height for number in seen}
    return Matrix(senders, receivers, dict(cells), rows, total, len(every), is_sized(total))


def _bands(numbers: Sequence[int], most: int) -> list[range]:
    first, stop = min(numbers), max(numbers) + 1
    size = (stop - first + most - 1) // most
    return [range(start, min(start + size, stop)) for start in range(first, stop, size)]
