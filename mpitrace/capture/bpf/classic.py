"""Attaches with perf events on tracefs uprobes, for kernels without `uprobe_multi`.

From Linux 5.4, one event holds all the probes of a link. Before, each probe needs its own.
"""

import errno
import itertools
import os
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from mpitrace.capture.bpf import links, syscall
from mpitrace.capture.bpf.addresses import AddressBook, Entry, TaggedPrograms, entries_for
from mpitrace.capture.bpf.attacher import KINDS, Attacher, Kind, ProbeSet
from mpitrace.capture.bpf.events import Demolition, Event, Scope, Shape, start_event
from mpitrace.capture.bpf.program import LAYOUT, Program
from mpitrace.capture.bpf.tracefs import Tracefs, in_first_pid_namespace
from mpitrace.capture.bpf.watchdog import Link, Watchdog
from mpitrace.errors import BackendUnavailableError
from mpitrace.target.image import FileKey

_PEEK = LAYOUT.constants["MPITRACE_PROBE_PEEK"]
# Peeks come again and again, so small ones use one-probe events, which are kept for reuse.
_SMALL_PEEK = 32
# An unused event waits this long for another rank, which also keeps its end out of a swap's way.
_LINGER_SECONDS = 1.0

# The PID and the slot: a slot is not soon reused, though a PID may be.
_Process = tuple[int, int]


@dataclass(slots=True)
class _Membership:
    """The perf event that applies an event's probes to one process."""

    perf_event: Link
    links: int = 0


@dataclass(slots=True, eq=False)
class _EventLink:
    process: _Process
    kind: Kind
    events: list[Event] = field(default_factory=list)
    joined: list[Event] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)


