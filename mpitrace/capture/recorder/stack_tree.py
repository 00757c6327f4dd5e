"""The tree in which a table holds all its stacks. Each goes by the number of its innermost node."""

from collections.abc import Callable, Sequence

from mpitrace.capture.recorder.table import LAYOUT, Table
from mpitrace.profile.values import ELIDED, MAX_STACK_FRAMES, Location, Stack
from mpitrace.stacks.python import python_frame
from mpitrace.stacks.tail_calls import with_tail_calls

_NATIVE = LAYOUT.constants["MPITRACE_NODE_NATIVE"]
_PYTHON = LAYOUT.constants["MPITRACE_NODE_PYTHON"]
_GAP = (LAYOUT.constants["MPITRACE_NODE_GAP"], 0)
_LAST_LINE = 2**31 - 1

# A node's kind and its place.
_Place = tuple[int, int]


class StackTree:
    """`frames` names an address inside an instruction. Any number may be asked for."""

    def __init__(self, table: Table, frames: Callable[[int], Sequence[Location]]) -> None:
        self._nodes: list[tuple[int, int, int]] = table.array("path_nodes").tolist()
        self._python = table.array("python_places")
        self._frames = frames
        self._places: dict[int, tuple[_Place, ...]] = {}
        self._named: dict[_Place, Sequence[Location]] = {}

    def stack(self, number: int) -> Stack | None:
        named = [self._name(place) for place in self.places(number)]
        frames = [frame for part in with_tail_calls(named) for frame in part]
        return Stack(frames) if frames else None

    def places(self, number: int) -> tuple[_Place, ...]:
        """Innermost first."""
        if number not in self._places:
            places: list[_Place] = []
            node = number if number <= len(self._nodes) else 0
            while node:
                place, caller, kind = self._nodes[node - 1]
                places.append((kind, place))
                if caller >= node or len(places) > 2 * MAX_STACK_FRAMES:
                    places.append(_GAP)
                    break
                node = caller
            self._places[number] = tuple(places)
        return self._places[number]

    def part_before_cut(self, number: int) -> tuple[_Place, ...]:
        """Empty for a stack that reaches its thread's start."""
        places = self.places(number)
        return places[:-1] if places[-1:] == (_GAP,) else ()

    def position(self, number: int) -> tuple[int, ...]:
        """Sorts the stacks of one caller together, in the order of their code."""
        if not 0 < number <= len(self._nodes):
            return ()
        place, caller, kind = self._nodes[number - 1]
        return caller, kind, place

    def _name(self, place: _Place) -> Sequence[Location]:
        if place not in self._named:
            kind, value = place
            if kind == _NATIVE:
                self._named[place] = self._frames(value)
            elif kind == _PYTHON and value < len(self._python):
                line, *texts = self._python[value].item()
                function, file = (t.tobytes().partition(b"\0")[0] for t in texts)
                frame = python_frame(
                    function.decode(errors="replace"),
                    file.decode(errors="replace"),
                    min(line, _LAST_LINE),
                )
                self._named[place] = (frame,)
            else:
                self._named[place] = (ELIDED,)
        return self._named[place]
