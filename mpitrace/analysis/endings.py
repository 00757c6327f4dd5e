"""Which rank failed first, and how. Those that the launcher killed afterwards are victims."""

import math
from collections.abc import Sequence

from mpitrace.analysis import policy
from mpitrace.analysis.attribution import Places
from mpitrace.analysis.finding import Confidence, Finding, Unknown
from mpitrace.analysis.hangs.dead_rank import DeadRank
from mpitrace.analysis.over import is_over, was_timed_out
from mpitrace.analysis.stall import Hang, unseen_count
from mpitrace.analysis.totals import missing_ranks
from mpitrace.profile.ending import Ending
from mpitrace.profile.model import Job, Rank

_CRASHES = frozenset({"SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS"})
# By these a user or a scheduler ends a job, and a launcher its survivors.
_STOPS = frozenset(
    {"SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGALRM"}
)


class Failure(Finding):
    # The first of the culprits to fail or, where none can be named, any rank that did.
    first: Rank
    # The others that did not end well, or have yet to end.
    victims: Sequence[Rank]
    places: Places
    # Ranks that were not seen, of which one may have been the first.
    unseen: Sequence[range] = ()


class CrashedRank(Failure):
    kind = "crashed_rank"


class AbortedRank(Failure):
    kind = "aborted_rank"


class KilledRank(Failure):
    kind = "killed_rank"


class ErrorExit(Failure):
    kind = "error_exit"


def explain(job: Job, hang: Hang | None) -> Failure | None:
    """None if no rank failed, if the job was ended from outside, or if `hang` says more."""
    if not job.ranks or (isinstance(hang, DeadRank) and not is_over(job)):
        return None
    if _was_ended_in_init(job):
        return _failure(KilledRank, job, job.ranks[0], [], "low")
    if alone := _stopped_alone(job):
        return _failure(KilledRank, job, alone, [alone], "medium")
    if not (failed := sorted(_unprovoked(job), key=_time)):
        return None
    first = next(filter(_is_own_doing, failed), None)
    if not first or (not _is_own_doing(failed[0]) and _precedes(failed[0], first)):
        return _killed(job, failed[0], failed, hang)
    kind = failure_class(first)
    assert kind
    if kind is ErrorExit and _ending(first).exit_status == 0 and not any(map(_signal, job.ranks)):
        return None  # A program that merely leaves out MPI_Finalize.
    places = Places(job.ranks)
    manner = _manner(first, places)
    culprits = [each for each in failed if _manner(each, places) == manner]
    return _failure(kind, job, first, culprits, "high")


def failure_class(rank: Rank) -> type[Failure] | None:
    """By its own ending alone. None for a rank that ended well, was told to, or did so unseen."""
    if not (ending := rank.ending) or stop_signal(rank) or was_ended_by_runtime(rank):
        return None
    if ending.abort_code is not None or ending.failed_call:
        return AbortedRank
    if (signal := ending.signal) and signal.name in _CRASHES:
        return KilledRank if signal.sender in ("launcher", "other") else CrashedRank
    if ending.how == "aborted":
        return AbortedRank
    if signal:
        return KilledRank
    if ending.exit_status is None:
        # The recorder would have seen an exit or a crash.
        return KilledRank if ending.was_alone else None
    is_early = ending.how != "finalized" and rank.coverage.has_counts
    return ErrorExit if ending.exit_status or is_early else None


def was_ended_by_runtime(rank: Rank) -> bool:
    """Open MPI aborts from its PMIx event thread once the launcher, or another rank, is gone."""
    ending = rank.ending
    # The failed call has no name where the thread had made none.
    frames = ending.stack.frames if ending and ending.failed_call == "MPI" and ending.stack else ()
    is_in_loop = any(frame.function == "event_base_loop" for frame in frames)
    return is_in_loop and any("pmix" in (frame.module or "") for frame in frames)


def stop_signal(rank: Rank) -> str | None:
    """The signal by which it was told to end."""
    if rank.exception and rank.exception.type == "KeyboardInterrupt":
        return "SIGINT"
    return name if (name := _signal(rank)) in _STOPS else None


def outside_signal(job: Job) -> str | None:
    """The one that ended a job without a failure. None if a rank that is unseen may have failed."""
    names = {stop_signal(rank) or _signal(rank) for rank in job.ranks if not unseen_count(job)}
    return next((name for name in (*sorted(_STOPS), "SIGKILL") if name in names), None)


def seconds_between(first: Rank, later: Rank) -> float:
    return _time(later) - _time(first)


def is_in_init(rank: Rank) -> bool:
    return rank.current_call is not None and rank.current_call.function.startswith("MPI_Init")


def _was_told_to_end(job: Job) -> bool:
    return any(
        was_timed_out(rank) or (rank.ending and rank.ending.stop_requested_at) for rank in job.ranks
    )


def _was_ended_in_init(job: Job) -> bool:
    """As by a launcher that has lost a rank before that rank's first MPI call."""
    if not unseen_count(job) or _was_told_to_end(job):
        return False
    return all(
        is_in_init(rank) and _signal(rank) in ("SIGTERM", "SIGKILL") and not _is_own_doing(rank)
        for rank in job.ranks
    )


def _stopped_alone(job: Job) -> Rank | None:
    """A rank that died of a signal which as a rule ends whole jobs, but which reached only it."""
    if unseen_count(job) or _was_told_to_end(job) or not all(rank.ending for rank in job.ranks):
        return None
    first, *rest = sorted(job.ranks, key=_time)
    name, ending = _signal(first), _ending(first)
    # A rank with a stack has answered the signal, and the others may still have been doing so.
    if name not in _STOPS - {"SIGINT"} or not ending.was_alone or ending.stack or not rest:
        return None

    def is_later(rank: Rank) -> bool:
        if _signal(rank) in (name, None):
            return seconds_between(first, rank) > policy.CLEARLY_EARLIER_SECONDS
        return _precedes(first, rank)

    # A rank that exited or aborted may have been answering the same signal.
    is_alone = all(is_later(e) and (_signal(e) or _ending(e).failed_call) for e in rest)
    return first if is_alone else None


