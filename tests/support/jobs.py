"""MPI jobs that a test steps through, one checkpoint at a time. Ranks use rank/handshake.h."""

import contextlib
import select
import socket
import struct
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil

from support.mpis import session_folder
from support.processes import PATIENCE, Process

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PMI_ID", "SLURM_PROCID")


class Job(Process):
    """A command whose processes call `pause_at` and `tell`. Its `pid` is the launcher's.

    PIDs are those of the test's own namespace.
    """

    def __init__(self, command, *, ranks, env=None, **options):
        self.ranks = ranks
        self.rank_pids = []
        self._paused = defaultdict(dict)
        self._told = defaultdict(dict)
        self._folder = tempfile.TemporaryDirectory(prefix="mpitrace-job-")
        path = Path(self._folder.name, "handshake")
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen(1024)
        path.chmod(0o777)
        path.parent.chmod(0o777)
        env = {"HANDSHAKE_SOCKET": path, **session_folder(path.parent), **(env or {})}
        super().__init__(command, env=env, **options)

    def wait_at(self, checkpoint, count=None, timeout=PATIENCE):
        """Waits until every rank, or `count` processes, have paused there.

        Returns their PIDs in rank order, which `rank_pids` keeps after the first such wait.
        """
        paused = self._paused[checkpoint]
        self._receive_until(lambda: len(paused) >= (count or self.ranks), checkpoint, timeout)
        pids = sorted(paused, key=_rank_then_pid)
        self.rank_pids = self.rank_pids or pids
        return pids

    def release(self, *pids):
        """Lets go of the processes that have been seen to pause, or of those given."""
        for paused in self._paused.values():
            for pid in [pid for pid in paused if pid in pids or not pids]:
                with paused.pop(pid) as connection, contextlib.suppress(OSError):
                    connection.send(b"g")

    def advance_to(self, checkpoint, count=None):
        self.release()
        return self.wait_at(checkpoint, count)

    def finish(self, status=0):
        """Releases the ranks from where they are, and waits for the job's end."""
        self.release()
        return self.wait(status)

    def told(self, name, count=None):
        """Waits for each rank, or `count` processes, to `tell` that figure: {pid: latest value}."""
        values = self._told[name]
        self._receive_until(lambda: len(values) >= (count or self.ranks), name, PATIENCE)
        return dict(values)

    def close(self):
        super().close()
        for paused in self._paused.values():
            for connection in paused.values():
                connection.close()
        self._listener.close()
        self._folder.cleanup()

    def _receive_until(self, condition, name, timeout):
        deadline = time.monotonic() + timeout
        while True:
            ended = self.returncode is not None
            while select.select([self._listener], [], [], 0)[0]:
                self._receive()
            if condition():
                return
            assert not ended, f"the job ended before {name!r}: {self.wait(None)}"
            assert time.monotonic() < deadline, f"the job did not reach {name!r}: {self}"
            select.select([self._listener], [], [], 0.1)

    def _receive(self):
        connection, _ = self._listener.accept()
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, _, _ = struct.unpack("3i", credentials)
        with connection.makefile() as stream:
            message = stream.readline().split()
        match message:
            case ["pause", checkpoint, _]:
                self._paused[checkpoint][pid] = connection
                return
            case ["tell", name, value]:
                self._told[name][pid] = float(value)
        connection.close()


def _rank_then_pid(pid):
    with contextlib.suppress(psutil.Error):
        variables = psutil.Process(pid).environ()
        for name in _RANK_VARIABLES:
            if variables.get(name, "").isdecimal():
                return int(variables[name]), pid
    return 0, pid
