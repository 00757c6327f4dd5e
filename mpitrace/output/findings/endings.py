"""An entry for each way in which a job fails, and the phrases for how one rank ended."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from mpitrace.analysis.attribution import Places
from mpitrace.analysis.endings import (
    AbortedRank,
    CrashedRank,
    ErrorExit,
    Failure,
    KilledRank,
    failure_class,
    is_in_init,
    seconds_between,
    was_ended_by_runtime,
)
from mpitrace.analysis.places import UserPlace, trimmed, user_place
from mpitrace.output.findings.phrases import (
    Line,
    Words,
    at_place,
    exception_text,
    whereabouts,
    words,
)
from mpitrace.output.places import frame_name
from mpitrace.output.wording import duration, place, rank_list, run_list, size
from mpitrace.profile.ending import Ending, Signal
from mpitrace.profile.model import Rank
from mpitrace.profile.owners import owner_of
from mpitrace.profile.values import Location, Stack

_LISTED_FRAMES = 8
_LISTED_GROUPS = 3
# A null pointer plus a member's or an element's offset.
_NEAR_NULL = re.compile("0x[0-9a-f]{1,4}")
_FAULTS = {
    "SEGV_MAPERR": "nothing is mapped there",
    "SEGV_ACCERR": "the access is not permitted there",
    "BUS_ADRALN": "the address is misaligned",
    "BUS_ADRERR": "a mapped file is too short, or its file system full",
    "BUS_MCEERR_AR": "the memory has a hardware error",
    "BUS_MCEERR_AO": "the memory has a hardware error",
    "FPE_INTDIV": "integer division by zero",
    "FPE_INTOVF": "integer overflow",
    "FPE_FLTDIV": "floating-point division by zero",
    "FPE_FLTOVF": "floating-point overflow",
    "FPE_FLTUND": "floating-point underflow",
    "FPE_FLTINV": "invalid floating-point operation",
}
_CRASH_ADVICE = {
    "SIGSEGV": "check that line's pointers and indices; a build with -fsanitize=address or "
    "-fcheck=bounds shows where they go wrong",
    "SIGBUS": "check the free space in /dev/shm and behind any mapped file, and then `dmesg`",
    "SIGFPE": "check that line's divisors and operands",
    "SIGILL": "check that the program was built for this node's processor",
    "SIGABRT": "read the rank's last message: a failed assertion or a corrupt heap prints one",
}
_READ_MESSAGE = "read the rank's last message in the job's output"
_STACK_ADVICE = (
    "look for endless recursion or a large local array; else raise `ulimit -s` or OMP_STACKSIZE"
)


def how_it_ended(rank: Rank) -> str | None:
    """`crashed with SIGSEGV`, for one rank or several. None if that was not seen."""
    if not (ending := rank.ending):
        return None
    kind, signal = failure_class(rank), ending.signal
    if raised := ending.exception or (kind in (AbortedRank, ErrorExit) and rank.exception):
        return f"{'threw' if ending.exception else 'raised'} {exception_text(raised)}"
    if was_ended_by_runtime(rank):
        return "lost the launcher or another rank"
    if ending.failed_call:
        return f"had a fatal error in {ending.failed_call}"
    if kind is AbortedRank:
        code = ending.abort_code
        return "called MPI_Abort" + ("" if code is None else f" with code {code}")
    after = " after MPI_Finalize" * (ending.how == "finalized")
    if signal and signal.is_out_of_memory:
        return "ran out of memory and got SIGKILL"
    if signal:
        return f"{'crashed with' if kind is CrashedRank else 'got'} {signal.name}{after}"
    if ending.exit_status is not None:
        return f"exited with status {ending.exit_status}{after or ' without MPI_Finalize'}"
    return "got a fatal signal" if kind else None


def where_it_ended(rank: Rank, places: Places) -> str:
    """`, in update_halo (halo.c:17)`, or else its last call, or nothing."""
    if where := failure_place(rank, places):
        call, ending = rank.current_call, rank.ending
        is_inside = call and ending and failure_class(rank) is CrashedRank and _has_mpi(ending)
        return at_place(where) + (f", inside {call.function}" if call and is_inside else "")
    if rank.state == "finalized" or not (call := rank.current_call or rank.last_call):
        return ""
    where_called = at_place(places.of_call(rank, call))
    if failure_class(rank) is AbortedRank:
        return where_called
    return f", {'during' if rank.current_call else 'after'} {call.function}{where_called}"


def failure_place(rank: Rank, places: Places) -> UserPlace | None:
    """None without a stack, and for a rank that returned from its main program."""
    if not (stack := _stack(rank)) or was_ended_by_runtime(rank):
        return None
    call = rank.current_call if failure_class(rank) is AbortedRank and not rank.exception else None
    where = places.of(stack, call.function) if call else user_place(stack)
    is_own = owner_of(where.frame) in ("user", "library") and where.frame.function != "_start"
    return where if is_own else None


def _stack(rank: Rank) -> Stack | None:
    if rank.exception and failure_class(rank) in (AbortedRank, ErrorExit):
        return rank.exception.stack
    return rank.ending.stack if rank.ending else None


def _has_mpi(ending: Ending) -> bool:
    return ending.stack is not None and "mpi" in map(owner_of, ending.stack.frames)


@words.register(CrashedRank)
@words.register(AbortedRank)
@words.register(KilledRank)
@words.register(ErrorExit)
def _failure(failure: Failure) -> Words:
    first, places = failure.first, failure.places
    ending, how = first.ending, how_it_ended(first)
    assert ending
    if not failure.culprits:
        who = rank_list(each for each in failure.victims if how_it_ended(each) == how)
        lines = [*_memory(first, ending), *_victims("Killed", failure.victims, places)]
        if failure.unseen:
            return _after_unseen(failure, f"{who} {how}", lines)
        return Words(f"{who} {how} at the same moment", _advice(failure, ending), lines)
    where = where_it_ended(first, places)
    is_first = ", the first" * (len(failure.culprits) > 1)
    lines = [("Culprit", f"{whereabouts([first])}{is_first}: {how}{where}")]
    lines += [("Signal", text) for text in _signal_details(ending.signal)]
    if failure_place(first, places) and (stack := _stack(first)):
        lines += _stack_lines(stack, bool(ending.signal and ending.signal.sender == "kernel"))
    if isinstance(failure, KilledRank):
        lines += _memory(first, ending)
    lines += _victims("Victims", failure.victims, places, first)
    known_place = where if failure_place(first, places) else ""
    summary = f"{rank_list(failure.culprits)} {how}{known_place}"
    return Words(summary, _advice(failure, ending), lines)


def _after_unseen(failure: Failure, killed: str, lines: list[Line]) -> Words:
    unseen = f"rank{'s' * (sum(map(len, failure.unseen)) > 1)} {run_list(list(failure.unseen))}"
    advice = f"see in the job's output and the scheduler's log how {unseen} ended"
    if not all(map(is_in_init, failure.victims)):
        return Words(f"{killed}, perhaps after a failure of {unseen}, not seen", advice, lines)
    summary = f"{killed} in MPI_Init, and no MPI call of {unseen} was seen"
    return Words(summary, advice, [each for each in lines if each[0] != "Memory"])


def _signal_details(signal: Signal | None) -> Iterator[str]:
    if signal and signal.code:
        meaning = _FAULTS.get(signal.code)
        if signal.is_stack_overflow:
            meaning = "the stack has overflowed"
        elif _NEAR_NULL.fullmatch(signal.address or ""):
            meaning = "through a null pointer"
        address = f" at address {signal.address}" if signal.address else ""
        yield f"{signal.code}{address}" + (f": {meaning}" if meaning else "")
    elif signal and signal.sender in ("launcher", "other"):
        yield f"sent by {'its parent' if signal.sender == 'launcher' else 'another process'}"


def _stack_lines(stack: Stack, has_innermost: bool) -> list[Line]:
    """Innermost first, with a recursion as one frame."""
    frames: list[Location] = list(reversed(trimmed(stack)))
    if has_innermost and stack.frames[0] not in frames and stack.frames[0].function:
        frames.insert(0, stack.frames[0])
    runs = [(text, len(list(alike))) for text, alike in groupby(map(_frame_text, frames))]
    texts = [text + " (recursive)" * (count > 1) for text, count in runs]
    if len(texts) > _LISTED_FRAMES:
        texts[_LISTED_FRAMES - 2 : -1] = ["..."]
    return [("Stack", " < ".join(texts))] if len(frames) > 1 else []


def _frame_text(frame: Location) -> str:
    is_placed = frame.line and owner_of(frame) != "runtime"
    return place(frame) if is_placed else frame_name(frame)


def _memory(rank: Rank, ending: Ending) -> list[Line]:
    parts, around = [], rank.surroundings
    if resident := ending.memory_bytes or (around and around.usage.resident_bytes):
        parts.append(f"rank {rank.label} had {size(resident)} resident when last seen")
    if limit := around and around.memory_limit:
        whose = "its cgroup may use" if limit.cgroup else "its node has"
        parts.append(f"{whose} {size(limit.limit_bytes)}")
    if ending.signal and ending.signal.name == "SIGKILL":
        parts.append(
            {
                True: "the out-of-memory killer sent the signal",
                False: "the out-of-memory killer did not send the signal",
                None: "whether the out-of-memory killer sent the signal is unknown",
            }[ending.signal.is_out_of_memory]
        )
    return [("Memory", "; ".join(parts))] if parts else []


def _victims(
    heading: str, ranks: Sequence[Rank], places: Places, first: Rank | None = None
) -> list[Line]:
    groups: defaultdict[tuple[str, str], list[Rank]] = defaultdict(list)
    for rank in ranks:
        how = how_it_ended(rank) or ("ended" if rank.ending else "last seen running")
        groups[how, where_it_ended(rank, places)].append(rank)
    ordered = sorted(groups.items(), key=lambda group: -len(group[1]))
    lines = []
    for (how, where), alike in ordered[:_LISTED_GROUPS]:
        gap = seconds_between(first, alike[0]) if first and alike[0].ending else 0
        later = f" {duration(gap)} later" if gap > 0 else ""
        lines.append((heading, f"{rank_list(alike)} {how}{later}{where}"))
    if rest := [rank for _, alike in ordered[_LISTED_GROUPS:] for rank in alike]:
        lines.append((heading, f"{rank_list(rest)} elsewhere"))
    return lines


def _advice(failure: Failure, ending: Ending) -> str:
    first, signal = failure.first, ending.signal
    if isinstance(failure, KilledRank):
        return _advice_on_kill(first, signal)
    if ending.exception or (first.exception and not isinstance(failure, CrashedRank)):
        return "mend the cause of that exception, or catch it"
    if isinstance(failure, CrashedRank) and signal:
        if signal.is_stack_overflow:
            return _STACK_ADVICE
        if ending.stack:
            is_in_mpi = first.current_call and _has_mpi(ending) and signal.name == "SIGSEGV"
            usual = _CRASH_ADVICE.get(signal.name, _READ_MESSAGE)
            return "check the buffers, counts and datatypes of that call" if is_in_mpi else usual
        if first.coverage.from_start and signal.name == "SIGSEGV" and not signal.sender:
            return f"no handler could run, as when a thread's stack overflows: {_STACK_ADVICE}"
        return "for the line, read its core dump, or start the job with `mpitrace run`"
    if ending.failed_call:
        return "check that call's arguments; the MPI's message in the job's output names the error"
    if isinstance(failure, ErrorExit) and ending.exit_status == 0:
        return "have every rank call MPI_Finalize before it exits, or else MPI_Abort"
    return f"{_READ_MESSAGE}, and find why the program gave up"


def _advice_on_kill(rank: Rank, signal: Signal | None) -> str:
    if signal and signal.is_out_of_memory:
        return "ask for more memory, or put fewer ranks on a node; if it only grows, find the leak"
    if signal and signal.name == "SIGPIPE":
        return "find why the reader of its pipe or socket had gone"
    if signal and signal.name == "SIGXFSZ":
        return "raise `ulimit -f`, or write a smaller file"
    if signal and signal.name == "SIGXCPU":
        return "raise the limit on CPU time, `ulimit -t`"
    if signal and signal.name == "SIGALRM":
        return "find the program's or a library's alarm, and why it ran out"
    return f"find who sent it: see the scheduler's log, and `dmesg` on {rank.host}"
