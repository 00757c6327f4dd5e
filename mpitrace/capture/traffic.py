"""Turns the records of `--messages` into payloads, peers and awaited transfers."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import add

from mpitrace.capture.records import RECORD, Records
from mpitrace.profile.model import Payload, Peer, Transfer
from mpitrace.profile.payloads import add_payloads

PAUSED = RECORD.constants["MPITRACE_PAUSED"]

_FIELDS = ["function", "return_address", "sent_bytes", "fetched_bytes", "unsized_calls"]
# The recorder's mark for a request that is no single send or receive, or that found no room.
_UNREAD = Transfer("send", None, "any")


@dataclass(frozen=True, slots=True)
class Traffic:
    """A copy of a rank's records, which is taken after that of its sites."""

    payloads: Records
    peers: Records
    unplaced_messages: int = 0
    # By the `entered_at` of the call in flight.
    waits: Mapping[int, tuple[Transfer, ...]] = field(default_factory=dict)
    # Where the library's own calls are recorded too: the return address behind each of `peers`,
    # and the unplaced messages by theirs.
    peer_addresses: Sequence[int] | None = None
    unplaced_by_address: Mapping[int, int] = field(default_factory=dict)

    def only_from(self, addresses: Container[int]) -> "Traffic":
        if self.peer_addresses is None:
            return self
        rows = [row for row, address in enumerate(self.peer_addresses) if address in addresses]
        unplaced = (count for at, count in self.unplaced_by_address.items() if at in addresses)
        return replace(
            self, peers=self.peers[rows], unplaced_messages=sum(unplaced), peer_addresses=None
        )

    def without_paused(self) -> "Traffic":
        """Only of the payloads. Each backend has its own way to tell the peers apart."""
        return replace(self, payloads=self.payloads[self.payloads["function"] & PAUSED == 0])

    def awaited(self, entered_at: int) -> tuple[Transfer, ...]:
        """An unknown transfer comes last if the others are not all that the call waits for."""
        every = self.waits.get(entered_at, ())
        known = tuple(transfer for transfer in every if transfer != _UNREAD)
        return (*known, Transfer("receive")) if 0 < len(known) < len(every) else known

    def by_place(self) -> dict[tuple[int, int], Payload]:
        """For each function and return address."""
        found: dict[tuple[int, int], Payload] = {}
        rows = zip(
            self.payloads[_FIELDS].tolist(), self.payloads["histogram"].tolist(), strict=True
        )
        for (function, address, sent, fetched, unsized), counts in rows:
            function &= ~PAUSED
            histogram = tuple([pair for pair in enumerate(counts) if pair[1]])
            payload = Payload(sent, fetched, sum(counts), unsized, histogram)
            found[function, address] = (
                add_payloads([found.get((function, address)), payload]) or payload
            )
        return found

    def all_peers(self) -> tuple[Peer, ...]:
        totals: dict[tuple[int, int], list[int]] = {}
        for communicator, rank, *figures in self.peers.tolist():
            before = totals.get((communicator, rank), (0, 0, 0))
            totals[communicator, rank] = list(map(add, before, figures))
        return tuple(
            Peer(rank, messages, sent, unsized, hex(communicator) if communicator else None)
            for (communicator, rank), (messages, sent, unsized) in sorted(totals.items())
            if messages
        )
