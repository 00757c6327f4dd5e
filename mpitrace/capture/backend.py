"""What every way of capturing offers to a session."""

from __future__ import annotations

import socket
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

from mpitrace.capture.source import RankReader
from mpitrace.profile import coverage, model

# `run` reads its options before every rank starts, and must not wait for numpy.
if TYPE_CHECKING:
    from mpitrace.target.process import RankProcess


@dataclass(frozen=True, slots=True)
class CaptureOptions:
    functions: tuple[str, ...] = ()
    # The share of a rank's time that tracing may take; None for no limit.
    overhead: float | None = 0.02
    returns: Literal["auto", "on", "off"] = "auto"
    # Samples a second over the whole node.
    max_sample_rate: int = 1000
    # Whether a running rank's figures need their call sites and paths. Its last ones have them.
    live_sites: bool = True
    # Read the sizes and peers of messages from the arguments.
    messages: bool = False
    # Keep a record of each call, for `trace`. The backend is then a `calls.CallSource` too.
    each_call: bool = False
    # Whether a rank's neighbours are named if they are another user's. The agent's profiles go to
    # the job's owner, from whom /proc may hide those.
    names_other_users: bool = True


class Backend(RankReader, Protocol):
    """Its constructor raises BackendUnavailableError if it cannot work on this node."""

    def add(self, process: RankProcess) -> None:
        """Raises BackendUnavailableError to pass the rank on, and OSError if it has gone."""


def blank_rank(process: RankProcess, backend: coverage.Backend) -> model.Rank:
    """A rank of which nothing has been observed yet."""
    from mpitrace.target.process import user_name

    return model.Rank(
        rank=process.identity.rank,
        host=socket.gethostname(),
        pid=process.pid,
        backend=backend,
        coverage=coverage.Coverage.of(backend),
        observed_seconds=0.0,
        mpi_seconds=0.0,
        unobserved_seconds=0.0,
        user=user_name(process.uid),
        command=process.command,
        mpi=process.image.mpi,
        invocation=process.invocation,
    )
