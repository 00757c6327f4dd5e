"""Reads a table's pauses, and the totals that the sampler has noted over time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mpitrace.capture.pauses import Switches
from mpitrace.capture.recorder.table import Table
from mpitrace.capture.traffic import Traffic
from mpitrace.profile.classes import INIT_FUNCTIONS
from mpitrace.profile.model import Checkpoint, Rank

_LARGEST = 1 << 57
_PEER_TOTALS = ("messages", "sent_bytes", "unsized_messages")


def read_switches(table: Table, nanoseconds: Callable[[int], int]) -> Switches:
    """`nanoseconds` converts a timestamp."""
    for record in table.array("pauses"):
        number, paused_ns = (min(int(record[name]), _LARGEST) for name in ("switches", "paused_ns"))
        return Switches(number, nanoseconds(int(record["switched_at"])), paused_ns)
    return Switches()


def resumed_traffic(table: Table, whole: Traffic, is_paused: bool) -> Traffic:
    def part(total: int, other: int) -> int:
        return min(other, total) if is_paused else max(total - other, 0)

    peers, others = whole.peers.copy(), table.array("other_peers")[: len(whole.peers)]
    for name in _PEER_TOTALS:
        other = np.pad(others[name], (0, len(peers) - len(others)))
        peers[name] = list(map(part, peers[name].tolist(), other.tolist()))
    other_unplaced = int(table.array("pauses")["other_unplaced_messages"].max(initial=0))
    unplaced = part(whole.unplaced_messages, other_unplaced)
    return replace(whole.without_paused(), peers=peers, unplaced_messages=unplaced)


def with_history(rank: Rank, table: Table, unix_time: Callable[[int], float]) -> Rank:
    """The checkpoints are read as the rank runs, so each is held within those around it."""
    start, end, mpi = rank.started_at, rank.ended_at, rank.mpi_seconds
    records = table.array("checkpoints").tolist()
    if not records or start is None or end is None or mpi is None:
        return rank
    begun = start + sum(s.seconds or 0.0 for n, s in rank.functions.items() if n in INIT_FUNCTIONS)
    points = [Checkpoint(at, 0.0, 0.0) for at in sorted({start, min(begun, end)})]
    leaves_out = bool(rank.pauses and rank.pauses.are_left_out)
    for timestamp, mpi_ns, paused_ns, paused_mpi_ns in records:
        at, last = unix_time(timestamp), points[-1]
        if last.at < at < end:
            observed = at - begun - leaves_out * paused_ns / 1e9
            observed = min(max(observed, last.observed_seconds), rank.observed_seconds)
            in_mpi = (mpi_ns - leaves_out * paused_mpi_ns) / 1e9
            in_mpi = min(max(in_mpi, last.mpi_seconds or 0.0), mpi, observed)
            points.append(Checkpoint(at, observed, in_mpi))
    return replace(rank, history=(*points, Checkpoint(end, rank.observed_seconds, mpi)))
