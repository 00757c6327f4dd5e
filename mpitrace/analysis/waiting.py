"""Time in synchronising collectives: how much of it is waiting, and for whom."""

import math
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass(slots=True)
class Lateness:
    """Of one rank, where it came last."""

    # The other ranks' waiting for it, summed.
    caused_seconds: float = 0.0
    # The part of that for which it had itself been kept in other MPI calls.
    passed_on_seconds: float = 0.0
    # By how long it was late in all, without that part.
    delay_seconds: float = 0.0

    @property
    def own_seconds(self) -> float:
        return self.caused_seconds - self.passed_on_seconds

    def add(self, other: "Lateness", scale: float = 1.0) -> None:
        self.caused_seconds += other.caused_seconds * scale
        self.passed_on_seconds += other.passed_on_seconds * scale
        self.delay_seconds += other.delay_seconds * scale


@dataclass(slots=True)
class Waiting:
    """Sums over ranks."""

    seconds: float = 0.0
    waiting_seconds: float = 0.0
    # By world rank.
    last: defaultdict[int, Lateness] = field(default_factory=lambda: defaultdict(Lateness))

    @property
    def transfer_seconds(self) -> float:
        return max(self.seconds - self.waiting_seconds, 0.0)

    def latest(self) -> list[tuple[int, Lateness]]:
        """Those that are most at fault first."""
        return sorted(self.last.items(), key=lambda each: (-each[1].own_seconds, each[0]))

    def add(self, other: "Waiting", seconds: float, most_waiting: float = math.inf) -> None:
        """Adds `seconds`, in the other's proportions as far as `most_waiting` allows."""
        scale = seconds / other.seconds
        if other.waiting_seconds * scale > most_waiting:
            scale = most_waiting / other.waiting_seconds
        self.seconds += seconds
        self.waiting_seconds += other.waiting_seconds * scale
        for number, lateness in other.last.items():
            self.last[number].add(lateness, scale)
