"""The one way to start a job: under a supervisor, and beside a watcher."""

import math
import os
import signal
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mpitrace.launch.channel import Channel, Command, Word
from mpitrace.launch.supervisor import CommandError, Supervisor, fork_helper
from mpitrace.output.streams import tell, tell_error

_INTERRUPT_POLL_SECONDS = 0.1


class Outcome(NamedTuple):
    # The command's, negative for a signal, or a shell's if it could not be started.
    status: int
    has_started: bool
    # What the watcher said. GONE is missing if the user would not wait for it.
    heard: frozenset[Word] = frozenset()


@dataclass(frozen=True, slots=True)
class Launch:
    """As a rule this process supervises and the watcher is forked, so that the command seems to
    run in our place.

    With `own_session`, signals are the watcher's, which therefore stays in this process while the
    supervisor is forked. The job is then ended once the watcher returns.
    """

    command: Sequence[str]
    environment: Mapping[str, str]
    own_session: bool = False
    stdout_to_stderr: bool = False
    # The socket at which the ranks will wait, which becomes the watcher's.
    gate: socket.socket | None = None
    # Other descriptors that the watcher needs.
    keep: Sequence[int] = ()
    # Whether the start waits for the watcher's READY, and whether it is called off without it.
    awaits_watcher: bool = False
    needs_watcher: bool = False
    # Said just before the start.
    notice: str | None = None
    # How long the watcher gets to say SAVED after a Ctrl-C that finds the command over.
    save_seconds: float = 0.0

    def run(self, watcher: Callable[[Command], None]) -> Outcome:
        return self._run_apart(watcher) if self.own_session else self._run_in_place(watcher)

    def _run_in_place(self, watcher: Callable[[Command], None]) -> Outcome:
        def detached(connection: socket.socket) -> None:
            # It must outlive a launcher that kills the job's process groups.
            os.setsid()
            # numpy would otherwise start a spinning thread on each of the job's cores.
            os.environ["OPENBLAS_NUM_THREADS"] = "1"
            watcher(Command(connection))

        supervisor = Supervisor()
        keep = [*self.keep, self.gate.fileno()] if self.gate else self.keep
        channel = Channel(fork_helper(detached, keep))
        if self.gate:
            self.gate.close()
        if self.awaits_watcher and not _await(channel, Word.READY) and self.needs_watcher:
            return Outcome(1, False, frozenset(channel.heard))
        status, has_started = self._supervise(supervisor, channel)
        # Whoever started us may kill all that is left once we exit, the watcher too.
        _await(channel, Word.SAVED, self.save_seconds)
        _await(channel, Word.GONE)
        return Outcome(status or 0, has_started, frozenset(channel.heard))

    def _run_apart(self, watcher: Callable[[Command], None]) -> Outcome:
        with fork_helper(lambda end: self._supervise(Supervisor(), Channel(end)), [0]) as ours:
            command = Command(ours)
            try:
                command.listen(None)
                if command.pid:
                    watcher(command)
            finally:
                command.end()
        return Outcome(1 if command.status is None else command.status, bool(command.pid))

    def _supervise(self, supervisor: Supervisor, watcher: Channel) -> tuple[int | None, bool]:
        """Returns the status, which the watcher is told too, and whether the command started."""
        if self.notice:
            tell(self.notice)
        try:
            supervisor.start(
                self.command,
                env=self.environment,
                stdout=2 if self.stdout_to_stderr else None,
                start_new_session=self.own_session,
            )
        except CommandError as error:
            tell_error(error)
            watcher.send(Word.EXITED, error.exit_status)
            return error.exit_status, False
        status = supervisor.supervise(watcher, relays=not self.own_session)
        if status is not None:
            watcher.send(Word.EXITED, status)
        return status, True


def _await(watcher: Channel, word: Word, grace: float = 0.0) -> bool:
    """Whether the word came before the watcher went, and within `grace` seconds of a Ctrl-C."""
    deadline = math.inf
    while watcher.heard.keys().isdisjoint((word, Word.GONE)):
        if not signal.sigpending().isdisjoint((signal.SIGINT, signal.SIGQUIT)):
            deadline = min(deadline, time.monotonic() + grace)
        if time.monotonic() >= deadline:
            break
        watcher.listen(_INTERRUPT_POLL_SECONDS)
    return word in watcher.heard
