"""Where a library of MPICH's family keeps its objects, and what lies where in a communicator.

Most builds have no symbols for these, and the layouts differ by version and device. So they are
worked out from the two communicators whose contents are known.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpitrace.target.handles import ABI, predefined
from mpitrace.target.memory import Memory
from mpitrace.target.objects.library import MAX_MEMBERS, unless_unreadable

COMMUNICATOR, GROUP, DATATYPE, WINDOW, REQUEST = 1, 2, 3, 8, 11
BUILTIN, DIRECT, INDIRECT = 1, 2, 3
# The low bits of a context's ID tell a communicator's internal uses and parts apart.
CONTEXT_SHIFT = 4
NAME_BYTES = 128

_MAX_DATA_BYTES = 8 << 20
_NEAR_BYTES = 1 << 20
_MAX_OBJECT_BYTES, _MAX_DIRECT = 1 << 14, 1 << 12
# Where MPIR_Object_alloc_t has its kind and its array: in MPICH 3 and Intel MPI, 4, and 5.
_POOL_SHAPES = ((28, 40), (36, 48), (40, 48))
_IN_USE_AT, _POOL_BYTES = 8, 64
_MAX_CANDIDATES = 4096
_NO_MAP, _MAP_BYTES = 11, 40


class Pool(NamedTuple):
    """An MPIR_Object_alloc_t. Its addresses are those of the library's file."""

    address: int
    object_bytes: int
    direct: int
    direct_count: int


class Layout(NamedTuple):
    pools: dict[int, Pool]
    builtin: int
    context_at: int
    context_bytes: int
    name_at: int | None
    # Where the members are: in the device's map, or from MPICH 5 on in a group.
    map_at: int | None
    group_at: int | None


def class_of(handle: int) -> int:
    return handle >> 30 & 3


def kind_of(handle: int) -> int:
    return handle >> 26 & 15


def find_layout(memory: Memory, bias: int, data: range) -> Layout | None:
    """`data` is the library's writable segment, in the file's addresses. Raises OSError."""
    pools = _find_pools(memory, bias, data)
    if COMMUNICATOR not in pools:
        return None
    communicators = pools[COMMUNICATOR]
    near = _around(communicators.direct, data)
    size = communicators.object_bytes
    words = _words(memory, bias, near)
    step = size // 4
    is_world = words[:-step] == ABI["MPICH_COMM_WORLD"]
    found = np.flatnonzero(is_world & (words[step:] == predefined()["MPI_COMM_SELF"].mpich))
    if len(found) != 1:
        return None
    builtin = _aligned(near).start + 4 * int(found[0])
    world, self = memory.read(bias + builtin, size), memory.read(bias + builtin + size, size)
    for width in (2, 4):
        at = self.find((1 << CONTEXT_SHIFT).to_bytes(width, "little") * 2)
        if at > 0 and not any(world[at : at + 2 * width]):
            names = (world.find(b"MPI_COMM_WORLD\0"), self.find(b"MPI_COMM_SELF\0"))
            group_at = -(-(at + 2 * width + 8) // 8) * 8
            has_groups = unless_unreadable(
                _is_group_of_one, memory, bias + builtin + size + group_at
            )
            name_at = max(names) if max(names) > 0 else None
            map_at = _find_map(world, self)
            return Layout(
                pools,
                builtin,
                at,
                width,
                name_at,
                map_at,
                group_at if has_groups and not map_at else None,
            )
    return None


def _aligned(span: range) -> range:
    return range(-(-span.start // 8) * 8, span.stop // 8 * 8)


def _words(memory: Memory, bias: int, span: range) -> NDArray[np.uint32]:
    span = _aligned(span)
    return np.frombuffer(memory.read(bias + span.start, len(span)), "<u4")


def _find_pools(memory: Memory, bias: int, data: range) -> dict[int, Pool]:
    """Those of the shape by which the most are in use. The pool of requests starts as zeros."""
    span = data[:_MAX_DATA_BYTES]
    words = _words(memory, bias, span)
    found = [_pools_in(words, span, shape, bias, data) for shape in _POOL_SHAPES]
    uses = [
        sum(memory.integer(bias + pool.address + _IN_USE_AT) for pool in each.values())
        for each in found
    ]
    best = uses.index(max(uses))
    pools = found[best]
    if COMMUNICATOR in pools and REQUEST not in pools:
        span = _around(pools[COMMUNICATOR].direct, data)
        pools = _pools_in(_words(memory, bias, span), span, _POOL_SHAPES[best], bias, data) | pools
    return pools


def _pools_in(
    words: NDArray[np.uint32], span: range, shape: tuple[int, int], bias: int, data: range
) -> dict[int, Pool]:
    """The first of each kind. Requests have more pools, for threads that each have a channel."""
    count = max(len(words) - _POOL_BYTES // 4, 0)
    kind_at, direct_at = shape
    in_use, kinds, sizes = (words[at // 4 :][:count:2] for at in (_IN_USE_AT, kind_at, kind_at + 4))
    is_likely = (in_use <= 1) & (kinds - 1 < REQUEST) & (sizes - 1 < _MAX_OBJECT_BYTES)
    pools: dict[int, Pool] = {}
    for row in np.flatnonzero(is_likely & (sizes % 8 == 0))[:_MAX_CANDIDATES].tolist():
        low, high, direct_count = words[2 * row + direct_at // 4 :][:3].tolist()
        direct = (high << 32 | low) - bias
        if direct in data and 0 < direct_count <= _MAX_DIRECT:
            pool = Pool(_aligned(span).start + 8 * row, int(sizes[row]), direct, direct_count)
            pools.setdefault(int(kinds[row]), pool)
    return pools


def _around(address: int, data: range) -> range:
    return data[max(address - _NEAR_BYTES - data.start, 0) :][: 2 * _NEAR_BYTES]


def _find_map(world: bytes, self: bytes) -> int | None:
    """An MPIDI_rank_map_t starts with its mode, a table and its size. A second one is unused."""
    many, one = np.frombuffer(world, "<i4").tolist(), np.frombuffer(self, "<i4").tolist()
    second = _MAP_BYTES // 4
    for at in range(0, len(many) - second, 2):
        is_world = many[at] in (0, 1) and not many[at + 1] and 0 < many[at + 2] <= MAX_MEMBERS
        is_self = 0 <= one[at] <= 3 and one[at + 1 : at + 3] == [0, 1]
        if is_world and is_self and many[at + second] == one[at + second] == _NO_MAP:
            return 4 * at
    return None


def _is_group_of_one(memory: Memory, address: int) -> bool:
    handle, _, size, rank = memory.array(memory.pointer(address), 4, "I")
    return (kind_of(handle), size, rank) == (GROUP, 1, 0)
