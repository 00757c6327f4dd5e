"""The stacks of a job's ranks, merged where they are alike."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from mpitrace.analysis.activity import snapshots_of
from mpitrace.analysis.places import calling_frames, own_indices, trimmed
from mpitrace.profile.model import Call, Job, Rank
from mpitrace.profile.owners import owner_of
from mpitrace.profile.values import ELIDED, Location, Stack, line_key

# Why a rank is not in the tree. `unreadable` was tried, and `not_taken` never was.
Absence = Literal["finalized", "unreadable", "not_taken"]

_MPI_NAME = re.compile(r"P?(MPIX?_[A-Z][a-z_0-9]+)")
# A place stands out if it has at most this share of the ranks, or one rank alone.
_FEW = 0.25
_ODD_PLACES = 3
# And if no other place has this many times fewer.
_FAR_FEWER = 8


class Position(NamedTuple):
    """Where a thread is."""

    # Outermost first. The MPI call, if any, is one frame whose owner is `mpi`.
    frames: tuple[Location, ...]
    # The last frame is running, so its line is one of many that it passes through.
    is_running: bool = False


@dataclass(eq=False, slots=True)
class Branch:
    frame: Location
    parent: "Branch | None" = None
    # With a thread in this frame or below it, in the job's order.
    ranks: list[Rank] = field(default_factory=list)
    # With a thread whose stack ends here.
    ending: list[Rank] = field(default_factory=list)
    below: dict[object, "Branch"] = field(default_factory=dict)

    @property
    def children(self) -> list["Branch"]:
        """The fewest ranks first."""
        return sorted(self.below.values(), key=lambda branch: len(branch.ranks))

    @property
    def is_mpi_call(self) -> bool:
        return self.frame.owner == "mpi" and self.frame.module is None

    def lineage(self) -> list["Branch"]:
        """Innermost first, without the tree's root."""
        return [self, *self.parent.lineage()] if self.parent else []


@dataclass(frozen=True, slots=True)
class StackTree:
    job: Job
    # It has no frame of its own.
    root: Branch
    # The branches where stacks end, the fewest ranks first.
    ends: Sequence[Branch]
    absent: dict[Absence, list[Rank]]
    # Ranks with no stack, which are placed by the site of their call in flight.
    site_only: Sequence[Rank]
    # Those of the MPI library, and idle ones of OpenMP.
    helper_threads: int

    @property
    def odd(self) -> Sequence[Branch]:
        """The places of a small minority. It accuses no one: they may be the victims."""
        total = len(self.root.ranks)
        fewest = len(self.ends[0].ending) if self.ends else 0
        most = min(max(_FEW * total, 1), _FAR_FEWER * fewest)
        crowded = {end.frame.function for end in self.ends if len(end.ending) > most}
        few = [e for e in self.ends if len(e.ending) <= most and not _passes_through(e, crowded)]
        is_minority = 2 * len({id(rank) for end in few for rank in end.ending}) < total
        return few[:_ODD_PLACES] if is_minority else []


def stack_tree(job: Job) -> StackTree:
    root = Branch(Location())
    absent: defaultdict[Absence, list[Rank]] = defaultdict(list)
    site_only, helper_threads = [], 0
    ends: dict[Position, Branch] = {}
    for rank in job.ranks:
        if rank.state == "finalized":
            absent["finalized"].append(rank)
            continue
        positions = list(_positions(rank))
        helper_threads += sum(not thread.is_programs_own for thread in rank.threads)
        if not positions and (call := rank.current_call):
            site_only.append(rank)
            positions = [Position((ELIDED, *_position(Stack([call.location]), call).frames))]
        if not positions:
            was_tried = rank.inspection or any(note.code == "no_stack" for note in rank.notes)
            absent["unreadable" if was_tried else "not_taken"].append(rank)
        for position in positions:
            if (end := ends.get(position)) is None:
                end = ends[position] = _grow(root, position)
            _add(rank, end)
    ordered = sorted(dict.fromkeys(ends.values()), key=lambda end: len(end.ending))
    return StackTree(job, root, ordered, dict(absent), site_only, helper_threads)


