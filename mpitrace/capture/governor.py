"""Decides which functions of one rank stay probed. Pure: it knows no clock and no kernel.

Probes draw on a credit that refills at the budget's rate, so a burst is traced in full. When the
credit runs out, the dearest functions are shed. One that has stayed cool is restored, after a
wait that grows each time it has had to be shed again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mpitrace.profile.model import FunctionState

BURST_SECONDS = 0.04
# A function whose probes have cost less than this since the credit was full is a mere burst.
_SMALL_BURST_SECONDS = 0.005
# As fractions of the budget. The gaps between them are what prevents flapping.
_SHED_DOWN_TO = 0.5
_RESTORE_UP_TO = 0.7
_COOL_FUNCTION = 0.2
_FRESH_SECONDS = 0.3
_FIRST_WAIT_SECONDS = 2.0
_LONGEST_WAIT_SECONDS = 32.0
_FORGIVEN_AFTER_SECONDS = 600.0

Price = Mapping[FunctionState, float]
"""What one call costs in each state, in seconds."""


@dataclass(frozen=True, slots=True)
class Shedding:
    """`state` is None once the function has been restored."""

    state: FunctionState | None
    shed_at: float
    wait: float
    cool_since: float | None = None


@dataclass(frozen=True, slots=True)
class Decision:
    credit: float = BURST_SECONDS
    sheddings: Mapping[str, Shedding] = field(default_factory=dict)
    recent_costs: Mapping[str, float] = field(default_factory=dict)

    @property
    def shed(self) -> dict[str, FunctionState]:
        return {name: each.state for name, each in self.sheddings.items() if each.state}


@dataclass(frozen=True, slots=True)
class Usage:
    """`calls` were counted in the `seconds` before `now`.

    `peeked_rates`, in calls a second, are of functions that have no probe.
    """

    now: float
    seconds: float
    calls: Mapping[str, int]
    peeked_rates: Mapping[str, float] = field(default_factory=dict)


def charge(decision: Decision, budget: float, seconds: float, spent: float) -> Decision:
    """`budget` is the share of time that probes may take; they took `spent` of `seconds`."""
    credit = min(max(decision.credit + budget * seconds - spent, 0.0), BURST_SECONDS)
    recent_costs = {} if credit == BURST_SECONDS else decision.recent_costs
    return Decision(credit, decision.sheddings, recent_costs)


def govern(
    decision: Decision,
    budget: float,
    usage: Usage,
    prices: Mapping[str, Price],
    best: FunctionState,
) -> Decision:
    """`best` is the state of a function that is not shed."""
    states = dict.fromkeys(usage.calls, best) | decision.shed
    costs = {name: calls * prices[name][states[name]] for name, calls in usage.calls.items()}
    recent = dict(decision.recent_costs)
    for name, cost in costs.items():
        recent[name] = recent.get(name, 0.0) + cost
    # Probes slow the job, so without them the same calls come faster.
    own_seconds = max(usage.seconds - sum(costs.values()), usage.seconds / 10)
    rates = {name: calls / own_seconds for name, calls in usage.calls.items()}
    loads = {name: cost / own_seconds for name, cost in costs.items()}
    decision = replace(decision, recent_costs=recent)

    if decision.credit <= 0 and sum(loads.values()) > budget:
        # Counts over a long time say little about the rate of what has just turned hot.
        if usage.seconds > _FRESH_SECONDS:
            return decision
        return _shed(decision, budget, usage.now, rates, loads, prices, states)
    counted = {name: rates.get(name, 0.0) for name in states if states[name] == "counted"}
    return _restore(
        decision, budget, usage.now, counted | {**usage.peeked_rates}, loads, prices, best
    )


def _shed(
    decision: Decision,
    budget: float,
    now: float,
    rates: Mapping[str, float],
    loads: Mapping[str, float],
    prices: Mapping[str, Price],
    states: Mapping[str, FunctionState],
) -> Decision:
    dearest_first = sorted((name for name in loads if loads[name]), key=lambda name: -loads[name])
    lasting = [n for n in dearest_first if decision.recent_costs[n] >= _SMALL_BURST_SECONDS]
    total = sum(loads[name] for name in lasting)
    if total <= budget * _SHED_DOWN_TO:
        # The load comes from bursts. If they go on, they will soon count as lasting.
        return decision
    sheddings, recent = dict(decision.sheddings), dict(decision.recent_costs)
    for name in lasting:
        if total <= budget * _SHED_DOWN_TO:
            break
        total -= loads[name]
        counted_load = rates[name] * prices[name]["counted"]
        state: FunctionState = "sampled"
        if states[name] == "timed" and total + counted_load <= budget * _SHED_DOWN_TO:
            state, total = "counted", total + counted_load
        sheddings[name] = Shedding(state, now, _wait_after(sheddings.get(name), now))
        del recent[name]
    # The debt was run up by what is now shed; what is left gets room for its own bursts.
    return Decision(BURST_SECONDS / 4, sheddings, recent)


def _wait_after(earlier: Shedding | None, now: float) -> float:
    if earlier is None or (
        earlier.state is None and now - earlier.shed_at > _FORGIVEN_AFTER_SECONDS
    ):
        return _FIRST_WAIT_SECONDS
    return earlier.wait if earlier.state else min(earlier.wait * 4, _LONGEST_WAIT_SECONDS)


def _restore(
    decision: Decision,
    budget: float,
    now: float,
    known_rates: Mapping[str, float],
    loads: Mapping[str, float],
    prices: Mapping[str, Price],
    best: FunctionState,
) -> Decision:
    sheddings, total = dict(decision.sheddings), sum(loads.values())
    for name in sorted(
        decision.shed.keys() & known_rates.keys(), key=lambda n: (known_rates[n], n)
    ):
        shedding, load = sheddings[name], known_rates[name] * prices[name][best]
        total_after = total - loads.get(name, 0.0) + load
        if load > budget * _COOL_FUNCTION or total_after > budget * _RESTORE_UP_TO:
            sheddings[name] = replace(shedding, cool_since=None)
        elif shedding.cool_since is None:
            sheddings[name] = replace(shedding, cool_since=now)
        elif now - shedding.cool_since >= shedding.wait:
            sheddings[name], total = replace(shedding, state=None, cool_since=None), total_after
    return replace(decision, sheddings=sheddings)
