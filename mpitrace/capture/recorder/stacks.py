"""Adds the stacks that the node's sampler has put in a table to its rank."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mpitrace.capture.fault_paths import fault_paths
from mpitrace.capture.ledger import is_progress
from mpitrace.capture.paths import with_paths
from mpitrace.capture.recorder.stack_tree import StackTree
from mpitrace.capture.recorder.table import LAYOUT, Module, Table
from mpitrace.capture.records import Records
from mpitrace.profile.classes import function_class
from mpitrace.profile.model import CallPath, Rank, Thread
from mpitrace.profile.notes import Code, Note
from mpitrace.profile.values import Location, Stack

_RETURNED = LAYOUT.constants["MPITRACE_TIME_RETURNED"]
_IN_FLIGHT = LAYOUT.constants["MPITRACE_TIME_IN_FLIGHT"]
_ELAPSED = LAYOUT.constants["MPITRACE_TIME_ELAPSED"]
_ON_CPU = LAYOUT.constants["MPITRACE_TIME_ON_CPU"]
_FAULTS = LAYOUT.constants["MPITRACE_TIME_FAULTS"]
_FROM_MEMORY = LAYOUT.constants["MPITRACE_STACK_FROM_MEMORY"]
_PROGRAMS_OWN = LAYOUT.constants["MPITRACE_STACK_PROGRAMS_OWN"]
_NO_PERF = LAYOUT.constants["MPITRACE_SAMPLING_NO_PERF"]
_PYTHON_UNREAD = LAYOUT.constants["MPITRACE_SAMPLING_PYTHON_UNREAD"]
# Of each kind. Naming a stack is the dearest part of reading a table.
_MOST_STACKS = 400
# The sampler stamps the table several times a second, and starts within as long.
_SILENT_SECONDS = 10.0
_LONGEST_NS = 1 << 50

# By the function's index and the stack's number.
_Weights = dict[tuple[int, int], float]
# Each site's function, and when it was last entered or left.
_LastSeen = Sequence[tuple[int, int]]


class SampledStacks:
    """`frames` names an address inside an instruction, given the modules."""

    def __init__(
        self, frames: Callable[[int, Sequence[Module]], Sequence[Location]], has_live_paths: bool
    ) -> None:
        # Whether a running rank gets call paths. One that has ended always does.
        self.has_live_paths = has_live_paths
        self._names: Sequence[str] = ()
        self.frames = frames
        self._modules: list[Module] = []

    def add_to(
        self, rank: Rank, table: Table, names: Sequence[str], sites: _LastSeen, threads: Records
    ) -> Rank:
        """`sites` and `threads` have the table's own timestamps."""
        self._names = names
        if not table.sections["sampling"].offset:
            return rank
        for module in table.modules(len(self._modules), "path_modules"):
            self._modules.append(module)
            # This opens the file, which may be out of reach once the rank has gone.
            self.frames(module.start, self._modules)
        notes = list(_remarks(rank, table))
        kept = [] if rank.state == "finalized" else self._current(table, sites, threads)
        has_paths = self.has_live_paths or rank.state != "running"
        if not (kept or has_paths):
            return replace(rank, notes=(*rank.notes, *map(Note, notes)))

        tree = StackTree(table, lambda address: self.frames(address, self._modules))
        rank = _with_threads(rank, kept, tree)
        if any(record["flags"] & _FROM_MEMORY for record in kept):
            notes.append("stack_from_memory")
        if has_paths:
            rank = with_paths(rank, [*self._samples(rank, table, tree), *_calls_in_flight(rank)])
            rank = replace(rank, fault_paths=fault_paths(_faults(table, tree)))
        return replace(rank, notes=(*rank.notes, *map(Note, notes)))

    def stack(self, table: Table, number: int) -> Stack | None:
        """Any one of the table's, once `add_to` has read its modules."""
        return StackTree(table, lambda address: self.frames(address, self._modules)).stack(number)

    def _current(self, table: Table, sites: _LastSeen, threads: Records) -> list[np.void]:
        """The threads' stacks that no progress has overtaken."""
        records = table.array("thread_stacks")
        records = records[(records["tid"] > 0) & (records["stack"] > 0)]
        if not len(records):
            return []
        progress = {number for number, name in enumerate(self._names) if is_progress(name)}
        progress_at = max((at for function, at in sites if function in progress), default=0)
        calls = {
            int(thread["tid"]): thread["frames"][0]["entered_at"]
            for thread in threads
            if thread["depth"] and not self._is_poll(int(thread["frames"][0]["function"]))
        }
        return [
            record
            for record in records
            if (
                record["entered_at"] == calls[record["tid"]]
                if record["tid"] in calls
                else record["seen_at"] > progress_at
            )
        ]

    def _is_poll(self, function: int) -> bool:
        return function < len(self._names) and function_class(self._names[function]) == "poll"

    def _samples(self, rank: Rank, table: Table, tree: StackTree) -> Iterator[CallPath]:
        times = table.array("path_times")
        times = times[(times["ns"] > 0) & (times["ns"] < _LONGEST_NS)]
        returned, in_flight = (
            _heaviest(times[(times["kind"] == kind) & (times["function"] < len(self._names))])
            for kind in (_RETURNED, _IN_FLIGHT)
        )
        for (function, node), seconds in _refined(returned, in_flight, tree).items():
            yield CallPath(self._names[function], tree.stack(node), seconds)
        for node, seconds in _thinned(_outside_mpi(rank, table, times), tree):
            yield CallPath(None, tree.stack(node), seconds)


