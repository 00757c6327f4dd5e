"""Which of a rank's threads stands for it."""

import re
from itertools import takewhile

from mpitrace.analysis.places import function_key
from mpitrace.profile.classes import function_class, listens
from mpitrace.profile.model import Rank, Thread
from mpitrace.profile.owners import owner_of
from mpitrace.profile.values import Location

_JOINING = re.compile(r"pthread_\w*join|pthread_(cond|barrier)_|^gomp_|^__kmp_|^PyThread_acquire")


def main_thread(rank: Rank) -> Thread | None:
    return next((each for each in rank.threads if each.id == rank.pid), None)


def leading_thread(rank: Rank) -> Thread | None:
    """Where several are in MPI: the main one, or else the one that is least like a listener."""

    def precedence(thread: Thread) -> tuple[bool, bool, bool, float]:
        assert thread.call
        takes_any = any(each.peer == "any" for each in thread.call.operations)
        age = thread.call.seconds or 0.0
        return thread.id != rank.pid, listens(thread.call.function), takes_any, age

    waiting = [e for e in rank.threads if e.call and function_class(e.call.function) != "poll"]
    return min(waiting, key=precedence) if len(waiting) > 1 else None


def beside_listeners(rank: Rank) -> Thread | None:
    """A thread that has made calls, and left MPI, while all those that are in it only listened."""
    calls = [each.call for each in rank.threads if each.call]
    if len(calls) == len(rank.threads) or not (calls and all(listens(e.function) for e in calls)):
        return None
    listening_since = (rank.ended_at or 0.0) - min(each.seconds or 0.0 for each in calls)
    for thread in rank.threads:
        if thread.call or not thread.recent or _awaits_threads(thread):
            continue
        # With no stack, a helper thread may just as well have finished its share.
        is_known = thread.stack or thread.id == rank.pid
        if is_known and (thread.recent[-1].at or 0.0) > listening_since:
            return thread
    return None


def _awaits_threads(thread: Thread) -> bool:
    """A stripped C library has names for system calls, but none for the wait in pthread_join."""
    frames = thread.stack.frames if thread.stack else ()
    inner = [each.function for each in takewhile(lambda e: owner_of(e) == "runtime", frames)]
    is_joining = bool(inner) and (not inner[-1] or any(_JOINING.search(e or "") for e in inner))
    return is_joining or not thread.is_programs_own


def thread_at(rank: Rank, function: str | None, location: Location) -> Thread | None:
    """The thread that is in the MPI function or, with none, at the place outside MPI."""
    if function:
        calling = (each for each in rank.threads if each.call and each.call.function == function)
        return next(calling, None)
    key = function_key(location)
    for thread in rank.threads:
        if thread.stack and not thread.call and key in map(function_key, thread.stack.frames):
            return thread
    return None
