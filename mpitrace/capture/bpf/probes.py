"""The probes on one rank, and how they are changed without losing or repeating a call."""

import errno
import os
import struct
import time
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from mpitrace.capture.bpf.attacher import Attacher, Kind, ProbeSet
from mpitrace.capture.bpf.exits import description, exits_of
from mpitrace.capture.bpf.imports import Reach
from mpitrace.capture.bpf.links import ENOTSUPP
from mpitrace.capture.bpf.messages import arguments_read
from mpitrace.capture.bpf.program import EXIT, LAYOUT, PROBE
from mpitrace.capture.bpf.watchdog import Link
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import FunctionState
from mpitrace.profile.notes import Note
from mpitrace.profile.pauses import PCONTROL
from mpitrace.profile.selection import is_selected
from mpitrace.target import procfs
from mpitrace.target.catalogue import Function
from mpitrace.target.exits import Exits
from mpitrace.target.image import FileKey, Image, LoadedFile
from mpitrace.target.prologue import Point

_TIMED, _LIFECYCLE, _FORWARDS, _SINGLE_STEPPED, _PEEK, _INNER, _PCONTROL = (
    LAYOUT.constants[f"MPITRACE_PROBE_{name}"]
    for name in ("TIMED", "LIFECYCLE", "FORWARDS", "SINGLE_STEPPED", "PEEK", "INNER", "PCONTROL")
)
_NO_EXITS = Exits((), forwards=False)
_MAX_LIBRARIES = 8
# For each probe on each rank, the kernel visits every process that maps the library. Every function
# of 64 ranks took 4 s to attach and 10 s to detach, so past this only those in `Reach` are probed.
_FEW_RANKS = 16
_MAX_REFUSED = 8
_UNSUPPORTED_INSTRUCTION = (ENOTSUPP, errno.ENOEXEC)


# Has the arguments of a probe read, given its library, name, slot, function and variant, if it can.
Describe = Callable[[LoadedFile, str, tuple[int, int, int]], bool]
# How a call is seen to return, if at all.
Returns = Literal["exit", "return"] | None


class _Probe(NamedTuple):
    name: str
    point: Point
    entry_offset: int
    function: int
    variant: int
    flags: int
    has_arguments: bool
    exits: Exits = _NO_EXITS


@dataclass(slots=True)
class _Library:
    fd: int
    functions: list[Function]
    # Those that have no place for a probe yet, being out of the program's reach.
    unplaced: list[Function]
    probes: list[_Probe] = field(default_factory=list)
    links: dict[Kind, tuple[list[_Probe], Link | None]] = field(default_factory=dict)
    bases: frozenset[int] = frozenset()
    file: LoadedFile | None = None
    described: set[tuple[int, int]] = field(default_factory=set)


