"""MPI's messages where UCX carries them. Its tag holds the context, the sender and MPI's tag."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from mpitrace.profile.operations import Communicator
from mpitrace.target.objects.library import MAX_UNEXPECTED, Message, Unexpected
from mpitrace.target.objects.ucx import Receive, Send, Ucx

_LOW_BITS = 0xFFFF


class Envelope(NamedTuple):
    context: int
    sender: int
    tag: int


class UcxMessages(ABC):
    """Its methods may raise OSError."""

    def __init__(self, ucx: Ucx) -> None:
        self.ucx = ucx

    @abstractmethod
    def envelope(self, tag: int) -> Envelope: ...

    @abstractmethod
    def is_programs(self, tag: int) -> bool:
        """As against a collective's."""

    @abstractmethod
    def communicator(self, context: int) -> Communicator | None: ...

    @abstractmethod
    def world_rank(self, endpoint: int) -> int | None: ...

    def request(self, end: int, owner: Communicator | None = None) -> Message | None:
        """`owner` is its communicator, if MPI knows that."""
        request = self.ucx.request(end)
        if isinstance(request, Receive):
            return self._receive(request)
        return self._send(request, owner) if request else None

    def unexpected(self, worker: int) -> Unexpected:
        arrivals, messages = self.ucx.unexpected(worker), []
        for tag, size in arrivals[:MAX_UNEXPECTED]:
            context, sender, number = self.envelope(tag)
            if self.is_programs(tag):
                messages.append(Message("send", self.communicator(context), sender, number, size))
        return Unexpected(tuple(messages), "all" if len(arrivals) <= MAX_UNEXPECTED else "nothing")

    def _receive(self, request: Receive) -> Message | None:
        context, sender, tag = self.envelope(request.tag)
        # The low bits of each field tell whether it is a wildcard.
        masks = [field & _LOW_BITS for field in self.envelope(request.mask)]
        if masks[0] != _LOW_BITS or not {0, _LOW_BITS}.issuperset(masks):
            return None
        communicator = self.communicator(context) if self.is_programs(request.tag) else None
        if communicator is None:
            return None
        return Message(
            "receive", communicator, sender if masks[1] else "any", tag if masks[2] else "any"
        )

    def _send(self, request: Send, owner: Communicator | None) -> Message | None:
        tag = None
        if request.tag is not None:
            if not self.is_programs(request.tag):
                return None
            context, _, tag = self.envelope(request.tag)
            owner = self.communicator(context)
        peer = _rank_in(owner, self.world_rank(request.endpoint))
        return Message("send", owner, peer, tag, request.size_bytes)


def _rank_in(communicator: Communicator | None, world_rank: int | None) -> int | None:
    before = 0
    for first, count, step in (communicator.members if communicator else None) or ():
        run = range(first, first + count * step, step)
        if world_rank is not None and world_rank in run:
            return before + run.index(world_rank)
        before += count
    return None
