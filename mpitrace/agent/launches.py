"""The launches that the agent serves, from their first rank until they expire."""

from collections.abc import Iterable
from dataclasses import dataclass

from mpitrace.capture.processes import MAX_RANKS
from mpitrace.target.process import RankProcess


@dataclass(slots=True)
class _Launch:
    uid: int
    ranks: int = 0
    finished_at: float | None = None


class Launches:
    """Finished launches go early, once scraped, while more than `room` ranks are served."""

    def __init__(self, keep_seconds: float, room: int) -> None:
        self._keep_seconds = keep_seconds
        self._room = room
        self._launches: dict[str, _Launch] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._launches

    def admit(self, process: RankProcess) -> bool:
        """Ended ranks stay while their launch runs, so one launch may have only so many."""
        launch = self._launches.setdefault(process.identity.launch, _Launch(process.uid))
        # The finder keeps users' launches apart, but remembers only so many of their names.
        if launch.ranks >= MAX_RANKS or launch.uid != process.uid:
            return False
        launch.ranks += 1
        launch.finished_at = None
        return True

    def finish(self, live: Iterable[RankProcess], now: float) -> dict[str, int]:
        """The launches that have just lost their last rank, and whose they are."""
        running = {process.identity.launch for process in live}
        finished = {}
        for name, launch in self._launches.items():
            if launch.finished_at is None and name not in running:
                launch.finished_at = now
                finished[name] = launch.uid
        return finished

    def expire(self, now: float, scraped_at: float) -> list[str]:
        """Forgets launches, the oldest first, and returns their names."""
        finished = sorted(
            (launch.finished_at, name)
            for name, launch in self._launches.items()
            if launch.finished_at is not None
        )
        served = sum(launch.ranks for launch in self._launches.values())
        idle = sum(self._launches[name].ranks for _, name in finished)
        expired = []
        for finished_at, name in finished:
            is_in_the_way = idle > MAX_RANKS or (served > self._room and scraped_at > finished_at)
            if now - finished_at < self._keep_seconds and not is_in_the_way:
                break
            ranks = self._launches.pop(name).ranks
            served, idle = served - ranks, idle - ranks
            expired.append(name)
        return expired
