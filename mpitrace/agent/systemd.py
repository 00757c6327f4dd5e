"""Tells systemd that the agent is ready, and that it is still alive."""

import contextlib
import os
import socket


def tell_systemd(state: str) -> None:
    """Does nothing unless systemd asked to be told."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as out:
            path = "\0" + address[1:] if address.startswith("@") else address
            out.sendto(state.encode(), socket.MSG_DONTWAIT, path)
