"""Reads what ranks' calls were given from their frames and their MPI's objects."""

import contextlib
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from mpitrace.capture.inspection.operations import Arguments
from mpitrace.capture.inspection.readings import Handle, Reading, Seen, with_reading
from mpitrace.capture.inspection.snapshots import is_programs_own
from mpitrace.capture.roles import roles_of
from mpitrace.profile.classes import INIT_FUNCTIONS, LIFECYCLE_FUNCTIONS, function_class
from mpitrace.profile.model import Rank
from mpitrace.profile.operations import Communicator
from mpitrace.profile.selection import is_local
from mpitrace.stacks.arguments.files import Files
from mpitrace.stacks.arguments.libraries import Libraries
from mpitrace.stacks.arguments.search import Search
from mpitrace.stacks.reader import ProcessStacks, ThreadStack
from mpitrace.target import background, procfs
from mpitrace.target.memory import Memory
from mpitrace.target.objects.library import Epoch, Library, unless_unreadable
from mpitrace.target.process import ProcessKey, RankProcess

_MAX_THREADS = 64
_POLL_SECONDS = 3.0
# For all the ranks of one user. It takes memory that is forged, or does not answer.
_ROUND_SECONDS = 10.0

_readers = background.ReaderThreads(rationed=False)


class ArgumentReader:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._files = Files()
        self._libraries = Libraries(self._files)
        self._readings: dict[int, Reading] = {}

    def read(
        self,
        processes: Sequence[RankProcess],
        stacks: Mapping[ProcessKey, ProcessStacks],
        ranks: Mapping[int, Rank],
    ) -> None:
        """Call it as soon as the stacks are taken, since their objects do not last."""
        earlier, readings = self._readings, {}
        spent: defaultdict[int, float] = defaultdict(float)
        here = Counter(process.identity.launch for process in processes)
        for process in processes:
            threads, before = stacks[process.key].threads, earlier.get(process.pid)
            is_alone = here[process.identity.launch] == process.identity.size
            work = partial(self._read, process, threads, ranks.get(process.pid), is_alone)
            if spent[process.uid] > _ROUND_SECONDS:
                continue
            began = time.monotonic()
            with contextlib.suppress(OSError):
                reading = _readers.start(process.uid, work).result()
                _keep_polls(reading, before or Reading(), threads)
                readings[process.pid] = reading
            spent[process.uid] += time.monotonic() - began
        self._readings = readings

    def annotated(self, rank: Rank) -> Rank:
        reading = self._readings.get(rank.pid)
        return with_reading(rank, reading) if reading and not rank.ending else rank

    def _read(
        self,
        process: RankProcess,
        threads: Sequence[ThreadStack],
        rank: Rank | None,
        is_alone: bool,
    ) -> Reading:
        """`is_alone` is whether all of its job is on this node."""
        reading = Reading()
        functions = {thread.call.function for thread in threads if thread.call}
        if not threads or functions & INIT_FUNCTIONS:
            return reading
        background.leave_descriptors()
        with procfs.closing(os.open(f"/proc/{process.pid}/mem", os.O_RDONLY)) as fd:
            process.image.check_owner()
            memory = Memory(fd)
            library = self._libraries.open(process, memory)
            if library is None:
                return reading
            epochs = unless_unreadable(library.epochs)
            is_only_thread = sum(is_programs_own(each) or not each.frames for each in threads) <= 1
            for thread in [each for each in threads if each.call][:_MAX_THREADS]:
                if thread.call and thread.call_frames and (roles := roles_of(thread.call.function)):
                    search = Search(
                        self._files, process.image, memory, thread.call_frames, is_only_thread
                    )
                    arguments = Arguments(thread.call.function, roles, search, library)
                    callees = {frame.function for frame in thread.frames}
                    if found := unless_unreadable(arguments.read, callees, epochs or ()):
                        reading.calls[thread.tid] = Seen(thread.call, time.time(), *found)
            reading.recorded = _recorded(library, rank.communicators if rank else ())
            reading.unexpected = unless_unreadable(library.unexpected)
        reading.epochs = None if epochs is None else _granted(epochs, threads, reading)
        # A library takes messages in only while the rank is in a call.
        is_receiving = any(not is_local(name) for name in functions - LIFECYCLE_FUNCTIONS)
        covers = reading.unexpected.covers if reading.unexpected and is_receiving else "nothing"
        reading.has_all_unexpected = covers == "all" or (covers == "node" and is_alone)
        return reading


def _granted(
    epochs: Sequence[Epoch], threads: Sequence[ThreadStack], reading: Reading
) -> tuple[Epoch, ...] | None:
    """Open MPI lists a lock from when it is asked for. None if such a one cannot be told."""
    for thread in threads:
        if thread.call and thread.call.function in ("MPI_Win_lock", "MPI_Win_lock_all"):
            seen = reading.calls.get(thread.tid)
            asked = seen.operations[0].message if seen and seen.operations else None
            is_one = thread.call.function == "MPI_Win_lock"
            if not (asked and asked.communicator) or (is_one and asked.peer is None):
                return None
            epochs = [
                each
                for each in epochs
                if each.window != asked.communicator or (is_one and each.target != asked.peer)
            ]
    return tuple(epochs)


def _recorded(library: Library, known: Iterable[Communicator]) -> dict[Handle, Communicator]:
    return {
        (each.kind, each.handle): found
        for each in known
        if each.handle and (found := unless_unreadable(library.of_kind, each.kind, each.handle))
    }


def _keep_polls(reading: Reading, before: Reading, threads: Sequence[ThreadStack]) -> None:
    """A thread that polls is often caught between two polls, or in one that has just begun."""
    for thread in threads:
        earlier, now = before.calls.get(thread.tid), reading.calls.get(thread.tid)
        if not earlier or function_class(earlier.call.function) != "poll" or (now and now.has_all):
            continue
        if thread.call in (None, earlier.call) and time.time() - earlier.at < _POLL_SECONDS:
            reading.calls[thread.tid] = earlier
