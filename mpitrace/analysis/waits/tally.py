"""What the counts of calls alone say about messages, for ranks with no flight record."""

import re
from functools import cached_property

from mpitrace.analysis.waits.calls import Calls
from mpitrace.analysis.workload import misses_calls
from mpitrace.profile.model import Rank

_PLAIN_SENDS = re.compile(r"MPI_(S|[SR]s)end(_c)?")
# Their data can be on its way after they have returned, even that of a blocking send.
SENDS = re.compile(r"MPIX?_(.*[sS]end.*|Start.*)")
# These leave a receive posted.
EARLY_RECEIVES = re.compile(r"MPIX?_(Im?recv|I?[mM]probe|Isendrecv|Stream_irecv|Start).*")
# These give a request that can complete with no receive of this rank.
_OTHER_REQUESTS = re.compile(
    r"MPIX?_(I(?!nit|nter|m?recv|m?probe).*|R(put|get|accumulate).*|File_i.*|Comm_idup.*)"
)
# These make a communicator of only some of the ranks.
_SUBSETS = re.compile(r"MPIX?_(Comm_(split|create|shrink)|Intercomm_|Cart_|(Dist_g|G)raph_).*")


class Tally:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    @cached_property
    def is_whole(self) -> bool:
        """Whether every call of every rank was counted."""
        return not self._calls.has_unseen and all(map(is_fully_counted, self._calls.ranks.values()))

    @cached_property
    def has_subsets(self) -> bool:
        return any(count(rank, _SUBSETS) for rank in self._calls.ranks.values())

    @cached_property
    def has_only_received(self) -> bool:
        """Whether every request of the job is a receive, for which nothing was ever sent."""
        return self.is_whole and not any(
            count(rank, SENDS) or count(rank, _OTHER_REQUESTS)
            for rank in self._calls.ranks.values()
        )

    @cached_property
    def has_received_all(self) -> bool:
        """Whether the job has used only plain sends and receives, and as many of each returned."""
        if not self.is_whole:
            return False
        balance = 0
        for activity in self._calls.activities.values():
            for name, stats in activity.rank.functions.items():
                returned = (stats.calls or 0) - (name == activity.function)
                if _PLAIN_SENDS.fullmatch(name):
                    balance += returned
                elif name.removesuffix("_c") == "MPI_Recv":
                    balance -= returned
                elif SENDS.fullmatch(name) or EARLY_RECEIVES.fullmatch(name):
                    return False
        return balance == 0


def addressees(rank: Rank) -> set[int] | None:
    """Every rank that it has sent to since its start, if `--messages` saw them all."""
    seen = rank.coverage
    if not (seen.from_start and seen.has_arguments):
        return None
    has_gaps = seen.undecoded or seen.unhooked or rank.unplaced_messages or misses_calls(rank)
    is_untranslated = any(peer.communicator for peer in rank.peers)
    return None if has_gaps or is_untranslated else {peer.rank for peer in rank.peers}


def was_seen_from_init(rank: Rank) -> bool:
    has_begun = "MPI_Init" in rank.functions or "MPI_Init_thread" in rank.functions
    return rank.coverage.from_start and has_begun


def is_fully_counted(rank: Rank) -> bool:
    return (
        was_seen_from_init(rank)
        and rank.coverage.patterns == ()
        and not rank.coverage.may_miss_calls
        and all(stats.calls_exact for stats in rank.functions.values())
    )


def count(rank: Rank, pattern: re.Pattern[str]) -> int:
    return sum(calls_of(rank, name) for name in rank.functions if pattern.fullmatch(name))


def calls_of(rank: Rank, name: str) -> int:
    """How often the rank has called the function, with the call in flight."""
    return (rank.functions[name].calls or 0) if name in rank.functions else 0
