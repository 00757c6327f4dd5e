"""Works out a communicator's members from the calls that made it, by the MPI standard's rules."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from mpitrace.profile.operations import SELF, WORLD, Communicator, Origin

Members = tuple[int, ...]

_MOST_MEMBERS = 1 << 22
_SPLITS = ("MPI_Comm_split", "MPI_Comm_split_type")
_SAME_MEMBERS = (
    "MPI_Comm_dup",
    "MPI_Comm_idup",
    "MPI_Comm_group",
    "MPI_Win_",
    "MPI_File_",
)


class Shared:
    """One communicator, window, file or group, with each seen rank's view of it."""

    def __init__(
        self, first: Communicator, parent: "Shared | None", group: "Shared | None"
    ) -> None:
        self.kind, self.key, self.name = first.kind, first.key, first.name
        self.made_by, self.made_at = first.made_by, first.made_at
        self.parent, self.group = parent, group
        self.origin = first.origin or Origin()
        self.views: dict[int, Communicator] = {}
        # The view's place among that rank's communicators.
        self.indices: dict[int, int] = {}
        # By ordinal, the ranks that are in one of the communicators which that call made from this.
        self.heirs: defaultdict[int | None, set[int]] = defaultdict(set)
        self.depth: int = 1 + max(parent.depth if parent else 0, group.depth if group else 0)
        # Of a Cartesian grid.
        self.shape: Members | None = _shape(self)
        self._read = first.members
        self._known_heirs: dict[int | None, bool] = {}

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name or self.key}>"

    def add_view(self, rank: int, index: int, view: Communicator) -> None:
        self.views[rank], self.indices[rank] = view, index
        self.name, self.made_at = self.name or view.name, self.made_at or view.made_at
        self._read = self._read or view.members
        if self.parent:
            self.parent.heirs[self.origin.ordinal].add(rank)

    @cached_property
    def members(self) -> Members | None:
        """World ranks, in the order of their ranks in it."""
        if self._read:
            return ranks_in(self._read)
        if self.key == SELF:
            return tuple(self.views)
        # From the oldest ancestor on, so that a long chain of duplicates needs no deep recursion.
        pending, ancestors = [self.parent, self.group], {}
        while pending:
            if (each := pending.pop()) and each not in ancestors and "members" not in vars(each):
                ancestors[each] = each.depth
                pending += [each.parent, each.group]
        for ancestor in sorted(ancestors, key=ancestors.__getitem__):
            _ = ancestor.members
        return _derived(self)

    @cached_property
    def positions(self) -> dict[int, int]:
        return {rank: position for position, rank in enumerate(self.members or ())}

    @cached_property
    def fingerprint(self) -> int:
        return hash(self.members)

    def world_rank(self, position: int) -> int | None:
        if self.members is None:
            return position if self.key == WORLD else None
        return self.members[position] if position < len(self.members) else None

    def knows_heirs(self, ordinal: int | None) -> bool:
        """Whether each member that is in none of those communicators was left out of them."""
        if ordinal not in self._known_heirs:
            self._known_heirs[ordinal] = ordinal is not None and all(
                rank in self.heirs[ordinal]
                or (rank in self.views and ordinal < self.views[rank].children_cover)
                for rank in self.members or ()
            )
        return self._known_heirs[ordinal]


def ranks_in(runs: Sequence[tuple[int, int, int]] | None) -> Members | None:
    if runs is None or sum(count for _, count, _ in runs) > _MOST_MEMBERS:
        return None
    return tuple(first + n * step for first, count, step in runs for n in range(count))


def grid_colour(grid: Shared, rank: int, origin: Origin) -> Members | None:
    """The rank's coordinates in the dimensions that MPI_Cart_sub drops."""
    remains, position = ranks_in(origin.numbers), grid.positions.get(rank)
    if remains is None or position is None or grid.shape is None or len(remains) != len(grid.shape):
        return None
    colour = []
    for length, is_kept in zip(reversed(grid.shape), reversed(remains), strict=True):
        position, coordinate = divmod(position, length)
        colour.append(0 if is_kept else coordinate)
    return tuple(colour)


def _shape(shared: Shared) -> Members | None:
    inherited = shared.parent.shape if shared.parent else None
    if shared.made_by not in ("MPI_Cart_create", "MPI_Cart_sub"):
        return inherited if (shared.made_by or "").startswith(_SAME_MEMBERS) else None
    numbers = ranks_in(shared.origin.numbers)
    if numbers is None or len(numbers) > 64:
        return None
    if shared.made_by == "MPI_Cart_create":
        return numbers if min(numbers, default=1) > 0 else None
    return inherited and tuple(n for n, is_kept in zip(inherited, numbers, strict=False) if is_kept)


def _derived(shared: Shared) -> Members | None:
    made_by, origin, parent = shared.made_by or "", shared.origin, shared.parent
    given = shared.group.members if shared.group else None
    if made_by in ("MPI_Comm_create_group", "MPI_Comm_create_from_group"):
        return given
    if parent is None or (inherited := parent.members) is None:
        return None
    if made_by.startswith(_SAME_MEMBERS):
        return inherited
    if made_by == "MPI_Comm_create":
        return given
    if made_by in _SPLITS:
        return _of_split(shared, parent)
    if made_by == "MPI_Cart_sub":
        return _of_subgrid(shared, parent, inherited)
    # No library that we know takes up the leave to reorder a grid, but some do for a graph.
    if made_by == "MPI_Cart_create":
        return None if shared.shape is None else inherited[: math.prod(shared.shape)]
    if "raph_create" in made_by:
        return None if origin.order else inherited[: origin.colour]
    if made_by in _SET_OPERATIONS:
        return None if given is None else _SET_OPERATIONS[made_by](inherited, given)
    numbers = ranks_in(origin.numbers) if made_by.startswith("MPI_Group_") else None
    if numbers is None or not all(0 <= each < len(inherited) for each in numbers):
        return None
    chosen = tuple(inherited[each] for each in numbers)
    return chosen if made_by.endswith("incl") else _without(inherited, chosen)


def _of_split(shared: Shared, parent: Shared) -> Members | None:
    if shared.origin.colour is None or not parent.knows_heirs(shared.origin.ordinal):
        return None
    order = {
        rank: ((view.origin and view.origin.order) or 0, parent.positions.get(rank, 0))
        for rank, view in shared.views.items()
    }
    return tuple(sorted(order, key=order.__getitem__))


def _of_subgrid(shared: Shared, grid: Shared, inherited: Members) -> Members | None:
    seen, remains = next(iter(shared.views)), ranks_in(shared.origin.numbers)
    colour = grid_colour(grid, seen, shared.origin)
    if colour is None or remains is None or grid.shape is None:
        return None
    if math.prod(grid.shape) != len(inherited):
        return None
    positions = [0]
    for length, is_kept, fixed in zip(grid.shape, remains, reversed(colour), strict=True):
        choices = range(length) if is_kept else (fixed,)
        positions = [position * length + each for position in positions for each in choices]
    return tuple(inherited[position] for position in positions)


def _without(members: Members, others: Members) -> Members:
    dropped = set(others)
    return tuple(each for each in members if each not in dropped)


_SET_OPERATIONS: dict[str, Callable[[Members, Members], Members]] = {
    "MPI_Group_union": lambda first, second: first + _without(second, first),
    "MPI_Group_intersection": lambda first, second: _without(first, _without(first, second)),
    "MPI_Group_difference": _without,
}
