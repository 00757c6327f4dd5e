"""How a node's profiles travel through srun, which interleaves nodes and breaks long lines.

Each is sent as short lines of base64 that start with the node's name, and then a line that ends it.
A node sends its evidence so far now and then, since its step may be killed with the job.
"""

import base64
import contextlib
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

from mpitrace.monitor.autosave import Autosaver
from mpitrace.output.encoding import encode
from mpitrace.profile.model import Profile

_MORE, _LAST = b"*more", b"*last"
_PIECE_BYTES = 768
_LONGEST_LINE_BYTES = 4096
_MAX_BYTES_A_NODE = 64 << 20


@dataclass(frozen=True, slots=True)
class Answer:
    text: bytes
    is_last: bool


class Sender(Autosaver):
    """On the node. Writes to stdout."""

    def __init__(self) -> None:
        self._prefix = os.fsencode(os.environ.get("SLURMD_NODENAME", "")) + b": "
        super().__init__(lambda profile: self._send(profile, _MORE), lambda _: None)

    def finish(self, profile: Profile) -> None:
        self.close()
        self._send(profile, _LAST)

    def _send(self, profile: Profile, ending: bytes) -> None:
        text = base64.b64encode("".join(encode(profile)).encode())
        pieces = (text[at : at + _PIECE_BYTES] for at in range(0, len(text), _PIECE_BYTES))
        for piece in (*pieces, ending):
            # A write for each line, so that a message on stderr cannot land inside one.
            sys.stdout.buffer.write(self._prefix + piece + b"\n")
            sys.stdout.buffer.flush()


class Receiver:
    """Keeps each node's latest whole answer. The job's owner controls what is sent."""

    def __init__(self, nodes: Iterable[str]) -> None:
        self.answers: dict[str, Answer] = {}
        # The first error that srun or the command reported, or else the last thing they said.
        self.remark = ""
        self._unfinished = {node: bytearray() for node in nodes}

    def read(self, stream: IO[bytes]) -> None:
        """Until the stream ends, or a node has sent too much."""
        while line := stream.readline(_LONGEST_LINE_BYTES):
            name, _, piece = line.rstrip().partition(b": ")
            node = name.decode(errors="replace")
            text = self._unfinished.get(node)
            if text is None:
                if line.strip() and "error" not in self.remark.lower():
                    self.remark = line.decode(errors="replace").strip()
            elif piece in (_MORE, _LAST):
                with contextlib.suppress(ValueError):
                    self.answers[node] = Answer(base64.b64decode(text), piece == _LAST)
                text.clear()
            elif len(text) > _MAX_BYTES_A_NODE:
                return
            else:
                text += piece
