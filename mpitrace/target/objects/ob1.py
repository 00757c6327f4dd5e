"""The unexpected messages that Open MPI's ob1 layer keeps, for each communicator and sender."""

import struct

from mpitrace.target.memory import Memory
from mpitrace.target.objects.library import MAX_MEMBERS, MAX_UNEXPECTED, Message, Unexpected
from mpitrace.target.objects.opal import Classes

# From the end of a communicator's structure, and of a sender's.
_SENDERS_AT = -24
_OUT_OF_ORDER_AT, _UNEXPECTED_AT = -136, -64
# A fragment's header: its type, the sender, the tag and, unless it is eager, the message's size.
_HEADER_AT, _HEADER = 56, struct.Struct("<B3xii4xQ")
_EAGER, _RENDEZVOUS, _GET = 65, 66, 67
_EAGER_HEADER_BYTES = 14
_SEARCHED_WORDS = 32


def unexpected(memory: Memory, classes: Classes, queues: int) -> Unexpected | None:
    """Of one communicator. None if another layer, such as UCX, does the matching."""
    size = classes.size(queues, "mca_pml_ob1_comm_t")
    senders, count = memory.array(queues + size + _SENDERS_AT, 2, "Q") if size else (0, 0)
    if not size or count > MAX_MEMBERS:
        return None
    messages: list[Message] = []
    is_whole = True
    for rank, sender in enumerate(memory.array(senders, count, "Q") if count else ()):
        if not sender:
            continue
        end = sender + (classes.size(sender, "mca_pml_ob1_comm_proc_t") or 0)
        if end == sender or not classes.size(end + _UNEXPECTED_AT, "opal_list_t"):
            return None
        fragments = list(classes.items(end + _UNEXPECTED_AT, MAX_UNEXPECTED))
        is_whole &= len(fragments) < MAX_UNEXPECTED and not memory.pointer(end + _OUT_OF_ORDER_AT)
        for fragment in fragments:
            kind, source, tag, length = _HEADER.unpack(
                memory.read(fragment + _HEADER_AT, _HEADER.size)
            )
            if kind not in (_EAGER, _RENDEZVOUS, _GET) or source != rank:
                is_whole = False
            # Collectives use the negative tags.
            elif tag >= 0:
                sent = _eager_bytes(memory, classes, fragment) if kind == _EAGER else length
                messages.append(Message("send", None, source, tag, sent and sent % (1 << 63)))
        if len(messages) > MAX_UNEXPECTED:
            return Unexpected(tuple(messages), "nothing")
    return Unexpected(tuple(messages), "all" if is_whole else "nothing")


def _eager_bytes(memory: Memory, classes: Classes, fragment: int) -> int | None:
    """A small message is copied to the fragment's end. Its length follows a pointer to it."""
    size = classes.size(fragment, "mca_pml_ob1_recv_frag_t")
    words = memory.array(fragment + _HEADER_AT, _SEARCHED_WORDS, "Q")
    if not size or fragment + size - 8 not in words[:-1]:
        return None
    length = words[words.index(fragment + size - 8) + 1]
    return length - _EAGER_HEADER_BYTES if length >= _EAGER_HEADER_BYTES else None
