"""Derives what the first release's files lack: the codes of notes, and the coverage.

Their endings follow from `Rank.in_state`. This is the only code that reads a sentence. The
openings below are that release's, and stay as they are when a note is reworded.
"""

import re
from dataclasses import replace
from functools import lru_cache

from mpitrace.profile.coverage import Backend, Coverage
from mpitrace.profile.notes import Code, Note

_OPENINGS: dict[Code, str] = {
    "functions_chosen": "Only the calls that --functions chose",
    "no_stack": "No stack: ",
    "returns_off": "No return probes, because --returns",
    "returns_unsupported": "No return probes",
    "probes_shed": "Frequent calls lost their probes",
    "call_before_attach": "A call that began before the attach",
    "imports_only": "Only the MPI functions that the program imports",
    "probes_refused": "No probe can be put on",
    "probes_failed": "The kernel refused new probes",
    "recorded_from_start": "The job's own recorder gave",
    "recorded_functions_chosen": "Only the functions that `run --functions` chose",
    "recorded_without_messages": "The job was started without --messages",
    "hooks_missing": "Some MPI functions could not be hooked",
    "sites_full": "The table of call sites filled up",
    "returns_lost": "Some calls never returned",
    "shm_full": "/dev/shm had no room",
    "no_table": "The recorder has no table",
    "table_unusable": "The rank's table ",
    "table_failed": "The figures stop early",
    "sampled": "Times are estimated from stack samples",
    "sampled_by_stops": "Perf events are refused",
    "sampled_user_time": "Without root, time in the kernel",
    "sampled_without_arguments": "Stack samples show no arguments",
    "sampling_refused": "The rank cannot be sampled",
    "sampling_abandoned": "Sampling ended early",
    "finalize_inferred": "No sample saw MPI_Finalize;",
    "finalize_unseen": "No sample saw MPI_Finalize,",
    "from_metrics": "The figures come from Prometheus",
    "totals_shared_out": "Each function's total on the node",
    "file_left_out": "A file was left out",
    "table_left_out": "A rank was left out",
    "duplicate_ranks": "Ranks of launch ",
    "silent_nodes": r"Nodes? .* did not answer \(",
}
_CHOICES = {"functions_chosen", "recorded_functions_chosen"}
_GAPS = {"hooks_missing", "table_failed", "probes_failed", "from_metrics", "imports_only"}
_UNTIMED = {"returns_off", "returns_unsupported"}


@lru_cache(maxsize=256)
def code_of(sentence: str) -> Code:
    return next((code for code, start in _OPENINGS.items() if re.match(start, sentence)), "other")


@lru_cache(maxsize=64)
def coverage_of(backend: Backend, notes: tuple[Note, ...], has_stacks: bool) -> Coverage:
    codes, usual = {note.code for note in notes}, Coverage.of(backend)
    return replace(
        usual,
        patterns=None if codes & _CHOICES else (),
        has_times=usual.has_times and not codes & _UNTIMED,
        has_stacks=usual.has_stacks or has_stacks,
        has_gaps=bool(codes & _GAPS),
    )
