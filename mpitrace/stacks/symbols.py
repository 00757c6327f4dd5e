"""Names places in programs, in the background."""

import threading
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count

from mpitrace.errors import BackendUnavailableError
from mpitrace.profile.values import Location
from mpitrace.stacks.helper import Helper, HelperDiedError
from mpitrace.stacks.module_file import ModuleFile
from mpitrace.target.background import ReaderThreads

_BATCH = 64
_MAX_PLACES_PER_MODULE = 65_536


@dataclass(eq=False)
class _Module:
    file: ModuleFile
    users: int = 1
    # After one failure its debug information is left unread; after two, all of it.
    failures: int = 0
    places: dict[int, tuple[Location, ...]] = field(default_factory=dict)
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

    def add_module(self, key: Hashable, name: str, fd: int, pid: int | None = None) -> None:
        """Keeps a handle on `fd`. A key that was added twice stays until it is dropped twice.

        `pid` is a process that maps the file, in whose mount namespace debug files may lie.
        """
        with self._changed:
            if key in self._modules:
                self._modules[key].users += 1
            elif not self._closed:
                file = ModuleFile(next(self._numbers), name, fd, pid, self._readers)
                self._modules[key] = _Module(file)

    def drop_module(self, key: Hashable) -> None:
        with self._changed:
            if module := self._modules.get(key):
                module.users -= 1
                if not module.users:
                    del self._modules[key]
                    self._enqueue(module)

    def locate(self, key: Hashable, file_offset: int) -> Location:
        """Of its `frames`, the innermost that was not inlined from somebody else's header."""
        frames = self.frames(key, file_offset)
        return next(frame for frame in frames if frame.owner in ("user", frames[-1].owner))

    def frames(self, key: Hashable, file_offset: int) -> tuple[Location, ...]:
        """The functions that are inlined at a place, innermost first, and then their host.

        Gives the module and the offset alone until the answer has arrived. For a call site, pass
        an offset inside the call instruction. A function's first byte stands for all of it.
        """
        module = self._modules.get(key)
        if module is None:
            return (key if isinstance(key, Location) else Location(offset=file_offset),)
        if known := module.places.get(file_offset):
            return known
        bare = (Location(module.file.name, file_offset),)
        with self._changed:
            if module.users and len(module.places) < _MAX_PLACES_PER_MODULE:
                module.places.setdefault(file_offset, bare)
                module.wanted.append(file_offset)
                self._enqueue(module)
        return bare

    def settle(self, timeout: float) -> bool:
        """Waits until all that was asked has been answered, and says whether it has."""
        with self._changed:
            return self._changed.wait_for(
                lambda: self._closed or not (self._queue or self._busy), timeout
            )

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
            module.file.close(None)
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
                module.file.close(self._helper)
                continue
            self._resolve(module, offsets)
            with self._changed:
                if module.wanted:
                    self._enqueue(module)

    def _resolve(self, module: _Module, offsets: list[int]) -> None:
        while module.failures < 2:
            # A helper may have died of another module, so a fresh one tries too.
            for _ in range(2 if self._helper else 1):
                try:
                    module.places.update(
                        module.file.frames(self._started(), offsets, not module.failures)
                    )
                except (HelperDiedError, BackendUnavailableError, OSError):
                    self._end_helper()
                else:
                    return
            module.failures += 1

    def _started(self) -> Helper:
        with self._changed:
            if self._closed:
                raise HelperDiedError(None)
            self._helper = self._helper or Helper("mpitrace-symbols")
            return self._helper

    def _end_helper(self) -> None:
        """A request that is sent late must not be taken for the next."""
        if self._helper:
            self._helper.close()
        self._helper = None
