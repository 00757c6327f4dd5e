"""Tells which of the ranks' communicators, windows, files and groups are one and the same.

Two are if they were made by the same call on the same parent, or else if they have the same key.
Members are those that a rank has read from its library, or else they follow from the lineage.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Literal

from mpitrace.analysis.lineage import Shared, grid_colour, ranks_in
from mpitrace.profile.model import Rank
from mpitrace.profile.operations import SELF, WORLD, Communicator, Operation

__all__ = ["Communicators", "Shared"]

# Only the members of the group make these calls, so the parent does not number them.
_FROM_GROUP = ("MPI_Comm_create_group", "MPI_Comm_create_from_group")


class Communicators:
    """For the ranks of one job. Its time is linear in their communicators."""

    def __init__(self, ranks: Iterable[Rank]) -> None:
        self._ranks = {rank.rank: rank for rank in ranks if rank.rank is not None}
        self._shared: dict[Hashable, Shared] = {}
        self._places: dict[tuple[int, int], Shared] = {}
        self._repeats: defaultdict[Hashable, int] = defaultdict(int)
        # A generation at a time, since a child's members need all ranks' views of its parent.
        generations: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        for number, rank in self._ranks.items():
            depths: list[int] = []
            for index, view in enumerate(rank.communicators):
                depths.append(1 + max((depths[each] for each in _sources(view, index)), default=0))
                generations[depths[-1]].append((number, index))
        for depth in sorted(generations):
            self._add_generation(generations[depth])

    def of(self, rank: Rank, index: int | None) -> Shared | None:
        """None for one that cannot be recognized on any other rank."""
        if rank.rank is None or index is None:
            return None
        return self._places.get((rank.rank, index))

    def world_rank(self, rank: Rank, operation: Operation) -> int | Literal["any"] | None:
        """That of the operation's peer."""
        shared, peer = self.of(rank, operation.communicator), operation.peer
        if peer is None or peer == "any":
            return peer
        return shared.world_rank(peer) if shared else None

    def _add_generation(self, places: list[tuple[int, int]]) -> None:
        by_key = []
        for number, index in places:
            view = self._ranks[number].communicators[index]
            parent, group = self._lineage(number, index)
            if identity := self._identity_by_lineage(number, view, parent, group):
                self._add(identity, number, index, parent, group)
            elif view.key is not None:
                by_key.append((number, index, view))
        # Disjoint groups may share a key, so a view with no members joins the one with its rank.
        homes: dict[tuple[str | None, int], Hashable] = {}
        for number, index, view in sorted(by_key, key=lambda each: not each[2].members):
            identity = homes.get((view.key, number), (view.key,))
            if view.key == SELF:
                identity = (SELF, number)
            elif view.members and view.key != WORLD:
                identity = (view.key, view.members[0][0])
                if identity not in self._shared:
                    homes |= {(view.key, each): identity for each in ranks_in(view.members) or ()}
            self._add(identity, number, index, None, None)

    def _lineage(self, number: int, index: int) -> tuple[Shared | None, Shared | None]:
        origin = self._ranks[number].communicators[index].origin
        parent, group = (
            self._places.get((number, each)) if each is not None and each < index else None
            for each in ((origin.parent, origin.group) if origin else (None, None))
        )
        return parent, group

    def _identity_by_lineage(
        self, number: int, view: Communicator, parent: Shared | None, group: Shared | None
    ) -> Hashable | None:
        origin, made_by = view.origin, view.made_by
        if origin is None:
            return None
        if view.kind == "group":
            return made_by, parent, group, origin.numbers, view.members
        if made_by in _FROM_GROUP:
            # Which of several with the same members it is can be told only while none is freed.
            if not (group and group.members and view.handle is not None):
                return None
            kin = (parent, origin.colour, group.fingerprint)
            self._repeats[number, kin] += 1
            return kin, self._repeats[number, kin]
        if parent is None or origin.ordinal is None or made_by == "MPI_Intercomm_create":
            return None
        part: Hashable = None
        if made_by == "MPI_Comm_split":
            part = origin.colour
        elif made_by == "MPI_Comm_split_type" and origin.colour is not None:
            part = self._ranks[number].host
        elif made_by == "MPI_Cart_sub":
            part = grid_colour(parent, number, origin)
        elif made_by == "MPI_Comm_create" and group and group.members:
            part = group.members[0]
        if part is None and made_by in ("MPI_Comm_split_type", "MPI_Cart_sub", "MPI_Comm_create"):
            part = ("read", view.members[0][0]) if view.members else None
        return parent, origin.ordinal, part

    def _add(
        self,
        identity: Hashable,
        number: int,
        index: int,
        parent: Shared | None,
        group: Shared | None,
    ) -> None:
        view = self._ranks[number].communicators[index]
        if identity not in self._shared:
            self._shared[identity] = Shared(view, parent, group)
        shared = self._places[number, index] = self._shared[identity]
        shared.add_view(number, index, view)


def _sources(view: Communicator, index: int) -> list[int]:
    given = (view.origin.parent, view.origin.group) if view.origin else ()
    return [each for each in given if each is not None and each < index]
