"""Runs the user's command as nearly as possible as if mpitrace were not there."""

import contextlib
import errno
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from mpitrace.analysis.policy import TERMINATE_GRACE_SECONDS
from mpitrace.errors import MpitraceError
from mpitrace.launch.channel import Channel, Word
from mpitrace.launch.option_files import open_copies

_RELAYED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGURG,
    signal.SIGXCPU,
    signal.SIGABRT,
    signal.SIGVTALRM,
    signal.SIGPROF,
    signal.SIGIO,
    signal.SIGPWR,
    signal.SIGWINCH,
    signal.SIGTSTP,
    signal.SIGCONT,
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
}
_INTERRUPTS = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
# Python ignores these, and a command would inherit that.
_RESTORED = (signal.SIGPIPE, signal.SIGXFSZ)
# A scheduler that signals every process of a job reaches them one by one.
_WITNESS_SECONDS = 0.05
_EXIT_POLL_SECONDS = 0.05


class CommandError(MpitraceError):
    """The command cannot be started. The exit status is a shell's."""

    def __init__(self, program: str, error: OSError) -> None:
        super().__init__(
            f"cannot run {program}: {error.strerror}.",
            "A script needs a first line such as `#!/bin/sh`; a program must be for this processor."
            if error.errno == errno.ENOEXEC
            else "Check the command after `--`; a program in this folder needs `./` in front.",
        )
        self.exit_status = 127 if isinstance(error, FileNotFoundError) else 126


def original_environment() -> dict[str, str]:
    """As it was before Python, which may set the locale in it."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return {name: value for name, _, value in (e.partition("=") for e in entries) if name}


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    for number in _RESTORED:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        raise CommandError(command[0], error) from None


def fork_helper(work: Callable[[socket.socket], object], keep: Sequence[int] = ()) -> socket.socket:
    """Runs `work` in a process that holds only stderr and `keep`. Returns a socket to it."""
    ours, theirs = socket.socketpair()
    if os.fork():
        theirs.close()
        return ours
    try:
        ours.close()
        _close_all_but(theirs.fileno(), *keep)
        work(theirs)
    except Exception:  # noqa: BLE001
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


class Supervisor:
    """Holds back signals from when it is made, for the command, and helpers inherit that."""

    def __init__(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_RELAYED, signal.SIGCHLD})

    def start(self, command: Sequence[str], **options: Any) -> None:
        """Takes the options of Popen. Raises CommandError."""
        self._early = _RELAYED.intersection(signal.sigpending())
        try:
            self._job = subprocess.Popen(
                command,
                close_fds=False,
                preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, self._mask),
                **options,
            )
        except OSError as error:
            raise CommandError(command[0], error) from None

    def supervise(self, watcher: Channel, relays: bool) -> int | None:
        """Returns the exit status, negative for a signal. Closes other descriptors.

        Unless it `relays` signals, it only waits for the watcher's word, and leaves the command
        unreaped, so that its PID stays its own. If the watcher goes first, it returns None.
        """
        job = self._job
        watcher.send(Word.STARTED, job.pid)
        # A launcher learns of a rank's death, and a pipe of its end, when descriptors close.
        _close_all_but(watcher.connection.fileno(), *open_copies)
        if not relays:
            while watcher.heard.keys().isdisjoint((Word.END, Word.GONE)):
                watcher.listen(None)
            return _terminate(job) if Word.END in watcher.heard else None
        is_interrupted = False
        with fork_helper(_witness) as witness:
            watcher.signal_on_arrival(signal.SIGCHLD)
            while job.poll() is None:
                watcher.listen()
                if Word.END in watcher.heard:
                    return _terminate(job)
                number = signal.sigwait({*_RELAYED, signal.SIGCHLD})
                if number in _INTERRUPTS and not is_interrupted:
                    is_interrupted = True
                    watcher.send(Word.INTERRUPTED, time.time_ns())
                if number != signal.SIGCHLD:
                    _relay(job, number, _has_reached_group(witness, number), number in self._early)
                    self._early.discard(number)
        return job.returncode


def exit_like(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)


def _terminate(job: subprocess.Popen[bytes]) -> int:
    if job.poll() is not None:
        return job.returncode
    import psutil

    family = psutil.Process(job.pid).children(recursive=True)
    with contextlib.suppress(OSError):
        (os.killpg if os.getpgid(job.pid) == job.pid else os.kill)(job.pid, signal.SIGTERM)
    with contextlib.suppress(subprocess.TimeoutExpired):
        job.wait(TERMINATE_GRACE_SECONDS)
    job.kill()
    job.wait()

    def can_act(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            inert = (psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
            return process.is_running() and process.status() not in inert
        return False

    # A script does not pass the signal on, and its launcher needs it to end other nodes' ranks.
    for survivor in family:
        with contextlib.suppress(psutil.Error):
            survivor.terminate()
    deadline = time.monotonic() + TERMINATE_GRACE_SECONDS
    while time.monotonic() < deadline and any(map(can_act, family)):
        time.sleep(_EXIT_POLL_SECONDS)
    for survivor in family:
        with contextlib.suppress(psutil.Error):
            survivor.kill()
    return job.returncode


def _relay(job: subprocess.Popen[bytes], number: int, to_group: bool, is_early: bool) -> None:
    if number == signal.SIGTSTP and signal.SIGCONT in signal.sigpending():
        return  # Already undone, and the witness has lost it.
    with contextlib.suppress(OSError):
        # A command such as `timeout` makes a group of its own. Untraced, that is the shell's job.
        if to_group and os.getpgid(job.pid) == job.pid:
            os.killpg(job.pid, number)
        elif is_early or not to_group:
            os.kill(job.pid, number)
    # The shell waits for this process to stop.
    if number == signal.SIGTSTP:
        os.kill(os.getpid(), number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        signal.pthread_sigmask(signal.SIG_BLOCK, {number})


def _witness(line: socket.socket) -> None:
    """A signal that reaches this process too was sent to the whole group, the command included.

    Passing it on would deliver it twice, and a second Ctrl-C makes a launcher skip its clean-up.
    """
    with contextlib.suppress(OSError):
        # `killall mpitrace` misses the command, and so must miss this process too.
        Path("/proc/self/comm").write_text("signal-witness")
    with contextlib.suppress(OSError):
        os.close(2)
    with contextlib.suppress(OSError):
        while asked := line.recv(1):
            line.send(b"y" if signal.sigtimedwait(asked, _WITNESS_SECONDS) else b"n")


def _has_reached_group(witness: socket.socket, number: int) -> bool:
    try:
        witness.send(bytes([number]))
        return witness.recv(1) == b"y"
    except OSError:
        return False


def _close_all_but(*keep: int) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard in {0, 1}.difference(keep):
        os.dup2(nowhere, standard)
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 2 and fd not in keep:
            with contextlib.suppress(OSError):
                os.close(fd)
