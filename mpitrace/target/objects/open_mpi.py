"""The objects of Open MPI 4 and 5. A handle is an object's address."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from mpitrace.profile.operations import SELF, WORLD, Communicator, as_runs
from mpitrace.target.handles import ABI, predefined
from mpitrace.target.memory import Memory
from mpitrace.target.objects import ob1, osc, romio
from mpitrace.target.objects.library import (
    MAX_COMMUNICATORS,
    MAX_EPOCHS,
    MAX_MEMBERS,
    MAX_UNEXPECTED,
    Constants,
    Epoch,
    Library,
    Message,
    Runs,
    Unexpected,
    checked,
    opened_on,
    unless_unreadable,
)
from mpitrace.target.objects.opal import Classes
from mpitrace.target.objects.open_mpi_requests import Requests
from mpitrace.target.objects.open_mpi_ucx import OpenMpiUcx
from mpitrace.target.objects.ucx import Ucx

# Arrays of all that there are.
COMMUNICATORS_SYMBOL, WINDOWS_SYMBOL = "ompi_mpi_communicators", "ompi_mpi_windows"


class _Layout(NamedTuple):
    """Of ompi_communicator_t."""

    has_name_inside: bool
    context_at: int
    # In Open MPI 5, one that comes from a session has this pair instead of a common context.
    extended_context_at: int | None
    flags_at: int
    group_at: int
    queues_at: int


_LAYOUTS = (_Layout(True, 224, None, 232, 248, 328), _Layout(False, 216, 168, 224, 264, 328))
_NAME_AT, _NAME_BYTES = 160, 64
_IS_INTER, _HAS_NAME, _HAS_COMMON_CONTEXT = 1, 2, 0x10000
_GROUP_SIZE_AT, _GROUP_MEMBERS_AT, _PROCESS_NAME_AT = 16, 32, 40
_WINDOW_GROUP_AT = 224
# From the end of a window, and of a file.
_MODULE_AT, _FILE_DATA_AT = -16, -8
_FILE_COMMUNICATOR_AT, _FILE_NAME_AT = 96, 104
# How far into a window's module or a file's data its own communicator is looked for.
_SEARCHED_WORDS = 128
_MADE_UP_NAME = re.compile(r"\w+ window [\d.]+")
_OPERATOR_NAME_AT = 16


class OpenMpi(Library):
    constants = Constants(ABI["OPEN_MPI_HANDLE_BYTES"], ABI["OPEN_MPI_ANY_SOURCE"], -1, -2, 1)

    def __init__(
        self,
        memory: Memory,
        world: int,
        symbols: Mapping[str, int],
        type_size_at: int,
        ucx: Ucx | None,
    ) -> None:
        self._memory, self._world, self._symbols = memory, world, symbols
        self._type_size_at, self._ucx = type_size_at, ucx
        self._classes = Classes(memory)
        self._communicators: dict[int, Communicator | None] = {}
        self._groups: dict[int, Runs | None] = {}

    def communicator(self, handle: int) -> Communicator | None:
        if handle not in self._communicators:
            found = unless_unreadable(self._read_communicator, handle)
            if handle == self._world:
                found = replace(found or Communicator(name=WORLD, handle=handle), key=WORLD)
            self._communicators[handle] = found
        return self._communicators[handle]

    def window(self, handle: int) -> Communicator | None:
        size = self._classes.size(handle, "ompi_win_t")
        if not (size and self._layout):
            return None
        group = self._memory.pointer(handle + _WINDOW_GROUP_AT)
        if not self._classes.size(group, "ompi_group_t"):
            return None
        own = self._pointed_to(
            self._find_own(group, self._memory.pointer(handle + size + _MODULE_AT))
        )
        name = self._memory.text(handle + _NAME_AT, _NAME_BYTES)
        window = opened_on("window", handle, own, None if _MADE_UP_NAME.fullmatch(name) else name)
        return replace(window, members=self._members(group))

    def file(self, handle: int) -> Communicator | None:
        size = self._classes.size(handle, "ompi_file_t")
        parent = size and self.communicator(self._memory.pointer(handle + _FILE_COMMUNICATOR_AT))
        if not (size and parent and parent.handle and self._layout):
            return None
        data = self._memory.pointer(handle + size + _FILE_DATA_AT)
        if at := unless_unreadable(romio.communicator_at, self._memory, self._memory.pointer(data)):
            data = at
        group = self._memory.pointer(parent.handle + self._layout.group_at)
        own = self._pointed_to(self._find_own(group, data, other_than=parent.handle))
        name = self._memory.text(self._memory.pointer(handle + _FILE_NAME_AT), romio.MAX_NAME_BYTES)
        return replace(opened_on("file", handle, own, name), members=parent.members)

    def group(self, handle: int) -> Communicator | None:
        members = self._members(handle) if self._classes.size(handle, "ompi_group_t") else None
        return Communicator("group", members=members, handle=handle) if members else None

    def is_idle(self, request: int) -> bool:
        return self._layout is not None and self._requests.is_idle(request)

    def request(self, handle: int) -> Message | None:
        return self._requests.read(handle) if self._layout else None

    def request_at(self, address: int) -> Message | None:
        return self._requests.find(address) if self._layout else None

    def type_size(self, handle: int) -> int | None:
        is_known = self._type_size_at and self._classes.size(handle, "opal_datatype_t")
        return self._memory.pointer(handle + self._type_size_at) if is_known else None

    def operator(self, handle: int) -> str | None:
        if not self._classes.size(handle, "ompi_op_t"):
            return None
        name = self._memory.text(handle + _OPERATOR_NAME_AT, _NAME_BYTES).replace("_OP_", "_")
        return name if name in predefined() else None

    def unexpected(self) -> Unexpected | None:
        if not self._layout or self._all is None:
            return None
        messages: list[Message] = []
        is_whole = True
        for handle in self._all:
            queues = self._memory.pointer(handle + self._layout.queues_at)
            found = ob1.unexpected(self._memory, self._classes, queues)
            if found is None and handle == self._world:
                worker = self._on_ucx.worker() if self._on_ucx else None
                return self._on_ucx.unexpected(worker) if self._on_ucx and worker else None
            is_whole &= found.covers == "all" if found else not queues
            for message in found.messages if found else ():
                messages.append(message._replace(communicator=self.communicator(handle)))
            if len(messages) > MAX_UNEXPECTED:
                return Unexpected(tuple(messages[:MAX_UNEXPECTED]), "nothing")
        return Unexpected(tuple(messages), "all" if is_whole else "nothing")

    def epochs(self) -> list[Epoch] | None:
        handles = self._listed(WINDOWS_SYMBOL, "ompi_win_t") if self._layout else None
        found: list[Epoch] = []
        # The first is MPI_WIN_NULL.
        for handle in (handles or ())[1:]:
            window, size = self.window(handle), self._classes.size(handle, "ompi_win_t") or 0
            module = self._memory.pointer(handle + size + _MODULE_AT)
            own_at = self._find_own(self._memory.pointer(handle + _WINDOW_GROUP_AT), module)
            if not (window and own_at) or len(found) > MAX_EPOCHS:
                return None
            epochs = osc.Window(self._memory, self._classes, window, self.group).epochs(
                module, own_at
            )
            if epochs is None:
                return None
            found += epochs
        return found if handles else None

    def has_sent(self, callees: Collection[str | None]) -> bool:
        # It starts the receive, makes a blocking send, and then waits.
        return "ompi_request_default_wait" in callees

    @cached_property
    def _requests(self) -> Requests:
        return Requests(self._memory, self._classes, self, self._on_ucx)

    @cached_property
    def _on_ucx(self) -> OpenMpiUcx | None:
        if not (self._ucx and self._layout):
            return None
        world = self._memory.pointer(self._world + self._layout.group_at)
        size = min(self._memory.integer(world + _GROUP_SIZE_AT), MAX_MEMBERS)
        processes = self._memory.array(self._memory.pointer(world + _GROUP_MEMBERS_AT), size, "Q")
        return OpenMpiUcx(self._ucx, self._memory, processes, self._with_context)

    def _with_context(self, context: int) -> Communicator | None:
        handle = self._by_context.get(context)
        return self.communicator(handle) if handle else None

    @cached_property
    def _by_context(self) -> dict[int, int]:
        at = self._layout.context_at if self._layout else 0
        return {self._memory.integer(handle + at): handle for handle in self._all or ()}

    @cached_property
    def _all(self) -> list[int] | None:
        return self._listed(COMMUNICATORS_SYMBOL, "ompi_communicator_t")

    def _listed(self, symbol: str, name: str) -> list[int] | None:
        table = self._symbols.get(symbol)
        slots = self._classes.pointers(table, MAX_COMMUNICATORS) if table else None
        return (
            None if slots is None else [at for at in slots if at and self._classes.size(at, name)]
        )

    @cached_property
    def _layout(self) -> _Layout | None:
        """The one by which the first two communicators are MPI_COMM_WORLD and MPI_COMM_SELF."""
        return next((each for each in _LAYOUTS if unless_unreadable(self._fits, each)), None)

    def _fits(self, layout: _Layout) -> bool:
        if not self._all or len(self._all) < 2 or self._all[0] != self._world:
            return False
        for context, handle in enumerate(self._all[:2]):
            group, remote = self._memory.array(handle + layout.group_at, 2, "Q")
            if group != remote or not self._classes.size(group, "ompi_group_t"):
                return False
            if self._memory.integer(handle + layout.context_at) != context:
                return False
        return self._memory.integer(group + _GROUP_SIZE_AT) == 1

    def _read_communicator(self, handle: int) -> Communicator | None:
        if not self._classes.size(handle, "ompi_communicator_t"):
            return None
        layout, memory = self._layout, self._memory
        if not layout:
            return Communicator(handle=handle)
        flags, name = memory.integer(handle + layout.flags_at), None
        if flags & _HAS_NAME:
            at = handle + _NAME_AT
            name = memory.text(at if layout.has_name_inside else memory.pointer(at), _NAME_BYTES)
        if flags & _IS_INTER:
            # Its peers are ranks of the other group, which the model has no place for.
            return Communicator(name=name or None, handle=handle)
        context = str(memory.integer(handle + layout.context_at))
        if layout.extended_context_at and not flags & _HAS_COMMON_CONTEXT:
            context = ".".join(map(str, memory.array(handle + layout.extended_context_at, 2, "Q")))
        members = unless_unreadable(self._members, memory.pointer(handle + layout.group_at))
        key = SELF if context == "1" else f"context:{context}"
        return Communicator(key=key, name=name or None, members=members, handle=handle)

    def _members(self, group: int) -> Runs | None:
        if group not in self._groups:
            self._groups[group] = self._read_members(group)
        return self._groups[group]

    def _read_members(self, group: int) -> Runs | None:
        if not self._layout:
            return None
        world = self._memory.pointer(self._world + self._layout.group_at)
        size = self._memory.integer(world + _GROUP_SIZE_AT)
        if not 0 < size <= MAX_MEMBERS:
            return None
        if group == world:
            return ((0, size, 1),)
        ((job, last),) = self._processes(world, size - 1, 1)
        count = self._memory.integer(group + _GROUP_SIZE_AT)
        if last != size - 1 or not 0 < count <= size:
            return None
        members = list(self._processes(group, 0, count))
        if any(other != job or rank >= size for other, rank in members):
            return None
        return checked(as_runs(rank for _, rank in members))

    def _processes(self, group: int, first: int, count: int) -> Iterator[tuple[int, ...]]:
        """The job and the world rank of each. An odd pointer is those two, and no address."""
        pointers = self._memory.pointer(group + _GROUP_MEMBERS_AT) + 8 * first
        for pointer in self._memory.array(pointers, count, "Q"):
            if pointer & 1:
                yield pointer & 0xFFFF0000 | pointer >> 1 & 0x7FFF, pointer >> 32
            else:
                yield self._memory.array(pointer + _PROCESS_NAME_AT, 2, "I")

    def _find_own(self, group: int, start: int, other_than: int = 0) -> int | None:
        """The first place at which a structure points to a communicator of that group."""
        known = set(self._all or ()) - {other_than, self._world}
        words = unless_unreadable(self._memory.array, start, _SEARCHED_WORDS, "Q") or ()
        for index, word in enumerate(words):
            at = word in known and self._layout and word + self._layout.group_at
            if at and self._memory.pointer(at) == group:
                return start + 8 * index
        return None

    def _pointed_to(self, address: int | None) -> Communicator | None:
        return self.communicator(self._memory.pointer(address)) if address else None
