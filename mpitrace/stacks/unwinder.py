"""The helper that unwinds stacks, and the files that its answers point into."""

import errno
import os
from collections.abc import Hashable
from typing import ClassVar, NamedTuple

from mpitrace.errors import TargetError
from mpitrace.profile.values import Location
from mpitrace.stacks.helper import Helper, HelperDiedError
from mpitrace.stacks.python import python_frame
from mpitrace.stacks.symbols import Symbolizer


class Place(NamedTuple):
    """A place in the code. Unlike its `Location`, it stays the same once its name is known.

    A Python frame comes with its name, so it has its `Location` for a module.
    """

    module: Hashable
    offset: int


def refusal(pid: int, number: int) -> TargetError:
    if number in (errno.ESRCH, errno.ENOENT):
        return TargetError(f"process {pid} has ended.", "List the running jobs with `mpitrace ps`.")
    if number == errno.EPERM and not Unwinder.may_stop_threads:
        return TargetError(
            f"cannot read the stack of process {pid}: perf events are refused.",
            "Run deploy/install-agent.sh again, which gives the agent what this kernel asks for.",
        )
    is_root, ask_doctor = os.geteuid() == 0, "See what `mpitrace doctor` says"
    if number == errno.EPERM:
        return TargetError(
            f"cannot read the stack of process {pid}: a debugger holds it, or this node allows "
            "neither perf events nor ptrace.",
            f"{ask_doctor}."
            if is_root
            else "Run the command with sudo, or ask for `sysctl kernel.perf_event_paranoid=2`.",
        )
    return TargetError(
        f"cannot read the stack of process {pid}: {os.strerror(number).lower()}.",
        f"{ask_doctor}," if is_root else "Run the command with sudo,",
        or_launch=True,
    )


class Unwinder:
    """Starts the helper when it is first needed, and again after it has died."""

    # For the whole process. If false, a running thread is seen by perf events or not at all.
    may_stop_threads: ClassVar[bool] = True

    def __init__(self, symbolizer: Symbolizer) -> None:
        self._symbolizer = symbolizer
        self._helper: Helper | None = None
        self._modules: dict[str, Hashable] = {}
        self._python: dict[str, dict[str, Place]] = {}
        # Those of helpers that died: places that were handed out still point into them.
        self._orphans: set[Hashable] = set()

    @property
    def is_running(self) -> bool:
        return self._helper is not None

    def ask(self, request: str) -> list[list[str]]:
        try:
            if self._helper is None:
                self._helper = Helper("mpitrace-stacks")
                if not self.may_stop_threads:
                    self._helper.send("no-pauses")
                    self._helper.reply()
            self._helper.send(request)
            reply = self._helper.reply(on_file=self._add_module)
        except HelperDiedError:
            self._helper = None
            self._orphan_modules()
            raise
        for line in reply:
            if line[0] == "python":
                _, number, offset, row, function, file = line
                frame = python_frame(function, file, int(row))
                self._python.setdefault(number, {})[offset] = Place(frame, 0)
            elif line[0] == "forget":
                self._python.pop(line[1], None)
                if line[1] in self._modules:
                    self._symbolizer.drop_module(self._modules.pop(line[1]))
        return reply

    def place(self, module_number: str, offset: str) -> Place | None:
        module = self._modules.get(module_number)
        if module is None:
            return self._python.get(module_number, {}).get(offset)
        return Place(module, int(offset))

    def locate(self, place: Place | None) -> Location:
        return self._symbolizer.locate(*place) if place else Location()

    def close(self) -> None:
        """Ends the helper. A later request starts another."""
        if self._helper:
            self._helper.close()
            self._helper = None
        self._orphan_modules()
        while self._orphans:
            self._symbolizer.drop_module(self._orphans.pop())

    def _add_module(self, line: list[str], fd: int) -> None:
        if line[0] == "module":
            _, number, key, name, pid = line
            self._symbolizer.add_module(key, name, fd, int(pid))
            self._modules[number] = key

    def _orphan_modules(self) -> None:
        self._python.clear()
        while self._modules:
            _, key = self._modules.popitem()
            if key in self._orphans:
                self._symbolizer.drop_module(key)
            self._orphans.add(key)
