"""How a rank's process ended. What was not seen is None."""

import os
import signal as signals
from dataclasses import dataclass, replace
from typing import Literal

from mpitrace.profile.values import Count, Location, Seconds, Stack

# `launcher` is the rank's parent, and `other` any other process.
Sender = Literal["kernel", "itself", "launcher", "other"]


def signal_name(number: int) -> str:
    try:
        return signals.Signals(number).name
    except ValueError:
        return f"signal {number}"


@dataclass(frozen=True, slots=True)
class Signal:
    """The one that ended a rank, even if a handler turned it into another or into an exit."""

    name: str
    # As in sigaction(2), such as SEGV_MAPERR.
    code: str | None = None
    # The memory that a SIGSEGV or SIGBUS is about, in hexadecimal.
    address: str | None = None
    is_stack_overflow: bool = False
    sender: Sender | None = None
    # For a SIGKILL, whether the out-of-memory killer sent it.
    is_out_of_memory: bool | None = None


@dataclass(frozen=True, slots=True)
class CxxException:
    """One that nothing caught."""

    type: str
    # Its `what()`, or empty.
    text: str = ""


@dataclass(frozen=True, slots=True)
class Ending:
    # Whether it got through MPI_Finalize, or called MPI_Abort. A finalized rank can still fail.
    how: Literal["finalized", "aborted", "unknown"]
    # Where the rank's figures end.
    at: Seconds | None = None
    # The call of Finalize or Abort, or the call that it died in.
    location: Location | None = None
    # When it crashed, aborted, began to exit or was found dead. This orders a node's endings.
    began_at: Seconds | None = None
    # When the whole job was told to end, by its scheduler or its user.
    stop_requested_at: Seconds | None = None
    # Whether it died while its node's other ranks lived on.
    was_alone: bool | None = None
    exit_status: Count | None = None
    signal: Signal | None = None
    abort_code: int | None = None
    # The MPI function whose error the library took to be fatal.
    failed_call: str | None = None
    exception: CxxException | None = None
    # Of the thread that crashed, aborted or called exit.
    stack: Stack | None = None
    # Resident when last seen.
    memory_bytes: Count | None = None

    def with_wait_status(self, status: int) -> "Ending":
        """Adds what the kernel says of the process, in the form that waitpid gives."""
        if os.WIFSIGNALED(status):
            return replace(self, signal=self.signal or Signal(signal_name(os.WTERMSIG(status))))
        return replace(self, exit_status=os.WEXITSTATUS(status))
