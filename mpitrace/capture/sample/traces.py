"""Sampled stacks, which the ranks of a node share and which are named only when needed."""

from __future__ import annotations

from weakref import WeakValueDictionary

from mpitrace.profile.values import ELIDED, Stack
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.stacks.tail_calls import with_tail_calls
from mpitrace.stacks.unwinder import Place, Unwinder

# Innermost first. None stands for frames that are left out.
_Places = tuple[Place | None, ...]

_MAX_KNOWN_PLACES = 65_536
_MANY_TRACES = 16_384


class Trace:
    """`program` indexes the call's site or, outside MPI, the program's innermost frame."""

    __slots__ = ("__weakref__", "_stack", "_unnamed", "function", "places", "program", "table")

    def __init__(self, table: Traces, places: _Places, program: int, function: int) -> None:
        self.table = table
        self.places = places
        self.program = program
        # The offset at which the function of that frame starts.
        self.function = function
        self._stack: Stack | None = None
        self._unnamed: tuple[Place, ...] = ()

    @property
    def site(self) -> Place | None:
        return self.places[self.program]

    def coarse(self) -> Trace:
        """Without the place within the program's function."""
        site, program = self.site, self.program
        start = site and Place(site.module, self.function)
        places = (*self.places[:program], start, *self.places[program + 1 :])
        return self.table.intern(places, program, self.function)

    def coarser(self) -> Trace | None:
        """The next step in giving up detail: first the line, and then one function at a time."""
        if (coarse := self.coarse()) is not self:
            return coarse
        callers = self.places[self.program + 1 :]
        if not (callers and callers[0]):
            return None
        return self.table.intern((None, *callers), 1, callers[0].offset)

    def stack(self, is_hot: bool) -> Stack:
        """With the names that have arrived so far."""
        symbolizer = self.table.symbolizer
        site = self.site
        # With no line to show, one address serves for all of a function, and for every rank.
        if is_hot and site and site.offset != self.function and not symbolizer.locate(*site).line:
            return self.coarse().stack(is_hot)
        if self._stack is None or any(symbolizer.locate(*at).owner for at in self._unnamed):
            named = [symbolizer.frames(*place) if place else (ELIDED,) for place in self.places]
            pairs = zip(self.places, named, strict=True)
            self._unnamed = tuple(at for at, frames in pairs if at and not frames[-1].owner)
            self._stack = Stack(frame for frames in with_tail_calls(named) for frame in frames)
        return self._stack


class Traces:
    """Keeps one copy of each trace, for as long as something refers to it."""

    def __init__(self, unwinder: Unwinder, symbolizer: Symbolizer) -> None:
        self.symbolizer = symbolizer
        self._unwinder = unwinder
        self._by_places: WeakValueDictionary[tuple[_Places, int], Trace] = WeakValueDictionary()
        self._by_text: WeakValueDictionary[int, Trace] = WeakValueDictionary()
        self._places: dict[str, Place | None] = {}

    @property
    def is_crowded(self) -> bool:
        return len(self._by_places) > _MANY_TRACES

    def parse(self, program: str, function: str, places: str) -> Trace | None:
        """From the fields of native/unwind/tally.h."""
        if not places:
            return None
        key = hash((program, places))
        trace = self._by_text.get(key)
        if trace is None:
            parsed = tuple([self._places.get(word) or self._place(word) for word in places.split()])
            trace = self._by_text[key] = self.intern(parsed, int(program), int(function))
        return trace

    def intern(self, places: _Places, program: int, function: int) -> Trace:
        trace = self._by_places.get((places, program))
        if trace is None:
            trace = self._by_places[places, program] = Trace(self, places, program, function)
            if site := trace.site:
                self.symbolizer.locate(site.module, function)
        return trace

    def forget_numbers(self) -> None:
        """A new helper numbers its modules anew."""
        self._by_text.clear()
        self._places.clear()

    def _place(self, word: str) -> Place | None:
        if len(self._places) >= _MAX_KNOWN_PLACES:
            self._places.clear()
        place = self._places[word] = self._unwinder.place(*word.split(":"))
        # Asked for now, the name is there by the time that the rank ends.
        self._unwinder.locate(place)
        return place
