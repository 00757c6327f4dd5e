"""The processes that are ranks."""

from dataclasses import dataclass
from typing import NamedTuple


class ProcessKey(NamedTuple):
    """Names one process even after its PID is reused."""

    pid: int
    start_ticks: int


@dataclass(frozen=True, slots=True)
class Identity:
    """Where a rank stands in its job."""

    job_id: str
    launch: str
    rank: int | None
    size: int | None
