"""Keeps each rank's probes within the overhead budget, by the governor's decisions."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mpitrace.capture import governor
from mpitrace.capture.bpf.attacher import Attacher
from mpitrace.capture.bpf.costs import ProbeCosts
from mpitrace.capture.bpf.rank import TracedRank
from mpitrace.capture.bpf.sampling import Sampling
from mpitrace.capture.bpf.tables import Tables, Totals
from mpitrace.capture.records import Records
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS

# Before Linux 6.12, uprobes on many cores contend for one lock, whatever each rank can afford.
MAX_NODE_HITS_A_SECOND = 500_000

_REVIEW_SECONDS = 1.0
_RECOUNT_SECONDS = 0.005
_PEEK_SECONDS = 0.003
# Peeks take no more of a core than this, and no more of a rank's budget than that.
_PEEK_CORE_SHARE = 0.003
_PEEK_BUDGET_SHARE = 0.15


@dataclass(slots=True)
class _Account:
    charged_at: float
    counted_at: float
    decision: governor.Decision = field(default_factory=governor.Decision)
    spent: float = 0.0
    spent_before: float = 0.0
    calls: dict[str, int] = field(default_factory=dict)
    next_peek: float = 0.0
    # As of the last review: the timed calls, the cost of their returns, and what one then cost.
    timed_calls: int = 0
    spent_on_returns: float = 0.0
    timing: float | None = None


class Throttle:
    """`budget` is the share of each rank's time."""

    def __init__(
        self,
        budget: float,
        costs: ProbeCosts,
        attacher: Attacher,
        sampling: Sampling,
    ) -> None:
        self._budget = budget
        self._costs = costs
        self._attacher = attacher
        self._peeks = attacher.program.peeks
        self._tables = Tables(attacher.program)
        self._sampling = sampling
        self._accounts: dict[int, _Account] = {}
        self._next_peek = 0.0
        # The share of its budget that the costliest rank's probes have lately left unspent.
        self.spare_share = 1.0
        self._spare_since = time.monotonic()

    def forget(self, slot: int) -> None:
        self._accounts.pop(slot, None)

    def tick(self, ranks: Mapping[int, TracedRank], totals: Mapping[int, Totals]) -> None:
        now = time.monotonic()
        budget = self._budget * (1 - self._sampling.budget_share)
        budget = min(budget, MAX_NODE_HITS_A_SECOND / len(ranks) * self._costs.entry)
        due = [slot for slot in ranks if self._charge(slot, ranks[slot], totals[slot], budget, now)]
        self._measure_spare(now)
        peeked = {} if due else self._peek_at_one(ranks, budget, now)
        if not due and not peeked:
            return
        self._review(ranks, peeked or {slot: {} for slot in due}, budget)
        # Rather than leave a hot job slowed until the next tick, get its rates now.
        if overdrawn := [slot for slot in due if self._accounts[slot].decision.credit <= 0]:
            time.sleep(_RECOUNT_SECONDS)
            self._review(ranks, {slot: {} for slot in overdrawn}, budget)
        sheds = {slot: self._accounts[slot].decision.shed for slot in (*due, *peeked)}
        changes = {
            slot: shed for slot, shed in sheds.items() if shed != ranks[slot].visibility.shed
        }
        if changes:
            self._sampling.collect()
        for slot, shed in changes.items():
            ranks[slot].set_shed(shed)

    def _charge(
        self, slot: int, rank: TracedRank, totals: Totals, budget: float, now: float
    ) -> bool:
        """Says whether the rank's functions are due for a review."""
        if slot not in self._accounts:
            attached_at = rank.visibility.attached_at / 1e9
            self._accounts[slot] = _Account(attached_at, attached_at)
        account, spent = self._accounts[slot], self._costs.spent(totals)
        before = account.decision.credit
        is_affordable = spent - account.spent <= budget * (now - account.charged_at)
        if is_affordable and before == governor.BURST_SECONDS:
            account.charged_at, account.spent = now, spent
            return False
        account.decision = governor.charge(
            account.decision, budget, now - account.charged_at, spent - account.spent
        )
        account.charged_at, account.spent = now, spent
        credit = account.decision.credit
        return credit <= 0 or credit < min(before, governor.BURST_SECONDS * 0.9)

    def _measure_spare(self, now: float) -> None:
        if (seconds := now - self._spare_since) >= _REVIEW_SECONDS:
            most = max(each.spent - each.spent_before for each in self._accounts.values())
            self.spare_share, self._spare_since = 1 - most / seconds / self._budget, now
            for account in self._accounts.values():
                account.spent_before = account.spent

    def _review(
        self,
        ranks: Mapping[int, TracedRank],
        peeked_rates: Mapping[int, Mapping[str, float]],
        budget: float,
    ) -> None:
        sites, totals, now = self._tables.sites(), self._tables.totals(), time.monotonic()
        for slot, rates in peeked_rates.items():
            rank, account = ranks[slot], self._accounts[slot]
            self._price_returns(account, totals[slot])
            counts = _calls_by_function(sites[slot], rank.probes.names) if slot in sites else {}
            calls = {
                name: count - account.calls.get(name, 0)
                for name, count in counts.items()
                if name not in LIFECYCLE_FUNCTIONS
            }
            usage = governor.Usage(now, now - account.counted_at, calls, rates)
            account.calls, account.counted_at = counts, now
            prices = {name: self._price(rank, account, name) for name in counts}
            account.decision = governor.govern(
                account.decision, budget, usage, prices, rank.visibility.best
            )

    def _price_returns(self, account: _Account, totals: Totals) -> None:
        """How many exits a call passes depends on its path, so that is measured as it runs."""
        calls, spent = totals["timed_calls"], self._costs.spent_on_returns(totals)
        if calls > account.timed_calls:
            account.timing = (spent - account.spent_on_returns) / (calls - account.timed_calls)
            account.timed_calls, account.spent_on_returns = calls, spent

    def _price(self, rank: TracedRank, account: _Account, name: str) -> governor.Price:
        timing = (account.timing or self._costs.entry) * (name not in rank.probes.untimed)
        return self._costs.price(name in rank.probes.single_stepped, timing)

    def _peek_at_one(
        self, ranks: Mapping[int, TracedRank], budget: float, now: float
    ) -> dict[int, dict[str, float]]:
        """Gives the call rates of the unprobed functions of the rank whose turn it is."""
        if now < self._next_peek:
            return {}
        waiting = [slot for slot, rank in ranks.items() if rank.visibility.shed]
        slot = min(waiting, key=lambda slot: self._accounts[slot].next_peek, default=None)
        if slot is None or now < (account := self._accounts[slot]).next_peek:
            return {}
        if not account.next_peek:
            account.next_peek = now + _REVIEW_SECONDS
            return {}

        rank, work = ranks[slot], time.thread_time()
        names = [name for name, state in rank.visibility.shed.items() if state == "sampled"]
        calls, seconds = self._count_briefly(rank, names) if names else ({}, _PEEK_SECONDS)
        rank.visibility.note_peek(calls, time.monotonic_ns())
        cost = sum(
            count * self._price(rank, account, name)["counted"] for name, count in calls.items()
        )
        account.next_peek = now + max(_REVIEW_SECONDS, cost / (budget * _PEEK_BUDGET_SHARE))
        self._next_peek = now + (time.thread_time() - work) / _PEEK_CORE_SHARE
        own_seconds = max(seconds - cost, seconds / 10)
        rates = {name: count / own_seconds for name, count in calls.items()}
        # Where the probes took most of the time, the rate without them is a guess: it serves to
        # keep them off, and is not shown.
        rank.peeked_rates = rates if cost < seconds / 2 else {}
        return {slot: rates}

    def _count_briefly(self, rank: TracedRank, names: list[str]) -> tuple[dict[str, int], float]:
        keys = {name: (rank.probes.slot, rank.probes.number(name)) for name in names}
        calls = {}
        with contextlib.suppress(OSError):
            for key in keys.values():
                self._peeks.reset(key)
            links = rank.probes.peek(keys)
            # The first probe of a link fires well before the last is in place.
            early, started = self._read_peeks(keys), time.monotonic()
            time.sleep(_PEEK_SECONDS)
            late, seconds = self._read_peeks(keys), time.monotonic() - started
            self._attacher.close_soon(*links)
            calls = {name: count - early[name] for name, count in late.items()}
        for key in keys.values():
            self._peeks.delete(key)
        return calls, seconds if calls else _PEEK_SECONDS

    def _read_peeks(self, keys: Mapping[str, tuple[int, int]]) -> dict[str, int]:
        counters = {name: self._peeks.get(key) for name, key in keys.items()}
        return {name: int(each["value"]) for name, each in counters.items() if each is not None}


def _calls_by_function(sites: Records, names: list[str]) -> dict[str, int]:
    """The library's own calls too: they cost the same."""
    calls = np.bincount(sites["function"], weights=sites["calls"])
    return {names[number]: int(calls[number]) for number in np.flatnonzero(calls)}