def _faults(table: Table, tree: StackTree) -> Iterator[tuple[Stack | None, int]]:
    times = table.array("path_times")
    counts = _heaviest(times[(times["kind"] == _FAULTS) & (times["ns"] < _LONGEST_NS)])
    return ((tree.stack(node), faults) for node, faults in counts[["stack", "ns"]].tolist())


def _sampling(table: Table) -> tuple[int, int, int]:
    return next(iter(table.array("sampling").tolist()), (0, 0, 0))


def _remarks(rank: Rank, table: Table) -> Iterator[Code]:
    flags, until, _ = _sampling(table)
    started, saved = (int(table.header[name]["timestamp"]) for name in ("started", "saved"))
    silence = (saved - max(until, started)) * table.number("tick_ns_q32") / 2**32 / 1e9
    if silence > _SILENT_SECONDS or (not until and rank.observed_seconds > _SILENT_SECONDS / 10):
        yield "paths_cut_short" if until else "paths_unsampled"
    if flags & _NO_PERF:
        yield "hot_code_partial"
    if flags & _PYTHON_UNREAD:
        yield "python_unread"


def _with_threads(rank: Rank, records: Sequence[np.void], tree: StackTree) -> Rank:
    threads = {thread.id: thread for thread in rank.threads}
    found = {int(r["tid"]): (r, stack) for r in records if (stack := tree.stack(int(r["stack"])))}
    if not found:
        return rank
    for tid, (record, stack) in found.items():
        is_own = bool(record["flags"] & _PROGRAMS_OWN)
        threads[tid] = replace(threads.get(tid) or Thread(tid, is_own), stack=stack)
    return replace(
        rank,
        threads=tuple(sorted(threads.values(), key=lambda thread: thread.id != rank.pid)),
        coverage=replace(rank.coverage, has_stacks=True),
    )


def _calls_in_flight(rank: Rank) -> Iterator[CallPath]:
    """A hook samples a call only when it returns."""
    for thread in rank.threads:
        if (call := thread.call) and thread.stack and function_class(call.function) != "poll":
            yield CallPath(call.function, thread.stack, call.seconds or 0.0)


def _heaviest(times: Records) -> Records:
    return times[np.argsort(times["ns"])[-_MOST_STACKS:]]


def _refined(returned: Records, in_flight: Records, tree: StackTree) -> _Weights:
    """Shares out each of the hook's stacks among the fuller ones that were seen in flight.

    Those have Python's frames, and reach past a frame that is too large to copy.
    """
    fuller: defaultdict[tuple[int, int], dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for _, function, node, native, ns in in_flight.tolist():
        fuller[function, native][node] += ns
    weights: _Weights = defaultdict(float)
    for _, function, node, _, ns in returned.tolist():
        shares = _extensions(function, node, fuller, tree) or {node: 1}
        whole = sum(shares.values())
        for each, share in shares.items():
            weights[function, each] += ns / 1e9 * share / whole
    return dict(sorted(weights.items(), key=lambda item: item[1])[-_MOST_STACKS:])


def _extensions(
    function: int, node: int, fuller: Mapping[tuple[int, int], Mapping[int, int]], tree: StackTree
) -> Mapping[int, int]:
    if not fuller or not (known := tree.part_before_cut(node)):
        return fuller.get((function, node), {})
    shares: defaultdict[int, int] = defaultdict(int)
    for (other, native), stacks in fuller.items():
        if other == function and tree.places(native)[: len(known)] == known:
            for each, ns in stacks.items():
                shares[each] += ns
    return shares


def _outside_mpi(rank: Rank, table: Table, times: Records) -> Records:
    """A rank is preempted wherever it runs, so its wait for a CPU goes with its time on one.

    Time in the kernel, which perf events miss without root, belongs to no such share.
    """
    outside = times[np.isin(times["kind"], (_ELAPSED, _ON_CPU))]
    is_on_cpu = outside["kind"] == _ON_CPU
    useful_ns = (rank.observed_seconds - (rank.mpi_seconds or 0.0)) * 1e9
    waited_ns = min(_sampling(table)[2], useful_ns - outside["ns"].sum(dtype=float), _LONGEST_NS)
    if waited_ns > 0 and is_on_cpu.any():
        on_cpu = outside["ns"][is_on_cpu]
        outside["ns"][is_on_cpu] = on_cpu * (1 + waited_ns / on_cpu.sum(dtype=float))
    return outside


def _thinned(times: Records, tree: StackTree) -> Iterator[tuple[int, float]]:
    """Hot code has a stack for each instruction. Light ones go to a neighbour in the same code."""
    step = float(times["ns"].sum(dtype=float)) / _MOST_STACKS if len(times) > _MOST_STACKS else 0.0
    weighted = zip(times["stack"].tolist(), times["ns"].tolist(), strict=True)
    carried, last = 0.0, 0
    for node, ns in sorted(weighted, key=lambda each: tree.position(each[0])):
        if ns >= step:
            yield node, ns / 1e9
            continue
        carried, last = carried + ns, node
        if carried >= step:
            yield node, carried / 1e9
            carried = 0.0
    if carried:
        yield last, carried / 1e9
