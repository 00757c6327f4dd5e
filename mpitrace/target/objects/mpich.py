"""The objects of MPICH and of the libraries that grew from it, by either of its two ABIs."""

from collections.abc import Collection
from dataclasses import replace

from mpitrace.profile.operations import SELF, WORLD, Communicator
from mpitrace.target.handles import ABI, TYPE_SIZES, predefined
from mpitrace.target.memory import Memory
from mpitrace.target.objects import romio
from mpitrace.target.objects.library import (
    Constants,
    Epoch,
    Library,
    Message,
    Unexpected,
    opened_on,
)
from mpitrace.target.objects.mpich_builds import build_of
from mpitrace.target.objects.mpich_layout import (
    BUILTIN,
    COMMUNICATOR,
    DATATYPE,
    GROUP,
    REQUEST,
    WINDOW,
    class_of,
    kind_of,
)
from mpitrace.target.objects.mpich_objects import Objects
from mpitrace.target.objects.mpich_requests import Requests
from mpitrace.target.objects.mpich_ucx import MpichUcx
from mpitrace.target.objects.mpich_windows import epochs, window_at

_OWN = Constants(ABI["MPICH_HANDLE_BYTES"], ABI["MPICH_ANY_SOURCE"], -1, -1, 234)
_STANDARD = Constants(ABI["STANDARD_ABI_HANDLE_BYTES"], ABI["STANDARD_ABI_ANY_SOURCE"], -2, -3, 301)
# The standard ABI's handles are small constants, or else objects' addresses.
_FIRST_ADDRESS = 4096
_TYPE_SIZE_AT = 8


class Mpich(Library):
    """Where its objects were not found, it knows only what a handle says itself."""

    def __init__(
        self, memory: Memory, found: tuple[Objects, MpichUcx] | None, is_standard: bool
    ) -> None:
        self.constants = _STANDARD if is_standard else _OWN
        self._memory, self._is_standard = memory, is_standard
        self._objects = found[0] if found else None
        self._build = build_of(found[0].layout) if found else None
        self._requests = Requests(*found, self.constants, self._size_of) if found else None
        self._predefined = {
            row.standard_abi if is_standard else row.mpich: name
            for name, row in reversed(predefined().items())
        }
        self._predefined[ABI[f"{'STANDARD_ABI' if is_standard else 'MPICH'}_COMM_WORLD"]] = WORLD

    def communicator(self, handle: int) -> Communicator | None:
        name = self._predefined.get(handle)
        if name in (WORLD, SELF):
            own = ABI["MPICH_COMM_WORLD"] + (name == SELF)
            return self._communicator(own) or Communicator(key=name, name=name, handle=handle)
        return self._communicator(self._own_handle(handle))

    def window(self, handle: int) -> Communicator | None:
        address = self._find(handle, WINDOW)
        return window_at(self._objects, address, handle) if address and self._objects else None

    def group(self, handle: int) -> Communicator | None:
        address = self._find(handle, GROUP)
        if not (address and self._objects):
            return None
        return self._objects.group_at(address, self._build.member_bytes if self._build else None)

    def file(self, handle: int) -> Communicator | None:
        at = romio.communicator_at(self._memory, handle)
        if at is None:
            return None
        code = "Q" if self._is_standard else "I"
        own = self.communicator(self._memory.array(at, 1, code)[0])
        return opened_on("file", handle, own, romio.name_of(self._memory, handle) if own else None)

    def is_idle(self, request: int) -> bool:
        if self._predefined.get(request) == "MPI_REQUEST_NULL":
            return True
        address = self._find(request, REQUEST)
        return bool(address and self._requests and self._requests.is_idle(address))

    def request(self, handle: int) -> Message | None:
        own = self._own_handle(handle)
        if (class_of(own), kind_of(own)) == (BUILTIN, REQUEST):
            return Message("other", is_complete=True)
        address = self._find(handle, REQUEST)
        return self.request_at(address) if address else None

    def request_at(self, address: int) -> Message | None:
        if not (self._objects and self._requests and self._objects.handle_at(address, REQUEST)):
            return None
        return self._public(self._requests.read(address))

    def type_size(self, handle: int) -> int | None:
        if self._is_standard and handle < _FIRST_ADDRESS:
            return TYPE_SIZES.get(handle)
        return self._type_size(self._own_handle(handle))

    def operator(self, handle: int) -> str | None:
        return self._predefined.get(handle)

    def unexpected(self) -> Unexpected | None:
        found = self._requests.unexpected() if self._requests else None
        return found and found._replace(messages=tuple(map(self._public, found.messages)))

    def epochs(self) -> list[Epoch] | None:
        if not (self._objects and self._build):
            return None
        return epochs(self._objects, self._build, self._is_standard)

    def has_sent(self, callees: Collection[str | None]) -> bool:
        return self._requests is not None and not self._requests.has_open_send()

    def _own_handle(self, handle: int) -> int:
        if not self._is_standard:
            return handle
        return self._memory.array(handle, 1, "I")[0] if handle >= _FIRST_ADDRESS else 0

    def _find(self, handle: int, kind: int) -> int | None:
        return self._objects.find(self._own_handle(handle), kind) if self._objects else None

    def _communicator(self, own_handle: int) -> Communicator | None:
        address = self._objects.find(own_handle, COMMUNICATOR) if self._objects else None
        if not (address and self._objects):
            return None
        return self._with_public_handle(self._objects.communicator_at(address))

    def _public(self, message: Message) -> Message:
        return message._replace(communicator=self._with_public_handle(message.communicator))

    def _with_public_handle(self, found: Communicator | None) -> Communicator | None:
        if not (found and found.handle and self._is_standard and self._objects):
            return found
        constants = {name: handle for handle, name in self._predefined.items()}
        handle = constants.get(found.key or "") or self._objects.find(found.handle, COMMUNICATOR)
        return replace(found, handle=handle)

    def _size_of(self, count: int, own_datatype: int) -> int | None:
        size = self._type_size(own_datatype)
        return count * size if size is not None and count * size < 1 << 63 else None

    def _type_size(self, own_handle: int) -> int | None:
        if (class_of(own_handle), kind_of(own_handle)) == (BUILTIN, DATATYPE):
            return own_handle >> 8 & 0xFF
        if own_handle in TYPE_SIZES:
            return int(TYPE_SIZES[own_handle])
        address = self._objects.find(own_handle, DATATYPE) if self._objects else None
        return self._memory.pointer(address + _TYPE_SIZE_AT) if address else None
