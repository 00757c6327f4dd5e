"""Commands that run beside a test, with a time limit, and that leave no process behind."""

import contextlib
import os
import pwd
import signal
import subprocess
import threading
import time
import uuid

import psutil

UNPRIVILEGED = "nobody"
# Generous, since it only matters when a test has already failed.
PATIENCE = 120
# Lists the Process objects that a process descends from, so that orphans can be found.
_OWNERS = "MPITRACE_TEST_OWNERS"


def wait_until(condition, what, timeout=PATIENCE):
    """The first true value of `condition()`. For states that nothing announces."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return value


def as_user(user):
    """A command prefix that drops root, and keeps the PID."""
    account = pwd.getpwnam(user)
    return ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]


class Process:
    """A running command. `stdout` and `stderr` hold, as text, what it has written so far.

    `env` is added to the environment; a value of None removes a variable.
    """

    def __init__(self, command, *, env=None, user=None, cwd=None, input=None, time_limit=240):
        self.command = [os.fspath(w) if isinstance(w, os.PathLike) else str(w) for w in command]
        self._mark = uuid.uuid4().hex
        self._output = {"stdout": b"", "stderr": b""}
        self._open_streams = set(self._output)
        self._changed = threading.Condition()
        self._timed_out = False
        # When its output closed, by time.monotonic().
        self.ended_at = None
        identity = {"HOME": str(cwd or "/"), "USER": user, "LOGNAME": user} if user else {}
        variables = {**os.environ, **identity, **(env or {})}
        variables[_OWNERS] = f"{os.environ.get(_OWNERS, '')} {self._mark}"
        self._popen = subprocess.Popen(
            [*(as_user(user) if user else []), *self.command],
            env={name: str(value) for name, value in variables.items() if value is not None},
            cwd=cwd,
            stdin=subprocess.DEVNULL if input is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self.pid = self._popen.pid
        for stream in self._output:
            threading.Thread(target=self._collect, args=[stream], daemon=True).start()
        self._timer = threading.Timer(time_limit, self._time_out)
        self._timer.daemon = True
        self._timer.start()
        if input is not None:
            with self._popen.stdin as stdin:
                stdin.write(input.encode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __str__(self):
        return (
            f"{' '.join(self.command)} (status {self.returncode})\n"
            f"--- stdout\n{self.stdout[-4000:]}\n--- stderr\n{self.stderr[-4000:]}"
        )

    __repr__ = __str__

    @property
    def stdout(self):
        return self._output["stdout"].decode(errors="surrogateescape")

    @property
    def stderr(self):
        return self._output["stderr"].decode(errors="surrogateescape")

    @property
    def returncode(self):
        """None while the command runs."""
        return self._popen.poll()

    def wait_for_line(self, start, stream="stderr", timeout=PATIENCE):
        """The first complete line of `stream` that begins with `start`."""

        def found():
            lines = getattr(self, stream).split("\n")[:-1]
            return next((line for line in lines if line.startswith(start)), None)

        with self._changed:
            self._changed.wait_for(lambda: found() or stream not in self._open_streams, timeout)
        assert found(), f"no line starts with {start!r}: {self}"
        return found()

    def send_signal(self, number):
        self._popen.send_signal(number)

    def wait(self, status=0, timeout=PATIENCE):
        """Waits for the end, and checks the exit status unless `status` is None."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(timeout)
        assert self.returncode is not None and not self._timed_out, f"timed out: {self}"
        with self._changed:
            # Bounded, since a process that the command left behind may hold the pipes.
            self._changed.wait_for(lambda: not self._open_streams, 10)
        assert status in (None, self.returncode), f"expected status {status}: {self}"
        return self

    def family(self):
        """The live processes that this command started, orphans and itself included."""
        found = set()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if self._mark in process.environ().get(_OWNERS, ""):
                    found.update([process, *process.children(recursive=True)])
        if self.returncode is None:
            with contextlib.suppress(psutil.Error):
                leader = psutil.Process(self.pid)
                found.update([leader, *leader.children(recursive=True)])
        return {process for process in found if _is_alive(process)}

    def close(self):
        """Ends the whole family: politely at first, so that a launcher removes its files."""
        self._timer.cancel()
        if self.returncode is None:
            self._popen.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._popen.wait(2)
        wait_until(lambda: not self._kill_family(), f"the end of {self.command[0]}")
        self._popen.wait()

    def _kill_family(self):
        family = self.family()
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        return family

    def _time_out(self):
        self._timed_out = True
        self._kill_family()

    def _collect(self, stream):
        with getattr(self._popen, stream) as pipe:
            while chunk := pipe.read1():
                with self._changed:
                    self._output[stream] += chunk
                    self._changed.notify_all()
        with self._changed:
            self._open_streams.remove(stream)
            self.ended_at = time.monotonic()
            self._changed.notify_all()


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def run(command, status=0, timeout=PATIENCE, **options):
    """Runs a command to its end, and returns the finished Process."""
    with Process(command, time_limit=timeout, **options) as process:
        return process.wait(status, timeout)
