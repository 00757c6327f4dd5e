"""Which of the node's processes have a file, a pipe or a socket open."""

import contextlib
import os
import socket
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import psutil

from mpitrace.capture.inspection.blocking import descriptor_target
from mpitrace.target import procfs

_SEARCH_SECONDS = 0.5


class Descriptor(NamedTuple):
    pid: int
    fd: int

    def info(self, field: str) -> list[str]:
        """The values of a field of `fdinfo`, or none if the descriptor has gone."""
        with contextlib.suppress(OSError):
            text = procfs.read_text(self.pid, f"fdinfo/{self.fd}")
            lines = (line.partition(":") for line in text.split("\n"))
            return [value.strip() for name, _, value in lines if name == field]
        return []

    @property
    def access_mode(self) -> int | None:
        return next((int(flags, 8) & os.O_ACCMODE for flags in self.info("flags")), None)


class OpenFiles:
    """One look at the node, taken when it is first needed. It asks no file server."""

    def __init__(self) -> None:
        self._saw_all = True

    def of(self, target: str) -> list[Descriptor]:
        """`target` is what a link in /proc/PID/fd says."""
        return self._by_target.get(target, [])

    @property
    def is_complete(self) -> bool:
        return bool(self._by_target) and self._saw_all

    def peers_of(self, end: Descriptor, inode: int) -> list[Descriptor]:
        """The other end of a Unix socket, or of a TCP connection within this node."""
        if peer := self._unix_peers.get(inode):
            return self.of(f"socket:[{peer}]")
        return self._tcp_peers.get(end, [])

    @cached_property
    def _by_target(self) -> dict[str, list[Descriptor]]:
        found: defaultdict[str, list[Descriptor]] = defaultdict(list)
        deadline = time.monotonic() + _SEARCH_SECONDS
        for each in self._descriptors():
            if time.monotonic() > deadline:
                self._saw_all = False
                break
            with contextlib.suppress(OSError):
                found[descriptor_target(*each)].append(each)
        return found

    def _descriptors(self) -> Iterator[Descriptor]:
        # The newest first, since a job's processes are among them if the time runs out.
        for pid in sorted(procfs.all_pids(), reverse=True):
            try:
                with os.scandir(f"/proc/{pid}/fd") as entries:
                    yield from (Descriptor(pid, int(entry.name)) for entry in entries)
            except PermissionError:
                self._saw_all = False
            except OSError:
                continue

    @cached_property
    def _unix_peers(self) -> dict[int, int | None]:
        # The import takes a quarter of a second, and few jobs wait on a socket.
        from pyroute2.netlink.diag import UDIAG_SHOW_PEER, DiagSocket
        from pyroute2.netlink.exceptions import NetlinkError

        with contextlib.suppress(OSError, NetlinkError), DiagSocket() as kernel:
            kernel.bind()
            sockets = kernel.get_sock_stats(family=socket.AF_UNIX, show=UDIAG_SHOW_PEER)
            return {each["udiag_ino"]: each.get_attr("UNIX_DIAG_PEER") for each in sockets}
        return {}

    @cached_property
    def _tcp_peers(self) -> dict[Descriptor, list[Descriptor]]:
        with contextlib.suppress(OSError, psutil.Error):
            ends = {
                (each.laddr, each.raddr): Descriptor(each.pid, each.fd)
                for each in psutil.net_connections("tcp")
                if each.pid and each.laddr and each.raddr
            }
            return {end: [ends[b, a]] for (a, b), end in ends.items() if (b, a) in ends}
        return {}
