"""A program that takes down uprobe events which no longer probe anything.

The kernel needs up to 0.1 s for each, one after another, and mpitrace should not wait for hundreds.
It runs with the standard library alone: janitor.py COMMANDS_FD [EVENT_FD DELETION]...
"""

import contextlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor


def _take_down(commands: int, event: str, deletion: str) -> None:
    os.close(int(event))
    with contextlib.suppress(OSError):
        os.write(commands, deletion.encode())


if __name__ == "__main__":
    # Whoever closes an event last does the waiting, so mpitrace goes first.
    sys.stdin.read()
    with ThreadPoolExecutor(4) as pool:
        for event, deletion in zip(sys.argv[2::2], sys.argv[3::2], strict=True):
            pool.submit(_take_down, int(sys.argv[1]), event, deletion)
