"""The windows of MPICH's family, with the locks and epochs that are open on them."""

import struct
from collections.abc import Iterator

from mpitrace.profile.operations import Communicator
from mpitrace.target.objects.library import MAX_EPOCHS, Epoch, opened_on
from mpitrace.target.objects.mpich_builds import Build
from mpitrace.target.objects.mpich_layout import NAME_BYTES, WINDOW
from mpitrace.target.objects.mpich_objects import Objects

_COMMUNICATOR_AT, _NAME_AT = 104, 128
# The kinds of access and exposure, the group of Win_start, how many locks, and Win_post's group.
_EPOCHS = struct.Struct("<ii8xQ12xIQ")
_LOCK, _START, _POST, _LOCK_ALL = 1, 2, 3, 6
# A target's kind of epoch, whether its lock was granted, its rank, the next one, and its key.
_TARGET = struct.Struct("<12xiI4xi20xQ16xQ")
_RANK_AT = 24
_MAX_WINDOWS = _MAX_TARGETS = 4096


def window_at(objects: Objects, address: int, handle: int) -> Communicator | None:
    own = objects.communicator_at(objects.memory.pointer(address + _COMMUNICATOR_AT))
    name = objects.memory.text(address + _NAME_AT, NAME_BYTES)
    return opened_on("window", handle, own, name) if own else None


def epochs(objects: Objects, build: Build, is_standard: bool) -> list[Epoch] | None:
    """None unless every window could be read."""
    found: list[Epoch] = []
    for address in (
        objects.live(WINDOW, _MAX_WINDOWS) if WINDOW in objects.layout.pools else (None,)
    ):
        handle = address and (address if is_standard else objects.handle_at(address, WINDOW))
        window = address and handle and window_at(objects, address, handle)
        if not (address and window) or len(found) > MAX_EPOCHS:
            return None
        data = objects.memory.read(address + build.epochs_at, _EPOCHS.size)
        access, exposure, targets, locks, origins = _EPOCHS.unpack(data)
        held = list(_locked(objects, address + build.targets_at)) if access == _LOCK else []
        if (
            not 0 <= min(access, exposure) <= max(access, exposure) <= _LOCK_ALL
            or len(held) != locks
        ):
            return None
        # Only the target knows a lock's type.
        found += (Epoch("MPI_Win_lock", window, rank) for rank in held)
        if access == _LOCK_ALL:
            found.append(Epoch("MPI_Win_lock_all", window, is_exclusive=False))
        if access == _START:
            found.append(
                Epoch("MPI_Win_start", window, group=objects.group_at(targets, build.member_bytes))
            )
        if exposure == _POST:
            found.append(
                Epoch("MPI_Win_post", window, group=objects.group_at(origins, build.member_bytes))
            )
    return found


def _locked(objects: Objects, table: int) -> Iterator[int]:
    target = objects.memory.pointer(table)
    for _ in range(_MAX_TARGETS):
        if not target:
            return
        epoch, granted, rank, following, key = _TARGET.unpack(
            objects.memory.read(target, _TARGET.size)
        )
        if key == target + _RANK_AT and (epoch, granted) == (_LOCK, 1) and rank >= 0:
            yield rank
        target = following
