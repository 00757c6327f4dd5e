"""Puts back the functions that left no frame, because they ended with a jump to their callee."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise, takewhile

from mpitrace.profile.values import Location


class AddressFrames(tuple[Location, ...]):
    """The frames of one address, innermost first."""

    # If it calls a function that can leave by a jump: the frames of that jump, and of the next.
    jumps: Sequence[tuple[Location, ...]] = ()


def with_tail_calls(addresses: Sequence[Sequence[Location]]) -> Iterator[Sequence[Location]]:
    """Takes and gives each address's frames, innermost first. A lost caller joins its callee's."""
    for inner, outer in pairwise(addresses):
        yield (*inner, *_lost(inner[-1], outer)) if inner else inner
    yield from addresses[-1:]


def _lost(callee: Location, outer: Sequence[Location]) -> Iterable[Location]:
    if not (isinstance(outer, AddressFrames) and outer.jumps and callee.module):
        return ()
    # A jump to MPI stays with the line that the hooks give as its site.
    if callee.owner in (None, "mpi", "binding"):
        return ()
    own = callee.module, callee.function
    passed = list(takewhile(lambda at: (at[-1].module, at[-1].function) != own, outer.jumps))
    return chain.from_iterable(reversed(passed))
