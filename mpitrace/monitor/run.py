"""Starts a job with its collector. Every rank may pass through here, so it loads little."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.recorder import shm
from mpitrace.errors import MpitraceError
from mpitrace.launch import preload
from mpitrace.launch.channel import Command, Word
from mpitrace.launch.gate import behind_gate, open_gate
from mpitrace.launch.launch import Launch, Outcome
from mpitrace.launch.plan import Plan, make_plan
from mpitrace.launch.supervisor import become, exit_like, original_environment
from mpitrace.monitor.hang_timeout import Limit, obey_order
from mpitrace.monitor.metrics import Address
from mpitrace.monitor.news import Notice, news_interval
from mpitrace.monitor.run_folder import RunFolder
from mpitrace.monitor.static import RELINK_REMEDY, static_programs
from mpitrace.output.streams import tell

# After a second Ctrl-C. A save takes longer only on a file system that hangs.
_LONGEST_SAVE_SECONDS = 30.0
# As timeout(1) has it.
_TIMED_OUT_STATUS = 124


def run(
    words: Sequence[str],
    backend: str,
    output_dir: Path | None,
    listen: Address | None,
    options: CaptureOptions,
    strict: bool,
    hang_timeout: float | None,
) -> NoReturn:
    environment = original_environment()
    plan, static = make_plan(words, environment), static_programs(words)
    uses_bpf = backend == "bpf" or (backend == "auto" and bool(static))
    if hang_timeout and (uses_bpf or static):
        raise MpitraceError(
            "--hang-timeout needs the recorder in every rank, and "
            + (f"{words[static[0]]} is static." if static else "--backend bpf does without it."),
            RELINK_REMEDY if static else "Leave out --backend.",
        )
    if not (uses_bpf and static):
        preload.recorder_path()  # Raises, before anything has been made.
    folder = RunFolder(plan, output_dir)
    if hang_timeout and not folder.exists and plan.is_first:
        tell("Warning: --hang-timeout works through the folder, and so will not end this job.")
    limit = Limit(hang_timeout, Notice(folder, ".end")) if hang_timeout else None

    gate = claim = None
    if uses_bpf:
        job, gate = behind_gate(words, environment, plan, static), open_gate(plan)
    else:
        path = folder.path if folder.exists else None
        interval = news_interval(hang_timeout) if hang_timeout else None
        if options.overhead is None:
            environment = {**environment, "MPITRACE_TIME_ALL": "1"}
        job = preload.with_recorder(
            words, environment, plan.name, path, options.functions, options.messages, interval
        )
        with contextlib.suppress(OSError):
            claim = shm.claim(plan.name)
        if static and plan.is_first:
            tell(f"Warning: {words[static[0]]} needs `mpitrace link` first.")
    # Under a launcher, the first rank of each node collects, and the others step aside.
    if plan.rank and gate is None and claim is None:
        _step_aside(job, plan, limit)
    may_run_untraced = uses_bpf and backend == "auto"

    def collect(command: Command) -> None:
        # Imported here, so that the job need not wait for it.
        from mpitrace.monitor.collector import Collector

        Collector(command, plan, folder, options, strict, limit).run(gate, listen, may_run_untraced)

    outcome = Launch(
        *job,
        gate=gate,
        keep=[] if claim is None else [claim],
        awaits_watcher=uses_bpf or bool(listen),
        needs_watcher=not may_run_untraced,
        save_seconds=_LONGEST_SAVE_SECONDS,
    ).run(collect)
    may_yet_save = outcome.has_started and outcome.heard.isdisjoint((Word.SAVED, Word.GONE))
    if folder.is_new and not (may_yet_save or plan.rank):
        with contextlib.suppress(OSError):
            folder.path.rmdir()  # Only if it is empty.
    exit_like(_status(outcome) or int(strict and Word.PASSED not in outcome.heard))


def _step_aside(job: tuple[list[str], dict[str, str]], plan: Plan, limit: Limit | None) -> NoReturn:
    """With a limit it stays, to end its rank: a launcher reports whichever status it sees first."""
    if not limit:
        become(*job)
    exit_like(_status(Launch(*job).run(lambda rank: obey_order(rank, plan.name, limit.order))))


def _status(outcome: Outcome) -> int:
    return _TIMED_OUT_STATUS if Word.END in outcome.heard else outcome.status
