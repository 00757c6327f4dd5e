"""Remarks on how figures were taken, and on what a profile lacks. `output.notes` words them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

# The codes are saved in profiles, so none may be renamed.
Code = Literal[
    # On a rank, from any backend.
    "functions_chosen",
    "no_stack",
    "python_unread",
    "rank_abandoned",
    "agent_restarted",
    # From probes.
    "returns_off",
    "returns_unsupported",
    "returns_unsafe",
    "calls_unwound",
    "probes_suspended",
    "probes_shed",
    "call_before_attach",
    "imports_only",
    "probes_late",
    "probes_refused",
    "probes_failed",
    "pauses_lost",
    # From the recorder.
    "recorded_from_start",
    "recorded_functions_chosen",
    "recorded_without_messages",
    "hooks_missing",
    "sites_full",
    "returns_lost",
    "polls_estimated",
    "end_unseen",
    "still_running",
    "saves_ceased",
    "timed_out",
    "shm_full",
    "no_table",
    "table_unusable",
    "table_failed",
    "paths_unsampled",
    "paths_cut_short",
    "hot_code_partial",
    "stack_from_memory",
    # From stack samples.
    "sampled",
    "sampled_by_stops",
    "sampled_user_time",
    "sampled_without_arguments",
    "sampling_refused",
    "sampling_abandoned",
    "finalize_inferred",
    "finalize_unseen",
    # From Prometheus.
    "from_metrics",
    "totals_shared_out",
    "metrics_partial",
    # On a rank that was cut down to a window of time.
    "window",
    # On a rank's trace.
    "sites_hidden",
    "spool_unusable",
    "spool_cut_short",
    # On a whole profile.
    "file_left_out",
    "table_left_out",
    "node_tables_left_out",
    "duplicate_ranks",
    "silent_nodes",
    "step_ended_early",
    "agent_verdict",
    "saved_early",
    "internal_fault",
    "collector_fault",
    # A file's sentence that has no code, and that no release is known to have written.
    "other",
]


@dataclass(frozen=True, slots=True, order=True)
class Note:
    """A code, and the details that its wording needs. Ask `has_note`, and do not compare notes."""

    code: Code
    # Of functions, nodes or launches.
    names: tuple[str, ...] = ()
    # An error's own text.
    cause: str = ""
    seconds: float = 0.0
    # Whether stack samples stand in for the times that are missing.
    is_estimated: bool = False
    # A note from a file has this in place of the details, and its code may be a later release's.
    sentence: str = ""


def has_note(notes: Iterable[Note], code: Code) -> bool:
    return any(note.code == code for note in notes)