def has_stacks(job: Job) -> bool:
    return any(next(_positions(rank), None) for rank in job.ranks if rank.state != "finalized")


def _passes_through(end: Branch, functions: set[str | None]) -> bool:
    """Whether it was only caught in `sin` or the like, under a function that the crowd runs too."""
    states = (each.state for rank in end.ending for each in snapshots_of(rank)[-1:])
    is_brief = owner_of(end.frame) == "runtime" and set(states) == {"running"}
    return is_brief and end.parent is not None and end.parent.frame.function in functions


def _add(rank: Rank, end: Branch) -> None:
    if not (end.ending and end.ending[-1] is rank):
        end.ending.append(rank)
    branch: Branch | None = end
    while branch and not (branch.ranks and branch.ranks[-1] is rank):
        branch.ranks.append(rank)
        branch = branch.parent


def _grow(branch: Branch, position: Position) -> Branch:
    for depth, frame in enumerate(position.frames, 1):
        is_running = position.is_running and depth == len(position.frames)
        key = (frame.module, frame.function) if is_running else (frame.function, *line_key(frame))
        if is_running:
            frame = replace(frame, offset=None)
        if key not in branch.below:
            branch.below[key] = Branch(frame, branch)
        branch = branch.below[key]
        if branch.frame.line != frame.line:
            branch.frame = replace(branch.frame, line=None)
    return branch


def _positions(rank: Rank) -> Iterator[Position]:
    own = [(each.stack, each.call) for each in rank.threads if each.stack and each.is_programs_own]
    if not own and (seen := rank.inspection) and seen.stack and seen.snapshots:
        # Older profiles have only the stack of the thread that stood for the rank.
        last = seen.snapshots[-1]
        own = [(Stack(seen.stack), Call(last.function, last.location) if last.function else None)]
    for stack, call in own:
        position = _position(stack, call and Call(call.function, call.location))
        if position.frames:
            yield position


@lru_cache(maxsize=4096)
def _position(stack: Stack, call: Call | None) -> Position:
    function = _mpi_function(stack.frames, call)
    shown = tuple(frame for frame in trimmed(stack, function) if frame != Location())
    if not own_indices(calling := calling_frames(stack, function)):
        # As in an interpreter that cannot be read, whose native frames are all that is known.
        shown = tuple(frame for frame in reversed(calling) if frame.function) or shown
    if not function:
        innermost = shown[-1] if shown else Location()
        return Position(shown, not innermost.line or innermost == stack.frames[0])
    callback = _callback(stack, function)
    return Position((*shown, Location(function=function, owner="mpi"), *callback), bool(callback))


def _mpi_function(frames: Sequence[Location], call: Call | None) -> str | None:
    """The stack decides, since a hook's `call` may be newer than it."""
    if call and any(line_key(frame) == line_key(call.location) for frame in frames):
        return call.function
    inside = [frame for frame in reversed(frames) if owner_of(frame) == "mpi"]
    for frame in inside:
        if match := _MPI_NAME.fullmatch(frame.function or ""):
            return match[1]
    if not inside:
        return None
    return call.function if call else inside[0].function or inside[0].module


def _callback(stack: Stack, function: str) -> list[Location]:
    """The program's own frames inside an MPI call, as of a reduction operator. Outermost first."""
    calling = calling_frames(stack, function)
    inside = stack.frames[: len(stack.frames) - len(calling)]
    # An MPI that is linked into the program has no module of its own to tell the two apart.
    own = {frame.module for frame in calling if owner_of(frame) == "user"}
    own -= {frame.module for frame in inside if owner_of(frame) == "mpi"}
    return [each for each in reversed(inside) if each.module in own and owner_of(each) == "user"]
