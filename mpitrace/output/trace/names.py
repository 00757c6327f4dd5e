"""What a trace calls its ranks."""

from collections.abc import Sequence

from mpitrace.output.wording import printable
from mpitrace.profile.trace import Tally


class RankNames:
    """`17`, or `17/2` in the second launch, or `HOST:PID` if the number is unknown."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        self._tallies = tallies
        self._names: list[str] = []
        self.launches: dict[str, int] = {}

    def __getitem__(self, number: int) -> str:
        while len(self._names) <= number:
            track = self._tallies[len(self._names)].track
            if track.rank is None:
                self._names.append(printable(f"{track.host}:{track.pid}"))
                continue
            launch = self.launches.setdefault(track.launch, len(self.launches) + 1)
            self._names.append(f"{track.rank}/{launch}" if launch > 1 else str(track.rank))
        return self._names[number]
