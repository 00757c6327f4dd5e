"""How a rank ended, from the failures that it noted and the outcome that its saver saw."""

import re
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from mpitrace.capture.recorder.table import LAYOUT, Table, text_of
from mpitrace.profile.ending import CxxException, Ending, Sender, Signal, signal_name
from mpitrace.profile.model import Rank
from mpitrace.profile.owners import owner_of
from mpitrace.profile.values import Location, Stack

_SIGNAL, _EXIT, _ABORT, _LIBRARY_ABORT = (
    LAYOUT.constants[f"MPITRACE_FAILURE_{kind}"]
    for kind in ("SIGNAL", "EXIT", "ABORT", "LIBRARY_ABORT")
)
# From 1 up, as in sigaction(2).
_CODES: dict[int, tuple[str, str]] = {
    signal.SIGSEGV: ("SEGV", "MAPERR ACCERR BNDERR PKUERR"),
    signal.SIGBUS: ("BUS", "ADRALN ADRERR OBJERR MCEERR_AR MCEERR_AO"),
    signal.SIGFPE: ("FPE", "INTDIV INTOVF FLTDIV FLTOVF FLTUND FLTRES FLTINV FLTSUB"),
    signal.SIGILL: ("ILL", "ILLOPC ILLOPN ILLADR ILLTRP PRVOPC PRVREG COPROC BADSTK"),
}
_THROWS = re.compile(r"__cxa_(re)?throw|rethrow_exception|_Unwind_|__cxa_call_|__clang_call_term")
_PLAIN_TYPES = {"i": "int", "l": "long", "d": "double", "Pc": "char *", "PKc": "const char *"}
# A handler that prints a backtrace may start a debugger for it.
_HANDLER_SECONDS = 10.0
# The saver stamps a table four times a second.
_SAVER_SILENCE_SECONDS = 1.0
# The most that the clock of calls can be off.
_DRIFT_SECONDS = 1.0
_POLL_SECONDS = 0.01
_LARGEST = 2**62

# The stack of a failure: the sampler's by its number, or else the frames at its address.
StackOf = Callable[[int, int], Stack | None]


def await_outcome(table: Table) -> None:
    """For a rank that has just died on this node, of which its saver is about to say more."""
    deadline = time.time() + _SAVER_SILENCE_SECONDS
    stamped = int(table.header["saved"]["unix_ns"]) / 1e9
    while time.time() < min(deadline, stamped + _SAVER_SILENCE_SECONDS):
        outcome = _outcome(table)
        if outcome["ended_unix_ns"] or not _has(outcome, "OUTCOME_WATCHED"):
            return
        time.sleep(_POLL_SECONDS)


def with_ending(rank: Rank, table: Table, stack_of: StackOf) -> Rank:
    if not rank.ending:
        return rank
    stack_of = cache(stack_of)
    outcome, failures = _outcome(table), list(table.array("failures"))
    ending = _with_outcome(rank.ending, outcome)
    finals = [each for each in failures if not _has(each, "FAILURE_HANDLED")]
    cause: np.void | None
    if finals:
        cause = _origin(finals[0], failures, stack_of)
    else:
        cause = next((e for e in failures[::-1] if _was_fatal(e, ending, rank)), None)
    exits = [int(each["number"]) % 256 for each in finals if each["kind"] == _EXIT]
    if exits and not _has(outcome, "OUTCOME_HAS_STATUS"):
        ending = replace(ending, exit_status=exits[-1])
    if cause is not None:
        ending = _with_failure(ending, cause, _stack(cause, stack_of), rank)
    return replace(rank, ending=ending)


def _outcome(table: Table) -> np.void:
    records = table.array("outcome")
    outcome: np.void = records[0] if len(records) else np.zeros(1, records.dtype)[0]
    return outcome


def _has(record: np.void, flag: str) -> bool:
    return bool(record["flags"] & LAYOUT.constants[f"MPITRACE_{flag}"])


def _either(record: np.void, yes: str, no: str) -> bool | None:
    return _has(record, yes) or (False if _has(record, no) else None)


def _time(unix_ns: np.uint64) -> float | None:
    return int(unix_ns) / 1e9 or None


def _with_outcome(ending: Ending, outcome: np.void) -> Ending:
    if _has(outcome, "OUTCOME_HAS_STATUS"):
        ending = ending.with_wait_status(int(outcome["wait_status"]) % 65536)
    elif _has(outcome, "OUTCOME_OUT_OF_MEMORY"):
        ending = ending.with_wait_status(signal.SIGKILL)
    if ending.how == "finalized" and not ending.signal:
        return replace(ending, stop_requested_at=_time(outcome["stop_unix_ns"]))
    if ending.signal and ending.signal.name == "SIGKILL":
        is_it = _either(outcome, "OUTCOME_OUT_OF_MEMORY", "OUTCOME_NOT_OUT_OF_MEMORY")
        ending = replace(ending, signal=replace(ending.signal, is_out_of_memory=is_it))
    return replace(
        ending,
        began_at=_time(outcome["ended_unix_ns"]),
        stop_requested_at=_time(outcome["stop_unix_ns"]),
        was_alone=_either(outcome, "OUTCOME_ALONE", "OUTCOME_WITH_OTHERS"),
        memory_bytes=int(outcome["resident_bytes"]) % _LARGEST or None,
    )


