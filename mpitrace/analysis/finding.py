"""What a rule returns. Each rule has a subclass with its evidence, worded in `output.findings`."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from msgspec import Struct

from mpitrace.profile.model import Rank

# From best to worst.
Verdict = Literal["healthy", "inconclusive", "inefficient", "hung", "failed"]
Confidence = Literal["low", "medium", "high"]
# Why a job cannot go on, however long it is left: see `waits.model.Certainty`.
Proof = Literal["dead_rank", "cycle", "unmatched_calls"]
# A question that the evidence leaves open.
Unknown = Literal[
    "stall_start",
    "stall_start_before_watch",
    "ended_or_never_started",
    "phase_or_loop",
    "slow_or_stuck",
    "one_call_or_many",
    "child_duration",
    "thread_timeout",
    "timeout",
    "poll_results",
    "peers",
    "pending_transfer",
    "wrong_side",
    "extra_or_skipped_call",
    "by_majority",
    "skipped_by_majority",
    "communicators",
    "busy_ranks",
    "sender",
    "lock_holder",
    "other_threads",
    "contention",
    "message_sizes",
    "node_or_work",
    "neighbour",
    "thread_pool",
    "thread_cost",
    "kernel_source",
    "io_file",
    "memory_growth",
    "first_to_die",
]


class Finding(Struct, kw_only=True):
    # Its name in the JSON.
    kind: ClassVar[str]
    # The verdict that this finding alone would give.
    verdict: Verdict
    confidence: Confidence
    culprits: Sequence[Rank] = ()
    waiting: Sequence[Rank] = ()
    wasted_core_seconds: float = 0.0
    unknowns: Sequence[Unknown] = ()
    proof: Proof | None = None

    @property
    def culprit_numbers(self) -> list[int | None]:
        return [rank.rank for rank in self.culprits]
