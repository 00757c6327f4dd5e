"""What a job's supervisor and its watcher, which are two processes, tell each other."""

import contextlib
import enum
import fcntl
import math
import os
import select
import socket
import struct
import time

_MESSAGE = struct.Struct("=Bq")


class Word(enum.IntEnum):
    # Stands for the other process's exit. A watcher may also say it, so as not to be waited for.
    GONE = 0
    # From the supervisor: with the command's PID, and with its exit status.
    STARTED = enum.auto()
    EXITED = enum.auto()
    # From the supervisor, with the Unix time in nanoseconds: a signal has told the job to end.
    INTERRUPTED = enum.auto()
    # From the watcher: it is set up; the profile is on disk; it has passed what --strict asks.
    READY = enum.auto()
    SAVED = enum.auto()
    PASSED = enum.auto()
    # From the watcher, which wants the job ended.
    END = enum.auto()


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        # Each word that has come, with its number.
        self.heard: dict[Word, int] = {}

    def send(self, word: Word, number: int = 0) -> None:
        with contextlib.suppress(OSError):
            self.connection.send(_MESSAGE.pack(word, number))

    def listen(self, seconds: float | None = 0) -> None:
        """Waits so long for a word, and then takes all that have come."""
        while select.select([] if Word.GONE in self.heard else [self.connection], [], [], seconds)[
            0
        ]:
            word, number, seconds = Word.GONE, 0, 0
            with contextlib.suppress(OSError, struct.error):
                word, number = _MESSAGE.unpack(self.connection.recv(_MESSAGE.size))
            self.heard[Word(word)] = number

    def signal_on_arrival(self, number: int) -> None:
        """Lets a process that waits for signals hear words too."""
        fcntl.fcntl(self.connection, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self.connection, fcntl.F_SETSIG, number)
        fcntl.fcntl(self.connection, fcntl.F_SETFL, os.O_ASYNC)


class Command(Channel):
    """The watcher's end, and what it knows of the supervised command."""

    # When the watcher learnt that it was over, by `time.monotonic`.
    ended_at = math.inf

    @property
    def pid(self) -> int | None:
        return self.heard.get(Word.STARTED)

    @property
    def status(self) -> int | None:
        """None while it runs, and if its supervisor was killed, after which it may still run."""
        return self.heard.get(Word.EXITED)

    @property
    def interrupted_at(self) -> float | None:
        return self.heard.get(Word.INTERRUPTED, 0) / 1e9 or None

    @property
    def never_started(self) -> bool:
        return self.pid is None and self.status is not None

    def is_over(self) -> bool:
        """Whether there is no more to hear of it."""
        return Word.EXITED in self.heard or Word.GONE in self.heard

    def wait(self, seconds: float | None = None) -> None:
        """Sleeps, but wakes at news of the command. With None, until it is over."""
        while seconds is None and not self.is_over():
            self.listen(None)
        self.listen(seconds or 0)
        if self.is_over():
            self.ended_at = min(self.ended_at, time.monotonic())

    def end(self) -> None:
        """Has the supervisor send SIGTERM, and SIGKILL after a grace time, and waits for that."""
        self.send(Word.END)
        self.wait()