class ClassicAttacher(Attacher):
    """Owns `tracefs`."""

    def __init__(
        self, expected_ranks: int, switches: Mapping[str, int], watchdog: Watchdog, tracefs: Tracefs
    ) -> None:
        self.probes_everything = tracefs.can_append()
        self.method = "appended uprobe events" if self.probes_everything else "one event per probe"
        # Only the PID that BPF sees can tell apart the ranks that share an event.
        self._shares = in_first_pid_namespace()
        defines = {**switches, "HAS_COOKIES": 0, "SHARES_EVENTS": self._shares}
        super().__init__(Program(expected_ranks, defines), watchdog)
        self._programs = {kind: TaggedPrograms(self.program, kind) for kind in KINDS}
        for programs in self._programs.values():
            programs.acquire(0)
        self._addresses = {kind: AddressBook(self.program, kind) for kind in KINDS[:2]}
        self._tracefs = tracefs
        self._demolition = Demolition(tracefs)
        self._serials = itertools.count()
        self._lock = threading.Lock()
        self._events: set[Event] = set()
        self._newest: dict[Shape, Event] = {}
        self._memberships: dict[tuple[Event, _Process], _Membership] = {}
        # Until it is closed, a link's events may still fire.
        self._links: set[_EventLink] = set()
        self._closed = threading.Event()
        self._reaper = threading.Thread(target=self._reap, name="reaper", daemon=True)
        self._reaper.start()

    def attach(self, probe_set: ProbeSet) -> Link:
        link = _EventLink((probe_set.pid, probe_set.slot), probe_set.kind)
        count = len(probe_set.offsets)
        is_peek = probe_set.kind == "entry" and (probe_set.probes["flags"] & _PEEK).all()
        is_small_peek = is_peek and count <= _SMALL_PEEK
        is_appended = self.probes_everything and not is_small_peek
        size = count if is_appended else 1
        scope = Scope(_file_key(probe_set), 0 if self._shares else probe_set.pid)
        try:
            with self._lock:
                self._links.add(link)
                syscall.allow_descriptors(512 + 2 * (len(self._events) + count // size))
                for first in range(0, count, size):
                    self._add(link, probe_set, scope, slice(first, first + size), is_appended)
                for event in link.events:
                    self._join(link, event)
        except OSError:
            self._release(link)
            raise
        return Link(lambda: self._release(link))

    def close(self) -> None:
        self._closing.shutdown()
        self._closed.set()
        self._reaper.join()
        self.watchdog.close()
        self._demolition.take_down(list(self._events))
        self._events.clear()
        self._tracefs.close()
        self.program.close()

    def _add(
        self, link: _EventLink, probe_set: ProbeSet, scope: Scope, part: slice, is_appended: bool
    ) -> None:
        shape = Shape(scope, tuple(probe_set.offsets[part]), probe_set.kind, is_appended)
        event = self._newest.get(shape)
        if event is None or self._would_fire_late(event, link.process):
            event = self._start(probe_set.file_fd, shape)
        event.users += 1
        link.events.append(event)
        if shape.kind == "return":
            return
        process, probes = probe_set.pid if self._shares else 0, probe_set.probes[part]
        entries = []
        for base in probe_set.bases:
            entries += entries_for(event.tag, process, [base + at for at in shape.offsets], probes)
        if shape.kind == "entry":
            # The entry for address 0 comes last and goes first: it says that the others are there.
            entries += entries_for(event.tag, process, [0], probes[:1])
        for entry in entries:
            self._addresses[shape.kind].add(*entry)
            link.entries.append(entry)

    def _would_fire_late(self, event: Event, process: _Process) -> bool:
        """`repeats` in calls.c needs a new link to fire before those that it replaces."""
        return event.shape.has_own_tag and any(
            other.shape.has_own_tag and other.serial > event.serial
            for link in self._links
            if link.process == process
            for other in link.events
        )

    def _start(self, file_fd: int, shape: Shape) -> Event:
        serial = next(self._serials)
        # One-probe events never overlap in a process, so they can do with one tag.
        holder = (serial,) if shape.has_own_tag else shape.scope.pid
        try:
            tag, program = self._programs[shape.kind].acquire(holder)
        except BackendUnavailableError as error:
            raise OSError(errno.ENOMEM, error.cause) from None
        try:
            started = start_event(self._tracefs, file_fd, shape, program)
        except OSError:
            self._programs[shape.kind].release(holder)
            raise
        event = self._newest[shape] = Event(shape, serial, *started, tag, holder)
        self._events.add(event)
        return event

    def _join(self, link: _EventLink, event: Event) -> None:
        key = event, link.process
        if key not in self._memberships:
            pid, slot = link.process
            perf_event = self.watchdog.open_link(slot, links.open_trace_event, [], event.id, pid)
            self._memberships[key] = _Membership(perf_event)
        self._memberships[key].links += 1
        link.joined.append(event)

    def _release(self, link: _EventLink) -> None:
        unused = []
        with self._lock:
            for event in link.joined:
                self._memberships[event, link.process].links -= 1
                if not self._memberships[event, link.process].links:
                    unused.append(self._memberships.pop((event, link.process)).perf_event)
        for perf_event in unused:
            perf_event.close()
        with self._lock:
            for entry in reversed(link.entries):
                self._addresses[link.kind].remove(*entry)
            for event in link.events:
                event.users, event.idle_since = event.users - 1, time.monotonic()
            self._links.discard(link)

    def _reap(self) -> None:
        while not self._closed.wait(_LINGER_SECONDS):
            with self._lock:
                expired = self._expired()
                self._events.difference_update(expired)
                for event in expired:
                    self._programs[event.shape.kind].release(event.tag_holder)
                    if self._newest.get(event.shape) is event:
                        del self._newest[event.shape]
            self._demolition.take_down(expired)

    def _expired(self) -> list[Event]:
        """A one-probe event is kept for as long as its file is probed at all."""
        cutoff = time.monotonic() - _LINGER_SECONDS
        idle = {event for event in self._events if not event.users and event.idle_since < cutoff}
        busy = {event.shape.scope for event in self._events - idle}
        return [event for event in idle if event.shape.is_appended or event.shape.scope not in busy]


def _file_key(probe_set: ProbeSet) -> FileKey:
    try:
        return FileKey.of(os.fstat(probe_set.file_fd))
    except PermissionError:
        # A container's FUSE mount tells root nothing, so its events serve one rank only.
        return FileKey(-probe_set.pid, probe_set.file_fd, probe_set.slot, 0)