def _unprovoked(job: Job) -> list[Rank]:
    """The ranks that failed, and not because the job had been told to end."""
    failed = [rank for rank in job.ranks if failure_class(rank)]
    if not failed:
        return []
    stopped = min(filter(stop_signal, job.ranks), key=_time, default=None)
    requests = (rank.ending.stop_requested_at for rank in job.ranks if rank.ending)
    # Another node's clock may be behind.
    any_request = min(filter(None, requests), default=math.inf) + policy.CLEARLY_EARLIER_SECONDS
    is_timed_out = any(map(was_timed_out, job.ranks))

    def is_odd_one_out(killed: Rank, stopped: Rank) -> bool:
        """A launcher's own SIGKILL would have come after its SIGTERM."""
        is_timed = _ending(killed).began_at and _ending(stopped).began_at
        is_later = _time(killed) > _time(stopped) if is_timed else _precedes(stopped, killed)
        return len(failed) == 1 and not is_later

    def is_unprovoked(rank: Rank) -> bool:
        since_request = _time(rank) - min(_ending(rank).stop_requested_at or math.inf, any_request)
        if not _is_own_doing(rank):
            is_first = not stopped or _precedes(rank, stopped) or is_odd_one_out(rank, stopped)
            return is_first and since_request < 0 and not is_timed_out
        # A job may take SIGTERM as a warning, and work on.
        is_reply = 0 <= since_request < policy.SCHEDULER_GRACE_SECONDS
        return not (is_reply or (stopped and _precedes(stopped, rank)))

    return list(filter(is_unprovoked, failed))


def _killed(job: Job, first: Rank, failed: Sequence[Rank], hang: Hang | None) -> Failure | None:
    together = [each for each in failed if each is first or not _precedes(first, each)]
    was_hung = hang and hang.verdict == "hung" and not isinstance(hang, DeadRank)
    if hang and was_hung and (hang.proof or len(together) > 1):
        return None
    if unseen_count(job) and len(together) == len(job.ranks):
        return _failure(KilledRank, job, first, [], "low")
    if len(together) == 1:
        is_first = all(_precedes(first, each) for each in job.ranks if stop_signal(each))
        is_sure = is_first and _signal(first) and not unseen_count(job)
        return _failure(KilledRank, job, first, together, "high" if is_sure else "medium")
    # A launcher can kill the survivors faster than a watcher looks, but they were then waiting.
    outside = [each for each in together if not each.current_call]
    if len(outside) == 1 and len(together) > 2:
        return _failure(KilledRank, job, outside[0], outside, "low", "first_to_die")
    return _failure(KilledRank, job, first, [], "low", "first_to_die")


def _failure(
    kind: type[Failure],
    job: Job,
    first: Rank,
    culprits: Sequence[Rank],
    confidence: Confidence,
    *unknowns: Unknown,
) -> Failure:
    accused = set(map(id, culprits))
    others = (rank for rank in job.ranks if id(rank) not in accused)
    return kind(
        verdict="failed",
        confidence=confidence,
        culprits=[rank for rank in job.ranks if id(rank) in accused],
        unknowns=unknowns,
        first=first,
        victims=[rank for rank in others if rank.state != "finalized" or failure_class(rank)],
        places=Places(job.ranks),
        unseen=missing_ranks(job),
    )


def _is_own_doing(rank: Rank) -> bool:
    """As against a kill, which may be the launcher's answer to another rank's end."""
    signal = _ending(rank).signal
    is_by_kernel = signal and (signal.is_out_of_memory or signal.name in ("SIGPIPE", "SIGXFSZ"))
    return failure_class(rank) not in (KilledRank, None) or bool(is_by_kernel)


def _precedes(first: Rank, later: Rank) -> bool:
    """Whether it certainly ended earlier. Clocks differ, and a watcher looks only so often."""
    one, other, gap = _ending(first), _ending(later), seconds_between(first, later)
    if other.signal and other.signal.is_out_of_memory and not _is_own_doing(first):
        # A node that is out of memory holds up the watcher, which then sees deaths in any order.
        is_exact: bool | None = False
    elif first.host == later.host:
        # Kills that come together take effect in any order. What a rank does itself is timed.
        is_exact = one.was_alone or _is_own_doing(first) or _is_own_doing(later)
    else:
        # A launcher kills all of another node's ranks at once.
        is_exact = bool(one.was_alone) and other.was_alone is False and not _is_own_doing(later)
    margin = 0 if is_exact and one.began_at and other.began_at else policy.CLEARLY_EARLIER_SECONDS
    return gap > margin


def _manner(rank: Rank, places: Places) -> object:
    """Equal for ranks that failed in the same way, at the same place."""
    ending = _ending(rank)
    place = places.of(ending.stack, None).key if ending.stack else None
    how = _signal(rank) if failure_class(rank) is not AbortedRank else ending.failed_call
    status = ending.exit_status if failure_class(rank) is ErrorExit else ending.abort_code
    return failure_class(rank), _is_own_doing(rank), how, status, place


def _ending(rank: Rank) -> Ending:
    assert rank.ending
    return rank.ending


def _signal(rank: Rank) -> str | None:
    return rank.ending.signal.name if rank.ending and rank.ending.signal else None


def _time(rank: Rank) -> float:
    return _ending(rank).began_at or _ending(rank).at or 0.0
