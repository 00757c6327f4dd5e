"""The requests and the unexpected messages of UCX, which matches 64-bit tags in MPI's stead.

Its structures change with each release, so fields are known by what they hold, where they can be.
"""

import re
from typing import NamedTuple

from mpitrace.target.elf import ElfFile
from mpitrace.target.memory import Memory
from mpitrace.target.objects.library import MAX_UNEXPECTED, unless_unreadable

LIBRARY_PREFIX = "libucp."

_RELEASE = re.compile(rb"(?<![\d.])(1\.\d\d?)\.\d\0")
# UCX hands out the end of its request, so these count words back from there.
_FLAGS, _ENDPOINT = -34, -31
_WORKERS, _TAG_AFTER_WORKER = range(-24, -18), 10
# A send's tag and length, which nothing in the request can vouch for.
_SENDS = {"1.13": (-12, -28), "1.20": (-13, -22)}
_IS_COMPLETE, _IS_RECEIVE = 1 << 32, 1 << 49
_WORKER_WORDS = 512
_CHECKED_BUCKETS = 16
# Of ucp_recv_desc_t, from its link in the list of all. The message's header starts with its tag.
_LENGTHS_AT, _TAG_AT = 16, 32
_IS_WHOLE_MESSAGE = 4


class Receive(NamedTuple):
    tag: int
    # The bits of the tag that must match.
    mask: int
    worker: int


class Send(NamedTuple):
    endpoint: int
    tag: int | None
    size_bytes: int | None


class Arrival(NamedTuple):
    tag: int
    size_bytes: int | None


def read_release(elf: ElfFile) -> str | None:
    releases = {match[1].decode() for match in _RELEASE.finditer(elf.constants())}
    return releases.pop() if len(releases) == 1 else None


class Ucx:
    """Its methods may raise OSError."""

    def __init__(self, memory: Memory, release: str | None) -> None:
        self._memory, self._send = memory, _SENDS.get(release or "")
        self._lists: dict[int, int | None] = {}

    def request(self, end: int) -> Receive | Send | None:
        """One that is not complete."""
        words = self._memory.array(end + 8 * _FLAGS, -_FLAGS, "Q")
        if words[_FLAGS] & _IS_COMPLETE:
            return None
        if words[_FLAGS] & _IS_RECEIVE:
            at = next((at for at in _WORKERS if self._list_of(words[at])), None)
            tag = (at or 0) + _TAG_AFTER_WORKER
            return Receive(words[tag], words[tag + 1], words[at]) if at else None
        if not self.worker_of(words[_ENDPOINT]):
            return None
        if self._send is None:
            return Send(words[_ENDPOINT], None, None)
        tag, length = (words[at] for at in self._send)
        return Send(words[_ENDPOINT], tag, length if length < 1 << 63 else None)

    def worker_of(self, endpoint: int) -> int | None:
        """None if that is no endpoint."""
        worker = unless_unreadable(self._memory.pointer, endpoint)
        return worker if worker and self._list_of(worker) else None

    def unexpected(self, worker: int) -> list[Arrival]:
        """Oldest first, and at most one more than MAX_UNEXPECTED."""
        memory, head = self._memory, self._list_of(worker) or 0
        found: list[Arrival] = []
        link = memory.pointer(head + 8)
        while link != head and len(found) <= MAX_UNEXPECTED:
            length, header, flags = memory.array(link + _LENGTHS_AT, 3, "I")
            size = length - header if flags & _IS_WHOLE_MESSAGE and header <= length else None
            found.append(Arrival(memory.pointer(link + _TAG_AT), size))
            link = memory.pointer(link + 8)
        return found

    def _list_of(self, worker: int) -> int | None:
        """The head of a worker's list of unexpected messages, by which a worker is known."""
        if worker not in self._lists:
            self._lists[worker] = unless_unreadable(self._find_list, worker)
        return self._lists[worker]

    def _find_list(self, worker: int) -> int | None:
        """It follows the table of receives, and precedes a table of its own."""
        words = self._memory.array(worker, _WORKER_WORDS, "Q")
        for index in range(3, _WORKER_WORDS - 2):
            receives, _, _, last, first, table = words[index - 3 : index + 3]
            head = worker + 8 * index
            is_likely = min(receives, last, first, table) > 1 << 16
            if is_likely and unless_unreadable(self._fits, head, receives, last, first, table):
                return head
        return None

    def _fits(self, head: int, receives: int, last: int, first: int, table: int) -> bool:
        if self._memory.pointer(last + 8) != head or self._memory.pointer(first) != head:
            return False
        # Most buckets are empty, and then point to themselves.
        lists = self._memory.array(table, 2 * _CHECKED_BUCKETS, "Q")[1::2]
        queues = self._memory.array(receives, 3 * _CHECKED_BUCKETS, "Q")[1::3]
        empty_lists = sum(link == table + 16 * n for n, link in enumerate(lists))
        empty_queues = sum(tail == receives + 24 * n for n, tail in enumerate(queues))
        return min(empty_lists, empty_queues) > _CHECKED_BUCKETS // 2
