"""The requests of Open MPI, of which each messaging layer has its own kind."""

import struct
from typing import NamedTuple

from mpitrace.profile.operations import OperationKind
from mpitrace.target.memory import Memory
from mpitrace.target.objects.library import Library, Message, unless_unreadable
from mpitrace.target.objects.opal import Classes
from mpitrace.target.objects.ucx_messages import UcxMessages

_CLASS = "ompi_request_t"
_HEADER = struct.Struct("<56xi28xQi?51xQ")
_MESSAGE_TYPE, _COLLECTIVE_TYPES, _NULL_TYPE = 0, (4, 7), 5
_INVALID, _INACTIVE = 0, 1
# Of mca_pml_base_request_t: its direction, communicator and datatype follow the header. Its count,
# peer and tag are near the end, after a part that varies in size.
_START_AT, _START = 168, struct.Struct("<i4xQQ")
_END_AT, _END = -32, struct.Struct("<Qii")
_DIRECTIONS: dict[int, OperationKind] = {1: "send", 2: "receive", 4: "probe", 6: "probe"}


class _Header(NamedTuple):
    type: int
    # 1 once it is complete.
    completion: int
    state: int
    is_persistent: bool
    owner: int


class Requests:
    """Its methods may raise OSError."""

    def __init__(
        self, memory: Memory, classes: Classes, library: Library, on_ucx: UcxMessages | None
    ) -> None:
        self._memory, self._classes, self._library, self._ucx = memory, classes, library, on_ucx

    def is_idle(self, address: int) -> bool:
        header = self._header(address)
        if header is None or header.state != _INACTIVE:
            return False
        return header.is_persistent or header.type == _NULL_TYPE

    def read(self, address: int) -> Message | None:
        header = self._header(address)
        if header is None or header.state == _INVALID:
            return None
        kind: OperationKind = "collective" if header.type in _COLLECTIVE_TYPES else "other"
        owner, is_complete = self._library.communicator(header.owner), header.completion == 1
        details = None
        if size := self._classes.size(address, "mca_pml_base_request_t"):
            details = self._of_base(address, size, header)
        elif header.type == _MESSAGE_TYPE and not is_complete:
            details = unless_unreadable(self._of_ucx, address, header)
        return (details or Message(kind))._replace(communicator=owner, is_complete=is_complete)

    def find(self, address: int) -> Message | None:
        """Under UCX, a blocking call's request is on the stack, and is UCX's alone."""
        if self._classes.size(address, _CLASS):
            return self.read(address)
        return self._ucx.request(address) if self._ucx else None

    def _header(self, address: int) -> _Header | None:
        if self._classes.size(address, _CLASS) != _HEADER.size:
            return None
        return _Header._make(_HEADER.unpack(self._memory.read(address, _HEADER.size)))

    def _of_base(self, address: int, size: int, header: _Header) -> Message | None:
        library, read = self._library, self._memory.read
        direction, owner, datatype = _START.unpack(read(address + _START_AT, _START.size))
        count, peer, tag = _END.unpack(read(address + size + _END_AT, _END.size))
        if owner != header.owner or direction not in _DIRECTIONS:
            return None
        peer, tag = library.constants.peer(peer), library.constants.tag(tag)
        return Message(_DIRECTIONS[direction], None, peer, tag, library.size_of(count, datatype))

    def _of_ucx(self, address: int, header: _Header) -> Message | None:
        """Open MPI's request lies at the end of UCX's. A persistent one points to such a pair."""
        if header.is_persistent:
            address = self._memory.pointer(address + _HEADER.size)
        owner = self._library.communicator(header.owner)
        found = self._ucx.request(address, owner) if self._ucx else None
        return found if found and found.communicator == owner else None
