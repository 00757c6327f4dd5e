"""How Open MPI fills UCX's tags, and where it keeps its endpoints."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from mpitrace.profile.operations import Communicator
from mpitrace.target.memory import Memory
from mpitrace.target.objects.ucx import Ucx
from mpitrace.target.objects.ucx_messages import Envelope, UcxMessages

# Of ompi_proc_t: a word for each layer that may have an endpoint.
_ENDPOINTS_AT, _ENDPOINTS = 64, 7
_TRIED_FOR_WORKER = 4


class OpenMpiUcx(UcxMessages):
    def __init__(
        self,
        ucx: Ucx,
        memory: Memory,
        processes: Sequence[int],
        with_context: Callable[[int], Communicator | None],
    ) -> None:
        """`processes` are the world's. An odd one has not been talked to."""
        super().__init__(ucx)
        self._memory, self._processes, self._with_context = memory, processes, with_context

    def envelope(self, tag: int) -> Envelope:
        return Envelope(tag & 0xFFFFF, tag >> 20 & 0xFFFFF, tag >> 40 & 0x7FFFFF)

    def is_programs(self, tag: int) -> bool:
        return not tag >> 63

    def communicator(self, context: int) -> Communicator | None:
        return self._with_context(context)

    def world_rank(self, endpoint: int) -> int | None:
        ranks = self._ranks.get(endpoint, [])
        return ranks[0] if len(ranks) == 1 else None

    def worker(self) -> int | None:
        tried = zip(range(_TRIED_FOR_WORKER * _ENDPOINTS), self._words(), strict=False)
        return next(filter(None, (self.ucx.worker_of(word) for _, (_, word) in tried)), None)

    def _words(self) -> Iterator[tuple[int, int]]:
        for rank, process in enumerate(self._processes):
            if not process & 1:
                words = self._memory.array(process + _ENDPOINTS_AT, _ENDPOINTS, "Q")
                yield from ((rank, word) for word in words)

    @cached_property
    def _ranks(self) -> dict[int, list[int]]:
        ranks: dict[int, list[int]] = {}
        for rank, word in self._words():
            ranks.setdefault(word, []).append(rank)
        return ranks
