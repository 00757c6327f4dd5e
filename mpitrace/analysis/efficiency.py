"""The POP efficiencies, from each rank's share of useful time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np
from numpy.typing import NDArray

from mpitrace.profile.model import Rank

# Ranks, each with its share of useful time.
Shares = Sequence[tuple[Rank, float]]

ACCEPTABLE_EFFICIENCY = 0.8

_MAX_STEPS = 63
# Below this share of useful time on every rank, differences between ranks are noise.
_NO_WORK = 0.01


@dataclass(frozen=True, slots=True)
class Efficiency:
    """The POP model. Each factor is from 0 to 1, or None where it is unknown.

    parallel = load_balance * communication
    load_balance = within_nodes * between_nodes
    communication = serialization * transfer
    """

    parallel: float | None = None
    load_balance: float | None = None
    within_nodes: float | None = None
    between_nodes: float | None = None
    communication: float | None = None
    # What is lost because the busiest rank changes over time.
    serialization: float | None = None
    transfer: float | None = None
    exact: bool = True


def useful_shares(ranks: Sequence[Rank]) -> Shares:
    """Of the ranks whose MPI time is known. Seconds would favour the ranks attached to first.

    A rank that reaches Finalize before the last one does is idle from then on.
    """
    last_end = max((rank.ended_at or 0.0 for rank in ranks), default=0.0)
    tails = [_seconds_since_finalize(rank, last_end) for rank in ranks]
    common_tail = min(tails, default=0.0)
    shares = []
    for rank, tail in zip(ranks, tails, strict=True):
        seen = rank.observed_seconds - rank.unobserved_seconds
        whole = rank.observed_seconds + tail - common_tail
        if rank.mpi_seconds is not None and whole > 1e-9 and (seen > 1e-9 or tail > common_tail):
            useful = min(max(1 - rank.mpi_seconds / seen, 0.0), 1.0) if seen > 1e-9 else 0.0
            shares.append((rank, useful * rank.observed_seconds / whole))
    return shares


def _seconds_since_finalize(rank: Rank, last_end: float) -> float:
    if rank.pauses and rank.pauses.are_left_out and rank.pauses.is_paused:
        return 0.0
    finalize = rank.functions.get("MPI_Finalize")
    has_left = rank.state == "finalized" and rank.ended_at is not None
    return ((finalize and finalize.seconds) or 0.0) + has_left * (last_end - (rank.ended_at or 0.0))


def node_peaks(useful: Shares) -> dict[str, float]:
    peaks: defaultdict[str, float] = defaultdict(float)
    for rank, share in useful:
        peaks[rank.host] = max(peaks[rank.host], share)
    return peaks


def efficiency(ranks: Sequence[Rank]) -> Efficiency:
    """Over the ranks whose MPI time is known."""
    known = useful_shares(ranks)
    if not known:
        return Efficiency()
    ranks, shares = [rank for rank, _ in known], [share for _, share in known]
    mean, peak = fmean(shares), max(shares)
    exact = all(rank.mpi_seconds_exact and not rank.unobserved_seconds for rank in ranks)
    if peak < _NO_WORK:
        return Efficiency(parallel=mean, communication=peak, exact=exact)
    peaks = node_peaks(known)
    node_peak = fmean(peaks[rank.host] for rank in ranks)
    steps = _shares_over_time(ranks)
    busiest = None if steps is None else max(float(steps.max(axis=0).mean()), peak)
    return Efficiency(
        parallel=mean,
        load_balance=mean / peak,
        within_nodes=mean / node_peak,
        between_nodes=node_peak / peak,
        communication=peak,
        serialization=None if busiest is None else peak / busiest,
        transfer=busiest,
        exact=exact,
    )


def _shares_over_time(ranks: Sequence[Rank]) -> NDArray[np.float64] | None:
    """Useful shares, a row for each rank and a column for each step of time that all cover."""
    histories = [[at for at in rank.history if at.mpi_seconds is not None] for rank in ranks]
    if min(map(len, histories)) < 3:
        return None
    start = max(history[0].at for history in histories)
    end = min(history[-1].at for history in histories)
    if end - start <= median(history[-1].at - history[0].at for history in histories) / 2:
        return None
    edges = np.linspace(start, end, min(int(median(map(len, histories))), _MAX_STEPS + 1))
    shares = np.zeros((len(ranks), len(edges) - 1))
    is_observed = np.zeros(len(edges) - 1, bool)
    for row, history in zip(shares, histories, strict=True):
        times = [point.at for point in history]
        seen = [point.observed_seconds - point.unobserved_seconds for point in history]
        in_mpi = [point.mpi_seconds or 0.0 for point in history]
        seen_steps = np.diff(np.interp(edges, times, seen))
        useful_steps = seen_steps - np.diff(np.interp(edges, times, in_mpi))
        np.divide(useful_steps, seen_steps, out=row, where=seen_steps > 1e-9)
        is_observed |= (
            np.diff(np.interp(edges, times, [p.observed_seconds for p in history])) > 1e-9
        )
    # Init, Finalize and pauses take up the other steps.
    return shares[:, is_observed].clip(0.0, 1.0) if is_observed.any() else None
