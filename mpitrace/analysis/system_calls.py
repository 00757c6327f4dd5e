"""Which sampled stacks, outside MPI, are in a system call or in reading and writing."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import takewhile

from mpitrace.analysis.places import UserPlace, own_indices, user_place
from mpitrace.profile.model import Rank
from mpitrace.profile.owners import owner_of
from mpitrace.profile.values import ELIDED, Location, Stack

MEMORY_CALLS = frozenset(["mmap", "munmap", "mremap", "madvise", "mprotect", "brk", "sbrk"])
_FILE_CALL = (
    r"p?(read|write)v?|open(at)?|creat|close|f(data)?sync|ftruncate|fallocate|sendfile|lseek"
)
# Those that wait, such as poll, futex and sched_yield, are left out: idle threads make them.
_SYSTEM_CALL = re.compile(
    "|".join([*MEMORY_CALLS, _FILE_CALL])
    + r"|[fl]?x?stat(at|x|fs)?|access|faccessat|readlink|getcwd|getdents|mkdir|rmdir|unlink|rename"
    r"|fcntl|flock|ioctl|dup2?|pipe|v?[fF]ork|execve|pthread_create|swapcontext"
    r"|get(p?pid|tid|e?uid|rusage|rlimit|random)|times|clock|sysinfo|uname|sched_[gs]etaffinity"
    r"|sigaction|sigprocmask|pthread_sigmask|m(un)?lock|msync|send(to|msg)?|recv(from|msg)?"
)
# The C library's functions go by several names each.
_DECORATION = re.compile(
    r"^_*(GI_+)?(libc_|IO_(new_)?|isoc\d+_)?|(64)?(_nocancel|_unlocked|_chk)?(@.*)?$"
)
_IO_FUNCTION = re.compile(
    rf"({_FILE_CALL}|v?[fd]?printf|v?f?scanf|f?(puts|putc|gets|getc)|getline|getdelim"
    r"|f(read|write|flush|open|close)|(save|load|genfrom)txt)$"
    r"|gfortran_(st|transfer)_|for_(read|write|open|close)|(io_)(TextIOWrapper|Buffered|FileIO)"
    r"|std::(basic_)?(i?o?f?stream|filebuf)\b|std::__[io]stream_"
)
_STRING_FUNCTION = re.compile(r"v?(a?s|sn)printf$|v?sscanf$")
_IO_LIBRARY = re.compile(r"lib(hdf5|netcdf|adios|cgns)")


def system_call(stack: Stack) -> str | None:
    """None for one that the MPI library makes, in a function that is not traced."""
    called = list(takewhile(lambda frame: owner_of(frame) == "runtime", stack.frames))
    if any(owner_of(frame) == "mpi" for frame in stack.frames):
        return None
    names = list(map(_plain_name, called))
    # A runtime's own calls of this one are futex waits.
    if names == ["syscall"]:
        return "syscall"
    return next(filter(_SYSTEM_CALL.fullmatch, names), None)


def is_yield(stack: Stack) -> bool:
    return any(_plain_name(frame) == "sched_yield" for frame in stack.frames[:2])


@lru_cache(maxsize=4096)
def is_io(stack: Stack) -> bool:
    """Formatting is a part of it, and often the dearer part."""
    called = stack.frames[: next(iter(own_indices(stack.frames)), None)]
    names = list(map(_plain_name, called))
    # Its I/O routines leave by a jump and so have no names, but nothing else in it nests.
    if sum((frame.module or "").startswith("libgfortran") for frame in called) > 1:
        return True
    if any(map(_STRING_FUNCTION.match, names[-2:])):
        return False
    return any(map(_IO_FUNCTION.match, names)) or any(
        _IO_LIBRARY.match(frame.module or "") for frame in called
    )


def stacks_outside_mpi(ranks: Iterable[Rank]) -> Iterator[tuple[Stack, float]]:
    """Each with its seconds."""
    paths = (path for rank in ranks for path in rank.paths)
    return ((path.stack, path.seconds) for path in paths if path.stack and not path.function)


def heaviest_place(
    stacks: Iterable[tuple[Stack, float]], is_chosen: Callable[[Stack], object] = bool
) -> tuple[UserPlace, float] | None:
    """The user's line with the most weight, and its share of the chosen stacks' weight."""
    weights: defaultdict[object, float] = defaultdict(float)
    places: dict[object, tuple[float, UserPlace]] = {}
    for stack, weight in stacks:
        if weight > 0 and is_chosen(stack):
            place = user_place(stack)
            line = place.key[0]
            weights[line] += weight
            if weight > places.get(line, (0.0,))[0]:
                places[line] = weight, place
    for line in sorted(weights, key=weights.__getitem__, reverse=True):
        if places[line][1].frame != ELIDED:
            return places[line][1], weights[line] / sum(weights.values())
    return None


def _plain_name(frame: Location) -> str:
    return _DECORATION.sub("", frame.function or "")
