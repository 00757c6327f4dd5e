"""Reads what a process controls on a thread of its own, so that we need not wait for the answer.

A file on a server that hangs, or memory that is paged in from one, puts its reader into a sleep
that no signal ends. A file can also be made to take long. Either costs only its user's ranks.
"""

import ctypes
import errno
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

_T = TypeVar("_T")
_Result = TypeVar("_Result", covariant=True)

_MAX_UNDER_WAY_FOR_A_USER = 4
_MAX_UNDER_WAY = 128
_WAIT_SECONDS = 10.0
# Once one of the user's reads is overdue.
_SHORT_WAIT_SECONDS = 1.0
# With `ration`, a user may keep us waiting this long at once, and for this share of the time.
_CREDIT_SECONDS = 2.0
_CREDIT_SHARE = 0.2
_OVERDUE_SECONDS = 3.0
# The same on x86-64 and AArch64.
_CLOSE_RANGE, _CLOSE_RANGE_UNSHARE = 436, 2

_is_rationed = False
_this_thread = threading.local()
_system_call = ctypes.PyDLL(None).syscall


class UnansweredError(OSError):
    """There is no answer yet. Asking again later may give one."""

    def __init__(self) -> None:
        super().__init__(errno.ETIMEDOUT, "its files or its memory do not answer")


def ration() -> None:
    """For a service that asks again and again, and must keep its time for every user."""
    global _is_rationed
    _is_rationed = True


def leave_descriptors() -> None:
    """From here on a background read has no descriptors but those that it opens. Needs Linux 5.9.

    Closing a FUSE file waits for its server. So a file that stays open in a stuck thread would stop
    each child that we start, and a killed process would keep its probes and its port.
    """
    if getattr(_this_thread, "is_reader", False):
        arguments = (_CLOSE_RANGE, 3, 0xFFFFFFFF, _CLOSE_RANGE_UNSHARE)
        _system_call(*map(ctypes.c_long, arguments))


class BackgroundRead(Generic[_Result]):
    def __init__(self, work: Callable[[], _Result]) -> None:
        self._work = work
        self._outcome: tuple[_Result] | Exception = UnansweredError()
        self._started_at = time.monotonic()
        self._done = threading.Event()

    @property
    def is_done(self) -> bool:
        return self._done.is_set()

    @property
    def is_overdue(self) -> bool:
        return not self.is_done and time.monotonic() - self._started_at > _OVERDUE_SECONDS

    def result(self, wait_seconds: float = 0.0) -> _Result:
        """Raises what the work raised, or UnansweredError while it goes on."""
        self._done.wait(wait_seconds)
        outcome = self._outcome
        if isinstance(outcome, Exception):
            raise outcome
        return outcome[0]

    def run(self) -> None:
        _this_thread.is_reader = True
        try:
            self._outcome = (self._work(),)
        except Exception as error:  # noqa: BLE001 (`result` raises it)
            self._outcome = error
        self._done.set()


@dataclass(slots=True)
class _User:
    under_way: list[BackgroundRead[object]] = field(default_factory=list)
    credit: float = _CREDIT_SECONDS
    credited_at: float = field(default_factory=time.monotonic)

    def allowance(self, is_rationed: bool) -> float:
        now = time.monotonic()
        self.credit = min(self.credit + (now - self.credited_at) * _CREDIT_SHARE, _CREDIT_SECONDS)
        self.credited_at = now
        if is_rationed:
            return max(self.credit, 0.0)
        return _SHORT_WAIT_SECONDS if self.under_way else _WAIT_SECONDS


class ReaderThreads:
    """The threads for one kind of read. Each user gets a few, and a share of our time.

    Reads that are not `rationed` are for a caller that nothing else waits for.
    """

    def __init__(self, rationed: bool = True) -> None:
        self._rationed = rationed
        self._users: dict[int, _User] = {}
        self._lock = threading.Lock()

    def start(self, uid: int, work: Callable[[], _T]) -> BackgroundRead[_T]:
        """Waits a while for the end. Raises UnansweredError if the user has no thread left."""
        pending = BackgroundRead(work)
        if getattr(_this_thread, "is_reader", False):
            pending.run()
            return pending
        with self._lock:
            user = self._users.setdefault(uid, _User())
            for each in self._users.values():
                each.under_way = [other for other in each.under_way if not other.is_done]
            total = sum(len(each.under_way) for each in self._users.values())
            if len(user.under_way) >= _MAX_UNDER_WAY_FOR_A_USER or total >= _MAX_UNDER_WAY:
                raise UnansweredError
            allowance = user.allowance(self._rationed and _is_rationed)
            thread = threading.Thread(target=pending.run, name="reader", daemon=True)
            thread.start()
            user.under_way.append(pending)
        began = time.monotonic()
        thread.join(allowance)
        user.credit -= time.monotonic() - began
        return pending
