"""handshake.h, for ranks written in Python."""

import os
import socket


def _send(kind, name, value):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(os.environ["HANDSHAKE_SOCKET"])
    connection.sendall(f"{kind} {name} {value!r}\n".encode())
    return connection


def pause_at(checkpoint):
    with _send("pause", checkpoint, 0) as connection:
        if not connection.recv(1):
            os._exit(99)


def tell(name, value):
    _send("tell", name, float(value)).close()
