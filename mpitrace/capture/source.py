"""Where the ranks of a session come from: running processes, or the tables of a run."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from mpitrace.profile.model import Rank

if TYPE_CHECKING:
    from mpitrace.capture.surroundings.reader import SurroundingsReader


class RankReader(Protocol):
    """What a session asks of a backend, once that has taken a rank."""

    def tick(self) -> None:
        """Is called 10 to 20 times a second, so it must be cheap."""

    def read(self, keys: Container[Any], ended: Mapping[Any, int]) -> Mapping[Any, Rank]:
        """Its ranks among `keys`. `ended` gives, for each that exited, its last monotonic ns."""

    def remove(self, key: Any) -> None: ...

    def close(self) -> None: ...


# A rank as its source finds it. It has a `pid`, an `identity`, and the `key` that its backend uses.
FoundT = TypeVar("FoundT")


class Source(ABC, Generic[FoundT]):
    """Finds ranks, and gives each to a backend. `notify` gets lines for the user."""

    max_ranks = math.inf
    # Whether a search is quick enough to precede each reading, on whichever thread asks for it.
    is_searched_on_read = False
    # A source that has one adds its ranks to it, and the session does the rest.
    surroundings: "SurroundingsReader | None" = None

    def __init__(self, notify: Callable[[str], None]) -> None:
        self.notify = notify
        # Those that have been started, by name.
        self.backends: dict[str, RankReader] = {}

    @abstractmethod
    def find(self, is_urgent: bool) -> Sequence[FoundT]:
        """The ranks that are new. Unless it is urgent, a source may put that off."""

    @abstractmethod
    def attach(self, found: FoundT, expected_ranks: int) -> str:
        """Returns the name of the backend that has taken the rank."""

    @abstractmethod
    def is_running(self, found: FoundT, roughly: bool = False) -> bool:
        """A rough answer is cheap, and may take a zombie for alive."""

    @abstractmethod
    def await_symbols(self, is_last: bool = False) -> None:
        """Waits a while for the names of the call sites that have been read.

        At the last reading no rank needs attention, so it may wait longer.
        """

    def with_ending(self, found: FoundT, rank: Rank) -> Rank:
        """Adds what only the source knows of a rank that has ended. It is asked once."""
        return rank

    def was_rank(self, rank: Rank) -> bool:
        """Whether a process that has ended belongs in the profile."""
        return True

    def close(self) -> None:
        """Closes each backend, even if another fails to."""
        with contextlib.ExitStack() as stack:
            while self.backends:
                stack.callback(self.backends.popitem()[1].close)
