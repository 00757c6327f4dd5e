"""Which of a rank's threads stands for it."""

from mpitrace.analysis.places import function_key
from mpitrace.profile.classes import function_class
from mpitrace.profile.model import Rank, Thread
from mpitrace.profile.values import Location


def listens(function: str) -> bool:
    """Whether a helper thread may stay in the call for as long as it has nothing to do."""
    return function.removesuffix("_c") in ("MPI_Recv", "MPI_Probe", "MPI_Mprobe")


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


def is_beside_listeners(rank: Rank) -> bool:
    """Whether the main thread has made calls, and left them, while its helpers only listened."""
    main = main_thread(rank)
    if main is None or main.call or not main.recent:
        return False
    calls = [each.call for each in rank.threads if each.call]
    quiet = (rank.ended_at or 0.0) - (main.recent[-1].at or 0.0)
    return bool(calls) and all(listens(e.function) and (e.seconds or 0.0) > quiet for e in calls)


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
