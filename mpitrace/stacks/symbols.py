"""Names places in programs, in the background."""

import os
import threading
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count

from mpitrace.errors import BackendUnavailableError
from mpitrace.profile.values import Location
from mpitrace.stacks.helper import Helper, HelperDiedError
from mpitrace.stacks.names import readable_name
from mpitrace.target import procfs
from mpitrace.target.background import ReaderThreads

_BATCH = 64
_MAX_PLACES_PER_MODULE = 65_536
_OPEN_SECONDS = 5.0


@dataclass(eq=False)
class _Module:
    number: int
    name: str
    fd: int
    users: int = 1
    # After one failure its debug information is left unread; after two, all of it.
    failures: int = 0
    places: dict[int, Location] = field(default_factory=dict)
    wanted: list[int] = field(default_factory=list)
    queued: bool = False


class Symbolizer:
    """Finds functions, files and lines. Any thread may call it; only `settle` waits."""

    def __init__(self) -> None:
        self._modules: dict[Hashable, _Module] = {}
        self._readers = ReaderThreads()
        self._numbers = count(1)
        self._queue: deque[_Module] = deque()
        self._changed = threading.Condition()
        self._busy = False
        self._closed = False
        self._helper: Helper | None = None
        self._worker: threading.Thread | None = None

    def add_module(self, key: Hashable, name: str, fd: int) -> None:
        """Keeps a handle on `fd`. A key that was added twice stays until it is dropped twice."""
        with self._changed:
            if key in self._modules:
                self._modules[key].users += 1
            elif not self._closed:
                self._modules[key] = _Module(next(self._numbers), name, procfs.handle_of(fd))

    def drop_module(self, key: Hashable) -> None:
        with self._changed:
            if module := self._modules.get(key):
                module.users -= 1
                if not module.users:
                    del self._modules[key]
                    self._enqueue(module)

    def locate(self, key: Hashable, file_offset: int) -> Location:
        """Gives the module and the offset alone until the answer has arrived.

        For a call site, pass an offset inside the call instruction.
        """
        module = self._modules.get(key)
        if module is None:
            return Location(offset=file_offset)
        if known := module.places.get(file_offset):
            return known
        bare = Location(module.name, file_offset)
        with self._changed:
            if module.users and len(module.places) < _MAX_PLACES_PER_MODULE:
                module.places.setdefault(file_offset, bare)
                module.wanted.append(file_offset)
                self._enqueue(module)
        return bare

    def frames(self, key: Hashable, file_offset: int) -> tuple[Location, ...]:
        """The functions that are inlined at a place, innermost first, and then their host."""
        return (self.locate(key, file_offset),)

    def settle(self, timeout: float) -> None:
        """Waits until all that `locate` was asked has been answered."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or not (self._queue or self._busy), timeout)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            if self._helper:
                self._helper.interrupt()
        if self._worker:
            self._worker.join()
        if self._helper:
            self._helper.close()
        for module in {*self._modules.values(), *self._queue}:
            os.close(module.fd)
        self._modules.clear()
        self._queue.clear()

    def _enqueue(self, module: _Module) -> None:
        if self._closed or module.queued:
            return
        module.queued = True
        self._queue.append(module)
        self._changed.notify_all()
        if self._worker is None:
            self._worker = threading.Thread(target=self._work, name="symbols", daemon=True)
            self._worker.start()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._queue or self._closed)
                if self._closed:
                    return
                self._busy = True
                module = self._queue.popleft()
                module.queued = False
                dropped = not module.users
                offsets, module.wanted = module.wanted[:_BATCH], module.wanted[_BATCH:]
            if dropped:
                os.close(module.fd)
                if self._helper:
                    self._ask(f"drop {module.number}")
                continue
            self._resolve(module, offsets)
            with self._changed:
                if module.wanted:
                    self._enqueue(module)

    def _resolve(self, module: _Module, offsets: list[int]) -> None:
        while module.failures < 2:
            words = ("find", module.number, int(module.failures == 0), *offsets)
            reply = self._ask(" ".join(map(str, words)), module.fd)
            if reply is None:
                module.failures += 1
                continue
            for _, offset, line, function, file in reply:
                module.places[int(offset)] = Location(
                    module.name,
                    int(offset),
                    readable_name(function, file) if function else None,
                    file or None,
                    int(line) if file and int(line) > 0 else None,
                )
            return

    def _ask(self, request: str, handle: int | None = None) -> list[list[str]] | None:
        # A helper that has served other modules may have died of them, so a fresh one tries too.
        for _ in range(2 if self._helper else 1):
            try:
                with self._changed:
                    if self._closed:
                        break
                    helper = self._helper = self._helper or Helper("mpitrace-symbols")
                if handle is None:
                    helper.send(request)
                elif not self._send_file(helper, request, handle):
                    break
                return helper.reply()
            except (HelperDiedError, BackendUnavailableError, OSError):
                self._helper = None
        return None

    def _send_file(self, helper: Helper, request: str, handle: int) -> bool:
        """The helper has given up root, so the file is opened here."""

        def send() -> None:
            fd = procfs.open_to_read(handle)
            helper.send(request, fd)
            os.close(fd)

        try:
            # Keyed by mount, so that one that hangs cannot take all the reader threads.
            self._readers.start(procfs.mount_of(handle), send).result(_OPEN_SECONDS)
        except OSError:
            # A request that is sent late must not be taken for the next.
            helper.close()
            self._helper = None
            return False
        return True
