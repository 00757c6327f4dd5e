"""How the tracer and its watchdog talk: values and descriptors over a socket pair."""

import pickle
import socket
import struct
from collections.abc import Sequence
from typing import Any

_LENGTH = struct.Struct("I")
_MAX_FDS = 2


def send(line: socket.socket, value: object, fds: Sequence[int] = ()) -> None:
    """Raises OSError."""
    body = pickle.dumps(value)
    message = _LENGTH.pack(len(body)) + body
    if rest := message[socket.send_fds(line, [message], fds) :]:
        line.sendall(rest)


def receive(line: socket.socket) -> tuple[Any, list[int]]:
    """Raises EOFError and OSError."""
    start, fds, _, _ = socket.recv_fds(line, 1, _MAX_FDS)
    [length] = _LENGTH.unpack(_completed(line, start, _LENGTH.size))
    return pickle.loads(_completed(line, b"", length)), fds


def _completed(line: socket.socket, data: bytes, length: int) -> bytes:
    while len(data) < length:
        if not (more := line.recv(length - len(data))):
            raise EOFError
        data += more
    return data
