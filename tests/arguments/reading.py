"""Reads one rank of a running job as the inspector does, and says in short what was found."""

import contextlib
import os
import time

from mpitrace.capture.inspection.arguments import ArgumentReader
from mpitrace.profile.model import Thread
from mpitrace.stacks.reader import StackReader
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target import procfs
from mpitrace.target.identity import Identity
from mpitrace.target.image import Image
from mpitrace.target.process import RankProcess
from support import profiles
from support.processes import PATIENCE


class Reader(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        symbolizer = self.enter_context(contextlib.closing(Symbolizer()))
        self._stacks = self.enter_context(contextlib.closing(StackReader(symbolizer)))
        self._arguments = ArgumentReader()
        self._processes = {}

    def look(self, pid):
        if pid not in self._processes:
            image, identity = Image(pid), Identity("job", "launch", 0, 1)
            image.refresh()
            key = procfs.read_stat(pid).key
            self._processes[pid] = RankProcess(key, identity, os.getuid(), "rank", image)
        self._process = self._processes[pid]
        self._taken = self._stacks.read([self._process.key])
        return self.read_again()

    def read_again(self):
        """With the stacks of the last look."""
        self._arguments.read([self._process], self._taken, {})
        threads = self._taken[self._process.key].threads
        calls = tuple(Thread(thread.tid, call=thread.call) for thread in threads)
        return self._arguments.annotated(profiles.rank(pid=self._process.pid, threads=calls))

    def expect(self, pid, function, expected):
        """Looks until the rank's call is as `expected`. On the way, nothing may be wrong."""
        deadline, found = time.monotonic() + PATIENCE, None
        while time.monotonic() < deadline:
            rank = self.look(pid)
            calls = [thread.call for thread in rank.threads if thread.call]
            call = next((each for each in calls if each.function.startswith(function)), None)
            if call is None or not call.has_all_operations:
                continue
            found = [described(rank, operation) for operation in call.operations]
            for ours, theirs in zip(found, expected, strict=False):
                for name in ours.keys() & theirs.keys() - {"is_complete", "kind"}:
                    assert theirs[name] in (ours[name], None), (function, found)
            if len(found) == len(expected) and all(map(has, found, expected)):
                return rank
        raise AssertionError(f"{function}: {found} is not {expected}")


def described(rank, operation):
    """What is known of it. `on` and `group` are world ranks."""
    names = ("kind", "peer", "tag", "root", "size_bytes", "operator", "is_exclusive", "is_complete")
    found = {name: getattr(operation, name) for name in names}
    for name, index in (("on", operation.communicator), ("group", operation.group)):
        runs = None if index is None else rank.communicators[index].members
        found[name] = runs and [
            first + n * step for first, count, step in runs for n in range(count)
        ]
    if operation.communicator is not None:
        found["name"] = rank.communicators[operation.communicator].name
    return {name: value for name, value in found.items() if value is not None}


def has(found, expected):
    """A field that is expected to be None may be anything."""
    return all(value in (None, found.get(name)) for name, value in expected.items())
