"""Turns the flight recorder's communicators, windows, files and groups into the model's."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from mpitrace.capture.recorder.table import LAYOUT
from mpitrace.capture.recorder.words import Words
from mpitrace.capture.records import Records
from mpitrace.profile.operations import SELF, WORLD, Communicator, Origin
from mpitrace.profile.values import Location

Amount = Literal["few", "no_groups", "all"]

_KINDS: tuple[Literal["communicator", "window", "file", "group"], ...] = (
    "communicator",
    "window",
    "file",
    "group",
)
_GROUP = LAYOUT.constants["MPITRACE_OBJECT_GROUP"]
_TURN = LAYOUT.constants["MPITRACE_TURN_SEQUENCE"]
_NO_ORDINAL = 2**32 - 1
_LARGEST = 2**63 - 1
_FEW = 4
_BUSIEST = 16
_LONGEST_KEY = 80
_WITH_COLOUR = (
    "MPI_Comm_split",
    "MPI_Comm_split_type",
    "MPI_Comm_create_group",
    "MPI_Graph_create",
)


class _Object(NamedTuple):
    made_at: int
    id: int
    kind: int
    is_freed: int
    handle: int
    collectives: int
    return_address: int
    function: int
    parent: int
    group: int
    ordinal: int
    colour: int
    order: int
    children: int
    forgotten: int
    run_count: int
    turn_count: int
    turns_cover: int


class Objects:
    """`index` leads from an object's id to its place in the list, which is after its parents'.

    `timed` are the ids that the rank's sample of collectives refers to.
    """

    def __init__(self, records: Records, amount: Amount, timed: set[int]) -> None:
        rows = (_Object._make(row) for row in records[list(_Object._fields)].tolist())
        found = sorted((row, at) for at, row in enumerate(rows) if row.id and row.kind <= _GROUP)
        self._records = records
        self._all = {row.id: (row, at) for row, at in found}
        wanted = [row.id for row, _ in found if row.kind != _GROUP or amount == "all"]
        if amount == "few":
            # Other ranks may have timed a communicator on which this one never had to wait.
            busiest = sorted(wanted, key=lambda each: -self._all[each][0].collectives)
            wanted = [each for each in wanted if not self._all[each][0].is_freed][:_FEW]
            wanted += [*timed, *busiest[:_BUSIEST]] if timed else []
        kept = set(wanted)
        for row, _ in reversed(found):
            if row.id in kept:
                kept |= {row.parent, row.group}
        self.index = {each: n for n, each in enumerate(each for each in self._all if each in kept)}

    def is_freed(self, object_id: int) -> bool:
        return object_id not in self._all or bool(self._all[object_id][0].is_freed)

    def communicators(
        self,
        words: Words,
        world_size: int | None,
        names: Sequence[str],
        locate: Callable[[int], Location],
        channels: Mapping[int, int],
    ) -> tuple[Communicator, ...]:
        """`channels` leads from a channel's number to its place in the flight record."""
        covers = self._children_covers()
        result: list[Communicator] = []
        for object_id in self.index:
            row, at = self._all[object_id]
            record = self._records[at]
            name = record["name"].tobytes().partition(b"\0")[0].decode(errors="replace")
            made_by = names[row.function] if row.made_at and row.function < len(names) else None
            origin = self._origin(row, at, made_by, words) if made_by else None
            if origin:
                key = _key(result, origin, made_by)
            else:
                key = next((each for each in (WORLD, SELF) if words.name(row.handle) == each), None)
            is_world = key == WORLD or (row.kind == _GROUP and name == "mpi://WORLD")
            # Calls may have been made on one that was not seen being made, before it found room.
            is_counted = row.kind != _GROUP and (origin or key)
            turns, turns_cover = _turns(row, record["turns"].tolist(), channels)
            result.append(
                Communicator(
                    kind=_KINDS[row.kind],
                    key=key,
                    name=key if key in (WORLD, SELF) else name or None,
                    members=((0, world_size, 1),) if is_world and world_size else None,
                    made_by=made_by,
                    made_at=locate(row.return_address) if row.return_address else None,
                    collectives=min(row.collectives, _LARGEST) if is_counted else None,
                    handle=None if row.is_freed or row.handle > _LARGEST else row.handle,
                    origin=origin,
                    children_cover=covers[object_id],
                    turns=turns,
                    turns_cover=turns_cover,
                )
            )
        return tuple(result)

    def _children_covers(self) -> dict[int, int]:
        rows = [row for row, _ in self._all.values()]
        covers = {row.id: min(row.children, (row.forgotten - 1) % 2**32) for row in rows}
        for row in rows:
            if row.id not in self.index and row.parent in covers:
                covers[row.parent] = min(covers[row.parent], row.ordinal)
        return covers

    def _origin(self, row: _Object, at: int, made_by: str, words: Words) -> Origin:
        own = self.index[row.id]
        parent, group = (self.index.get(each, own) for each in (row.parent, row.group))
        runs = self._records[at]["runs"]
        colour = row.colour if made_by in _WITH_COLOUR else None
        if made_by == "MPI_Comm_split_type":
            colour = 0 if words.is_constant("COMM_TYPE_SHARED", row.colour) else None
        return Origin(
            parent=parent if parent < own else None,
            group=group if group < own else None,
            ordinal=None if row.ordinal == _NO_ORDINAL else row.ordinal,
            colour=colour,
            order=row.order,
            numbers=tuple(runs[: row.run_count].tolist()) if row.run_count <= len(runs) else None,
        )


def _key(earlier: Sequence[Communicator], origin: Origin, made_by: str | None) -> str | None:
    parent = None if origin.parent is None else earlier[origin.parent].key
    if parent is None or origin.ordinal is None or made_by == "MPI_Intercomm_create":
        return None
    if len(parent) > _LONGEST_KEY:
        parent = f"{WORLD}/{hashlib.sha256(parent.encode()).hexdigest()[:16]}"
    return f"{parent}/{origin.ordinal}" + (f":{origin.colour}" * (made_by == "MPI_Comm_split"))


def _turns(
    row: _Object, packed: list[int], channels: Mapping[int, int]
) -> tuple[tuple[tuple[int, int], ...], int]:
    turns: list[tuple[int, int]] = []
    for turn in packed[: row.turn_count]:
        sequence, number = divmod(turn, _TURN)
        if number not in channels:
            return tuple(turns), sequence
        turns.append((sequence, channels[number]))
    return tuple(turns), min(row.turns_cover or row.collectives, _LARGEST) if turns else 0