class RankProbes:
    def __init__(
        self,
        attacher: Attacher,
        image: Image,
        slot: int,
        patterns: Sequence[str],
        ranks: int,
        returns: Returns = "exit",
        describe: Describe | None = None,
        obeys_pcontrol: bool = False,
    ) -> None:
        # A function's number is its place in `names`, which only grows.
        self.names: list[str] = []
        self.single_stepped: set[str] = set()
        self.refused: set[str] = set()
        # Those that are only counted, because their exits are not known.
        self.untimed: set[str] = set()
        # Those that got a probe only after code that calls them was loaded.
        self.late: set[str] = set()
        # With `describe`, the probed functions whose arguments are read.
        self.decoded: set[str] = set()
        self._describe = describe
        self._obeys_pcontrol = obeys_pcontrol
        self._attacher = attacher
        self._image = image
        self.slot = slot
        self._patterns = patterns
        self._variants: dict[str, tuple[int, int]] = {}
        self._libraries: dict[FileKey, _Library] = {}
        self._generation = 0
        self.returns = returns
        # The kernel applies a uretprobe to all that trap at its place, whichever tracer set it.
        self._is_inner = returns != "return"
        self._probes_everything = attacher.probes_everything and ranks <= _FEW_RANKS
        self._reach = Reach(patterns)
        self._refused_exits: set[str] = set()

    @property
    def note(self) -> Note | None:
        """What the counts cannot cover."""
        return None if self._probes_everything else self._reach.note

    def number(self, name: str) -> int:
        return self._variants[name][0]

    def take_in_libraries(self) -> None:
        """Notes the MPI libraries that are new in the image; `apply` then probes them."""
        for file in self._image.libraries:
            if file.key in self._libraries or len(self._libraries) >= _MAX_LIBRARIES:
                continue
            functions = file.catalogue.functions if file.catalogue else ()
            wanted = [
                function
                for function in functions
                # Init and Finalize tell the rank's state, whatever is asked for.
                if function.name in LIFECYCLE_FUNCTIONS
                or is_selected(function.name, self._patterns)
                or self._is_obeyed(function.name)
            ]
            fd = procfs.open_mapping(self._image.pid, file.mapping)
            self._libraries[file.key] = _Library(fd, wanted, wanted)
        self._reach.extend(self._image)
        if not self._probes_everything:
            self._reach.extend_by_literals(self._image)
        for key, library in self._libraries.items():
            self._place_probes(library)
            files = [file for file in self._image.files if file.key == key]
            bases = {-file.offset_of(0) for file in files}
            if not bases <= library.bases:
                # It has been loaded again at another address, so its links are made anew.
                library.bases, library.file, library.described = frozenset(bases), files[0], set()
                library.links = {kind: ([], link) for kind, (_, link) in library.links.items()}
        if self.returns == "exit":
            self._find_exits()

    def apply(self, default: FunctionState, shed: Mapping[str, FunctionState]) -> None:
        """Makes the new links before it closes the old, so that no call goes unseen."""
        self._generation = (self._generation + 1) % 256
        for library in self._libraries.values():
            states = [
                (probe, state)
                for probe in library.probes
                if (state := shed.get(probe.name, default)) != "sampled"
            ]
            self._describe_new(library, [probe for probe, _ in states])
            retired: list[Link | None] = []
            try:
                # Returns go first: an entry must never wait for a return that cannot come.
                if self.returns:
                    timed = [p for p, state in states if state == "timed"]
                    timed = [p for p in timed if p.name not in self.untimed]
                    retired.append(self._replace_link(library, self.returns, timed))
                entries = [self._for_state(probe, state) for probe, state in states]
                retired.append(self._replace_link(library, "entry", entries))
            finally:
                self._attacher.close_soon(*retired)

    def forget_calls(self, names: Iterable[str]) -> None:
        """Before their returns are probed again: the next would end a call that is long over."""
        now = struct.pack("Q", time.monotonic_ns())
        for name in names:
            key = struct.pack("II", self.slot, self.number(name))
            self._attacher.program.restored_at.store_bytes(key, now)

    def forget_links(self) -> None:
        """After the watchdog has closed them. The next `apply` makes them anew."""
        for library in self._libraries.values():
            # At once, since the old kernels' events would otherwise take the rank for a member.
            for _, link in library.links.values():
                if link:
                    link.close()
            library.links.clear()

    def peek(self, names: Container[str]) -> list[Link | None]:
        """Probes that only count, for the caller to close."""
        links: list[Link | None] = []
        try:
            for library in self._libraries.values():
                probes = [
                    p._replace(flags=p.flags | _PEEK) for p in library.probes if p.name in names
                ]
                links.append(self._link(library, probes, "entry"))
        except OSError:
            self._attacher.close_soon(*links)
            raise
        return links

    def close(self) -> None:
        while self._libraries:
            _, library = self._libraries.popitem()
            self._attacher.close_soon(*(link for _, link in library.links.values()))
            os.close(library.fd)

    def _find_exits(self) -> None:
        """Only for what the program can reach: decoding a whole library takes up to a second."""
        untimed = set(self._refused_exits)
        for library in self._libraries.values():
            wanted = [
                function
                for function in library.functions
                if function.name in self._reach or (self._probes_everything and self._reach.note)
            ]
            found = exits_of(self._image.pid, library.file, wanted) if library.file else {}
            reached = {function.entry.offset for function in wanted}
            for index, probe in enumerate(library.probes):
                exits = found.get(probe.entry_offset) if probe.entry_offset in reached else None
                if exits:
                    library.probes[index] = probe._replace(exits=exits)
                else:
                    untimed.add(probe.name)
        self.untimed = untimed

    def _for_state(self, probe: _Probe, state: FunctionState) -> _Probe:
        if state != "timed" or probe.name in self.untimed:
            return probe
        return probe._replace(flags=probe.flags | _TIMED | _FORWARDS * probe.exits.forwards)

    def _replace_link(self, library: _Library, kind: Kind, wanted: list[_Probe]) -> Link | None:
        """Returns the link that is no longer needed."""
        attached, link = library.links.get(kind, ([], None))
        if wanted == attached and (wanted or not link):
            return None
        library.links[kind] = wanted, self._link(library, wanted, kind)
        return link

    def _place_probes(self, library: _Library) -> None:
        functions, library.unplaced = library.unplaced, []
        placed = len(library.probes)
        for function in functions:
            if not (self._probes_everything or function.name in self._reach):
                library.unplaced.append(function)
            elif point := self._inner_point(function) if self._is_inner else function.entry:
                library.probes.append(self._new_probe(function, point))
            elif not function.forwards:
                self.refused.add(function.name)
        # A library gets its bases after its first probes, so these come later.
        if library.bases:
            self.late.update(probe.name for probe in library.probes[placed:])

    def _is_obeyed(self, name: str) -> bool:
        return self._obeys_pcontrol and name == PCONTROL

    def _inner_point(self, function: Function) -> Point | None:
        point, needed = function.inner, arguments_read(function.name) if self._describe else None
        if self._is_obeyed(function.name):
            # Some libraries' is too short for any other place.
            points = point, point and point.earlier
            return next((at for at in points if at and 0 not in at.overwritten), function.entry)
        if point and point.earlier and needed and needed & point.overwritten:
            return point if needed & point.earlier.overwritten else point.earlier
        return point

    def _describe_new(self, library: _Library, probes: list[_Probe]) -> None:
        if not (self._describe and library.file):
            return
        for probe in probes:
            key = probe.function, probe.variant
            if probe.has_arguments and key not in library.described:
                library.described.add(key)
                if self._describe(library.file, probe.name, (self.slot, *key)):
                    self.decoded.add(probe.name)

    def _new_probe(self, function: Function, point: Point) -> _Probe:
        name = function.name
        if name not in self._variants:
            self._variants[name] = len(self.names), 0
            self.names.append(name)
        number, variant = self._variants[name]
        self._variants[name] = number, (variant + 1) % 256
        if point.single_stepped:
            self.single_stepped.add(name)
        flags = (
            _SINGLE_STEPPED * point.single_stepped
            | _LIFECYCLE * (name in LIFECYCLE_FUNCTIONS)
            | _FORWARDS * function.forwards
            | _INNER * self._is_inner
            | _PCONTROL * self._is_obeyed(name)
        )
        needed = arguments_read(name) if self._describe else None
        has_arguments = needed is not None and not needed & point.overwritten
        return _Probe(name, point, function.entry.offset, number, variant, flags, has_arguments)

    def _description(self, probe: _Probe) -> tuple[int, ...]:
        """The fields of a `mpitrace_probe`."""
        stack_words = probe.point.stack_words
        return self.slot, probe.function, self._generation, stack_words, probe.variant, probe.flags

    def _link(self, library: _Library, probes: list[_Probe], kind: Kind) -> Link | None:
        def attach(some: list[_Probe]) -> Link:
            if kind == "exit":
                rows = {point.offset: description(point) for p in some for point in p.exits.points}
            else:
                rows = {p.point.offset: self._description(p) for p in some}
            records = np.array(list(rows.values()), EXIT if kind == "exit" else PROBE)
            place = self._image.pid, self.slot, library.fd
            probe_set = ProbeSet(*place, list(rows), records, kind, list(library.bases))
            return self._attach_from_cache(probe_set, library.file)

        refused = self._refused_exits if kind == "exit" else self.refused
        probes = [p for p in probes if p.name not in refused and (p.exits.points or kind != "exit")]
        if not probes:
            return None
        self._image.check_owner()
        try:
            return attach(probes)
        except OSError as error:
            if error.errno not in _UNSUPPORTED_INSTRUCTION:
                raise
        # One instruction that the kernel cannot probe fails the whole link.
        idle = [probe._replace(flags=_PEEK) for probe in probes]
        refused.update(self._find_refused(attach, idle))
        self.untimed |= self._refused_exits
        accepted = [probe for probe in probes if probe.name not in refused]
        return attach(accepted) if accepted else None

    def _attach_from_cache(self, probe_set: ProbeSet, file: LoadedFile | None) -> Link:
        """On a mount that refuses root, only its user can bring evicted pages back."""
        try:
            return self._attacher.attach(probe_set)
        except OSError as error:
            if error.errno in _UNSUPPORTED_INSTRUCTION or not (file and file.key.is_of_copy):
                raise
        file.whole_copy(probe_set.pid).close()
        return self._attacher.attach(probe_set)

    def _find_refused(
        self, attach: Callable[[list[_Probe]], Link], probes: list[_Probe]
    ) -> list[str]:
        refused: list[str] = []
        groups = [probes]
        while groups:
            group = groups.pop()
            try:
                self._attacher.close_soon(attach(group))
            except OSError as error:
                if error.errno not in _UNSUPPORTED_INSTRUCTION or len(refused) >= _MAX_REFUSED:
                    raise
                if len(group) == 1:
                    refused.append(group[0].name)
                else:
                    groups += [group[: len(group) // 2], group[len(group) // 2 :]]
        return refused
