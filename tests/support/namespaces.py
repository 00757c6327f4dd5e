"""Private views of the machine, for commands that would otherwise see every process on it."""

import shlex
import signal

import psutil

from support.processes import Process
from support.requirements import require_root


class PidNamespace(Process):
    """Commands behind `prefix` see only one another. They all end when this is closed.

    Such a command runs as a child of the prefix, which does not pass signals on.
    """

    def __init__(self):
        require_root()
        unshare = ["unshare", "--pid", "--kill-child", "--mount-proc"]
        # Ignoring SIGCHLD makes the first process reap orphans.
        first = "echo up; exec env --ignore-signal=CHLD sleep 3600"
        super().__init__([*unshare, "sh", "-c", first], time_limit=3600)
        self.wait_for_line("up", "stdout")
        [self._first] = psutil.Process(self.pid).children()
        self.prefix = ["nsenter", f"--target={self._first.pid}", "--pid", "--mount", "--wd=."]

    def close(self):
        self._first.kill()
        # `unshare` would wait until the machine's init had reaped the orphans of `nsenter`.
        self.send_signal(signal.SIGKILL)
        super().close()


def inner_pid(pid):
    """The PID that a process has in its own namespace."""
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[-1]) for line in status if line.startswith("NSpid:"))


def with_mounts(*commands):
    """A prefix that first runs these commands in a private mount namespace. It keeps the PID."""
    require_root()
    script = " && ".join([*(shlex.join(map(str, command)) for command in commands), 'exec "$@"'])
    return ["unshare", "--mount", "sh", "-c", script, "sh"]
