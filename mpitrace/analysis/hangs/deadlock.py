"""The ranks that nothing can release, and what every finding about them shares."""

from collections.abc import Sequence
from functools import cached_property

from mpitrace.analysis.activity import Activity, has_timeout
from mpitrace.analysis.finding import Unknown
from mpitrace.analysis.hangs.habits import Departure
from mpitrace.analysis.stall import Hang, Stall
from mpitrace.analysis.waits.knots import knots
from mpitrace.analysis.waits.model import Action, Certainty, Need
from mpitrace.analysis.waits.transfers import may_be_eager
from mpitrace.profile.model import Rank


class Knot:
    """The stuck part of the wait graph."""

    def __init__(self, stall: Stall, at_least: Certainty) -> None:
        self.stall, self.graph = stall, stall.graph
        stuck, ended = self.graph.stuck, self.graph.ended
        self.needs: dict[int, list[Need]] = {}
        for number, certainty in stuck.items():
            if certainty >= at_least:
                self.needs[number] = self.graph.needs_of(number)
        if at_least > Certainty.POSSIBLE:
            # A stuck rank may wait for free ones besides.
            held = self.needs.keys() | ended
            groups = {need.awaited for needs in self.needs.values() for need in needs}
            holding = {
                group
                for group in groups
                if (any if group.needs_all else all)(each in held for each in group.ranks)
            }
            for needs in self.needs.values():
                needs[:] = (each for each in needs if each.awaited in holding)

    @cached_property
    def core(self) -> dict[int, list[Need]]:
        """Without the ranks that only wait behind the others."""
        return {number: self.needs[number] for each in knots(self.needs) for number in each}

    @cached_property
    def dead_ends(self) -> list[Need]:
        """Messages that wait for a rank that has ended, or that is in a collective."""
        ended, core = self.graph.ended, self.core
        found = [need for needs in self.needs.values() for need in needs if need.peer in ended]
        gathered = {n for n, needs in core.items() if not any(each.is_pairwise for each in needs)}
        found += (need for needs in core.values() for need in needs if need.peer in gathered)
        return [each for each in found if each.is_pending] or found

    @cached_property
    def cycles(self) -> list[dict[int, list[Need]]]:
        """Sets of ranks that wait for each other's messages."""
        pairwise = {
            number: own
            for number, needs in self.core.items()
            if (own := [each for each in needs if each.is_pairwise])
        }
        return [
            {number: pairwise[number] for number in numbers}
            for numbers in knots(pairwise)
            if len(numbers) > 1 or any(each.peer in numbers for each in pairwise[numbers[0]])
        ]

    def activities(self, *numbers: int) -> list[Activity]:
        return [self.graph.calls.activities[number] for number in dict.fromkeys(numbers)]


class Deadlock(Hang, kw_only=True):
    """A hang that rests on no rank being able to make another call."""

    # The operations that show the cause.
    sides: Sequence[Action] = ()
    # Where a culprit left the order of calls that it had kept until then.
    departure: Departure | None = None
    # Ranks with another thread in a timed wait, after which it may make the missing call.
    may_wake: Sequence[Rank] = ()

    def __post_init__(self) -> None:
        stuck = self.stall.graph.stuck
        own = [stuck[each.number] for each in self.sides if each.number in stuck]
        certainty = max(own or stuck.values())
        if certainty < Certainty.PROVED or not self.proof:
            self.proof = "unmatched_calls" if Certainty.PROVED in stuck.values() else None
        unknowns: list[Unknown] = []
        if certainty == Certainty.POSSIBLE:
            self.confidence = "medium" if self.confidence == "high" else self.confidence
            unknowns = self._ways_out()
        self.unknowns = [*self.unknowns, *unknowns]
        super().__post_init__()

    @property
    def is_proved_at_once(self) -> bool:
        graph = self.stall.graph
        needs = (need for number in graph.stuck for need in graph.needs_of(number))
        return bool(self.proof) and not any(may_be_eager(need.action) for need in needs)

    def _ways_out(self) -> list[Unknown]:
        waiters, polling = self.stall.waiters, self.stall.of("polling")
        # A rank that called MPI_Init, and not MPI_Init_thread, calls MPI from one thread only.
        threaded = [each for each in waiters if "MPI_Init" not in each.rank.functions]
        self.may_wake = [
            each.rank
            for each in threaded
            if any(snapshot.timeout == "thread" for snapshot in each.snapshots)
        ]
        if self.may_wake:
            self.verdict, self.confidence = "inconclusive", "low"
        elif any(has_timeout(snapshot) for each in polling for snapshot in each.snapshots):
            self.verdict = "inconclusive"
        if polling:
            return ["poll_results"]
        has_others = any(each.has_thread_outside for each in threaded)
        return ["other_threads"] if has_others and not self.may_wake else []
