"""The requests and the unexpected messages of UCX, which matches tags in MPI's stead.

Its structures change with each release, so fields are known by what they hold, where they can be.
"""

from typing import NamedTuple

from mpitrace.target.memory import Memory
from mpitrace.target.objects.library import MAX_UNEXPECTED, unless_unreadable

# UCX hands out the end of its request. This many words before that are the request's own.
_REQUEST_WORDS = 34
_RECEIVE_WORDS = 16
# Of a send in UCX 1.13, in words from the request's end.
_ENDPOINT, _DATATYPE, _LENGTH, _TAG = -31, -29, -28, -12
_BYTES = 1 << 3
_WORKER_WORDS = 512
_CHECKED_BUCKETS = 16
# Of ucp_recv_desc_t, from its link in the list of all. The message's header starts with its tag.
_LENGTHS_AT, _TAG_AT = 16, 32
_IS_WHOLE_MESSAGE = 4


class Send(NamedTuple):
    endpoint: int
    tag: int
    size_bytes: int | None


class Arrival(NamedTuple):
    tag: int
    size_bytes: int | None


def tags_and_masks(memory: Memory, request: int) -> list[tuple[int, int]]:
    """Of a receive: each word that may be its tag, with the next, which would be its mask."""
    words = memory.array(request - 8 * _RECEIVE_WORDS, _RECEIVE_WORDS, "Q")
    return list(zip(words, words[1:], strict=False))


def belongs_to(memory: Memory, request: int, owner: int) -> bool:
    return owner in memory.array(request - 8 * _REQUEST_WORDS, _REQUEST_WORDS + 1, "Q")


def send_of(memory: Memory, request: int) -> Send:
    """For the caller to check further, since another release has other things there."""
    words = memory.array(request - 8 * _REQUEST_WORDS, _REQUEST_WORDS, "Q")
    length = words[_LENGTH] if words[_DATATYPE] == _BYTES and words[_LENGTH] < 1 << 63 else None
    return Send(words[_ENDPOINT], words[_TAG], length)


def worker_of(memory: Memory, endpoint: int) -> int:
    return memory.pointer(endpoint)


def unexpected_list(memory: Memory, worker: int) -> int | None:
    """The head of the list of all. It follows the table of receives, and precedes its own table."""
    words = memory.array(worker, _WORKER_WORDS, "Q")
    for index in range(3, _WORKER_WORDS - 2):
        head = worker + 8 * index
        if all(words[index + n] for n in (-3, 0, 1, 2)):
            if unless_unreadable(_is_unexpected_list, memory, head, words[index - 3 : index + 3]):
                return head
    return None


def unexpected(memory: Memory, head: int) -> list[Arrival]:
    """Oldest first, and at most one more than MAX_UNEXPECTED."""
    found: list[Arrival] = []
    link = memory.pointer(head + 8)
    while link != head and len(found) <= MAX_UNEXPECTED:
        length, header, flags = memory.array(link + _LENGTHS_AT, 3, "I")
        is_sized = flags & _IS_WHOLE_MESSAGE and header <= length
        found.append(Arrival(memory.pointer(link + _TAG_AT), length - header if is_sized else None))
        link = memory.pointer(link + 8)
    return found


def _is_unexpected_list(memory: Memory, head: int, words: tuple[int, ...]) -> bool:
    receives, _, _, last, first, table = words
    if memory.pointer(last + 8) != head or memory.pointer(first) != head:
        return False
    # Most buckets are empty, and then point to themselves.
    lists = memory.array(table, 2 * _CHECKED_BUCKETS, "Q")[1::2]
    queues = memory.array(receives, 3 * _CHECKED_BUCKETS, "Q")[1::3]
    empty_lists = sum(link == table + 16 * n for n, link in enumerate(lists))
    empty_queues = sum(tail == receives + 24 * n for n, tail in enumerate(queues))
    return min(empty_lists, empty_queues) > _CHECKED_BUCKETS // 2
