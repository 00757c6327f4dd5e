"""Tells the kernel where each call's arguments are, and reads back what the calls moved."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from mpitrace.capture.arguments import Signature, signature_of
from mpitrace.capture.bpf.program import LAYOUT, NUMBER, Program
from mpitrace.capture.bpf.tables import by_slot
from mpitrace.capture.records import Records
from mpitrace.capture.traffic import PAUSED, Traffic
from mpitrace.target import handles
from mpitrace.target.image import Image, LoadedFile
from mpitrace.target.process import RankProcess

_TYPES = LAYOUT.structures
_SIGNATURE, _KEY = _TYPES["mpitrace_signature"], _TYPES["mpitrace_signature_key"]
_ABSENT = LAYOUT.constants["MPITRACE_ABSENT"]
# x86-64's. With more, the stack is only read sooner than it has to be.
_ARGUMENT_REGISTERS = 6
_UNREAD_ROLES = frozenset({"tag", "source", "recvtag", "request"})


def arguments_read(name: str) -> frozenset[int] | None:
    """Their positions, or None for a call whose size BPF cannot know."""
    signature = signature_of(name)
    if not (signature and signature.moves_data):
        return None
    # MPI_Start needs the call that made its request, and a neighbourhood collective needs a query.
    if f"MPITRACE_{signature.shape}" not in LAYOUT.constants or "types" in signature.positions:
        return None
    return frozenset(at for role, at in signature.positions.items() if role not in _UNREAD_ROLES)


class Messages:
    """The BPF maps of `--messages`, which serve all ranks."""

    def __init__(self, program: Program) -> None:
        site_key = _TYPES["mpitrace_site_key"]
        self._signatures = program.map("signatures", _KEY, _SIGNATURE)
        self._payloads = program.map("payloads", site_key, _TYPES["mpitrace_payload"])
        self._peers = program.map("peers", _TYPES["mpitrace_peer_key"], _TYPES["mpitrace_peer"])
        self._unplaced = program.map("unplaced", site_key, NUMBER)
        sizes = program.map("type_sizes", np.dtype("u8"), NUMBER)
        for handle, size in handles.TYPE_SIZES.items():
            sizes.store_bytes(np.uint64(handle).tobytes(), np.uint64(size).tobytes())

    def describe(
        self, process: RankProcess, library: LoadedFile, name: str, probe: tuple[int, int, int]
    ) -> bool:
        """`probe` is a slot, a function and a variant. False if its calls cannot be read."""
        identity, library = process.identity, _owner_of_handles(library, process.image)
        signature, catalogue = signature_of(name), library.catalogue
        family = catalogue.handles if catalogue else None
        if library.mapping.name.startswith(handles.ABI["STANDARD_ABI_FILE_PREFIX"]):
            family = handles.STANDARD_ABI
        if not (signature and family):
            return False
        record = _record(signature, family, -library.offset_of(0))
        # BPF cannot ask the library. The launcher's word is wrong for ranks that formed no world.
        if identity.rank is not None and identity.size:
            record["world_rank"] = min(identity.rank, 2**31 - 1)
            record["world_size"] = min(identity.size, 2**31 - 1)
        with contextlib.suppress(OSError):
            self._signatures.store_bytes(np.array(probe, _KEY).tobytes(), record.tobytes())
            return True
        return False

    def describe_as_sends(self, probes: Iterable[tuple[int, int, int]]) -> None:
        """For the probes whose cost is measured, so that it includes the reading."""
        signature = Signature("ONCE", {"type": _ABSENT, "dest": _ABSENT - 1}, False)
        record = _record(signature, handles.STANDARD_ABI, 0)
        for probe in probes:
            self._signatures.store_bytes(np.array(probe, _KEY).tobytes(), record.tobytes())

    def read(self, slots: Iterable[int], with_paused: bool = True) -> dict[int, Traffic]:
        """The library's own calls are in it too."""
        payload_keys, payloads = self._payloads.items()
        peer_keys, peers = self._peers.items()
        lost_keys, lost = self._unplaced.items()
        for field in ("return_address", "function"):
            payloads[field] = payload_keys[field]
        peers["communicator"], peers["rank"] = peer_keys["communicator"], peer_keys["rank"] % PAUSED
        if not with_paused:
            payload_keys, payloads = _resumed(payload_keys, payloads, "function")
            peer_keys, peers = _resumed(peer_keys, peers, "rank")
            lost_keys, lost = _resumed(lost_keys, lost, "function")
        payload_rows, peer_rows = (dict(by_slot(k["slot"])) for k in (payload_keys, peer_keys))
        unplaced: defaultdict[int, Counter[int]] = defaultdict(Counter)
        for key, count in zip(lost_keys, lost["value"].tolist(), strict=True):
            unplaced[int(key["slot"])][int(key["return_address"])] += count
        return {
            slot: Traffic(
                payloads[payload_rows.get(slot, [])],
                peers[peer_rows.get(slot, [])],
                peer_addresses=peer_keys["return_address"][peer_rows.get(slot, [])].tolist(),
                unplaced_by_address=unplaced[slot],
            )
            for slot in slots
        }

    def drop(self, slot: int) -> None:
        for table in (self._signatures, self._payloads, self._peers, self._unplaced):
            table.delete_slot(slot)


def _resumed(keys: Records, values: Records, marked: str) -> tuple[Records, Records]:
    rows = keys[marked] < PAUSED
    return keys[rows], values[rows]


def _owner_of_handles(library: LoadedFile, image: Image) -> LoadedFile:
    """A profiler is given the MPI's own. A shim with other handles has to answer these queries."""
    catalogue = library.catalogue
    if not (catalogue and catalogue.is_wrapper) or any(
        each.name in ("MPI_Type_size", "MPI_Comm_size") for each in catalogue.functions
    ):
        return library
    return next((f for f in image.libraries if f.catalogue and not f.catalogue.is_wrapper), library)


def _record(signature: Signature, family: handles.Handles, base: int) -> Records:
    def place(*roles: str) -> int:
        return next((signature.positions[r] for r in roles if r in signature.positions), _ABSENT)

    record = np.zeros((), _SIGNATURE)
    record["sent"] = (place("count"), place("counts"), place("type"))
    received = (place("recvcount"), place("recvcounts"), place("recvtype"))
    record["received"] = received if "recvtype" in signature.positions else record["sent"]
    for role in ("buffer", "dest", "root", "op"):
        record[role] = place(role)
    record["comm"] = place("comm", "win")
    record["shape"] = LAYOUT.constants[f"MPITRACE_{signature.shape}"]
    record["has_large_counts"] = signature.has_large_counts
    record["has_stack_arguments"] = place("comm", "win", "type", "recvtype") >= _ARGUMENT_REGISTERS
    record["family"] = LAYOUT.constants[f"MPITRACE_{family.family}"]
    record["type_size_at"] = family.type_size_at
    record["handle_mask"] = 256 ** handles.ABI[f"{family.family}_HANDLE_BYTES"] - 1
    base = base if family.family == "OPEN_MPI" else 0
    record["world"], record["no_op"] = (
        (base + each) % 2**64 for each in (family.world, family.no_op)
    )
    return record