def _origin(final: np.void, failures: list[np.void], stack_of: StackOf) -> np.void:
    """The signal whose handler led to this failure, or else the failure itself."""
    origin = final
    for earlier in reversed(failures):
        if earlier["tid"] == origin["tid"] and _leads_to(earlier, origin, stack_of):
            origin = earlier
    return origin


def _leads_to(handled: np.void, later: np.void, stack_of: StackOf) -> bool:
    seconds = (int(later["unix_ns"]) - int(handled["unix_ns"])) / 1e9
    if seconds <= 0:
        return False
    is_raised = _has(later, "FAILURE_FROM_ITSELF")
    if not (handled["stack"] and later["stack"]):
        return is_raised and handled["number"] == later["number"] and seconds < _HANDLER_SECONDS
    # A signal that a handler raises again arrives as that handler returns, or else inside it.
    if handled["pc"] == later["pc"]:
        return is_raised and bool((handled["registers"] == later["registers"]).all())
    inner, outer = _stack(handled, stack_of), _stack(later, stack_of)
    return bool(inner and outer and inner.frames[0] in outer.frames)


def _was_fatal(handled: np.void, ending: Ending, rank: Rank) -> bool:
    """For a signal after which the rank noted nothing more: its handler may have recovered."""
    at, name = _time(handled["unix_ns"]) or 0.0, signal_name(int(handled["number"]))
    went_on_for = (rank.last_progress_at or 0.0) - at
    if (ending.began_at or ending.at or at) - at > _HANDLER_SECONDS:
        return False
    if ending.signal:
        return ending.signal.name == name and went_on_for < _DRIFT_SECONDS
    return went_on_for < 0 and ending.how != "finalized" and ending.exit_status != 0


def _stack(failure: np.void, stack_of: StackOf) -> Stack | None:
    stack = stack_of(int(failure["stack"]), int(failure["pc"]))
    frames = stack.frames if stack else ()
    # In a relinked program, only their names tell the recorder's frames.
    noted = [at for at, e in enumerate(frames) if (e.function or "").startswith("mpitrace_note")]
    own = [each for each in frames[max(noted, default=0) :] if not _is_recorders(each)]
    is_known = failure["stack"] or failure["kind"] == _SIGNAL
    return Stack(own) if is_known and any(each.module or each.file for each in own) else None


def _is_recorders(frame: Location) -> bool:
    return (frame.module or "").startswith("libmpitrace") or (frame.function or "").startswith(
        "mpitrace_"
    )


def _with_failure(ending: Ending, failure: np.void, stack: Stack | None, rank: Rank) -> Ending:
    kind, number = failure["kind"], int(failure["number"])
    ending = replace(ending, began_at=_time(failure["unix_ns"]), stack=stack, signal=None)
    if failure["in_handler_of"]:
        return replace(ending, signal=Signal(signal_name(int(failure["in_handler_of"]))))
    if kind == _ABORT:
        return replace(ending, abort_code=number)
    if kind == _SIGNAL:
        return replace(ending, signal=_signal(failure), exception=_exception(failure, stack))
    # An MPI library exits of its own accord only on an error.
    call = next((each.call for each in rank.threads if each.id == failure["tid"]), None)
    owners = (owner_of(frame) for frame in (stack.frames if stack else ()))
    is_by_mpi = next((each for each in owners if each != "runtime"), None) == "mpi"
    if kind == _LIBRARY_ABORT or is_by_mpi or (call and not stack):
        return replace(ending, failed_call=call.function if call else _outermost_call(stack))
    return ending


def _outermost_call(stack: Stack | None) -> str:
    """For a local call, such as MPI_Comm_rank, which is not recorded."""
    names = (frame.function or "" for frame in reversed(stack.frames if stack else ()))
    return next((name.lstrip("P") for name in names if re.match("P?MPI_", name)), "MPI")


def _signal(failure: np.void) -> Signal:
    number, code = int(failure["number"]), int(failure["signal_code"])
    prefix, names = _CODES.get(number, ("", ""))
    named = dict(enumerate(names.split(), 1)).get(code)
    sender: Sender = "kernel" if code > 0 else "other"
    if _has(failure, "FAILURE_FROM_ITSELF"):
        sender = "itself"
    elif _has(failure, "FAILURE_FROM_PARENT"):
        sender = "launcher"
    has_address = named and number in (signal.SIGSEGV, signal.SIGBUS)
    return Signal(
        signal_name(number),
        named and f"{prefix}_{named}",
        hex(failure["address"]) if has_address else None,
        _has(failure, "FAILURE_STACK_OVERFLOW"),
        sender,
    )


def _exception(failure: np.void, stack: Stack | None) -> CxxException | None:
    """The thread's latest may have been caught long ago."""
    frames = stack.frames if stack else ()
    if not (failure["type"][0] and any(_THROWS.search(e.function or "") for e in frames)):
        return None
    return CxxException(type_name(text_of(failure["type"])), text_of(failure["text"]))


def type_name(mangled: str) -> str:
    """Of a class in namespaces. Anything else, such as a template, is left as it is."""
    rest = mangled.removeprefix("*")
    rest = rest[1:-1] if rest.startswith("N") and rest.endswith("E") else rest
    names = ["std"] * rest.startswith("St")
    rest = rest.removeprefix("St")
    while match := re.match(r"[1-9][0-9]?", rest):
        end = match.end() + int(match[0])
        names.append(rest[match.end() : end])
        rest = rest[end:]
    shown = "::".join(name for name in names if not name.startswith("_GLOBAL__N"))
    return _PLAIN_TYPES.get(mangled, mangled) if rest or not shown else shown
