"""The process that watches a `mpitrace run`: it serves the metrics, saves and reports.

It has a session of its own, so it outlives a launcher that kills the job's process groups, and
nothing that goes wrong in it can touch the job.
"""

import contextlib
import resource
import shutil
import socket
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mpitrace.bundle import bundle_root
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.recorder import shm
from mpitrace.capture.recorder.evidence import with_evidence
from mpitrace.capture.recorder.folder import read_tables
from mpitrace.capture.recorder.run_tables import RunTables
from mpitrace.capture.session import Session
from mpitrace.errors import MpitraceError
from mpitrace.launch.channel import Command, Word
from mpitrace.launch.plan import Plan
from mpitrace.monitor.hang_timeout import HangTimeout, Limit
from mpitrace.monitor.metrics import Address, metrics_server
from mpitrace.monitor.run_folder import RunFolder
from mpitrace.monitor.run_saver import RunSaver, whole_launch
from mpitrace.monitor.static import RELINK_REMEDY
from mpitrace.monitor.watch import Observer, watch
from mpitrace.output.notes import sentence
from mpitrace.output.show import refuse_gaps, show_closing_verdict, show_profile
from mpitrace.output.streams import tell, tell_error
from mpitrace.profile.merge import merge
from mpitrace.profile.model import Profile, Rank
from mpitrace.profile.notes import Note, has_note

_POLL_SECONDS = 0.1
_HISTORY_SECONDS = 1.0
# How long ranks get to end after the command has.
_GRACE_SECONDS = 2.0
# For the savers of other nodes to write down that their ranks have ended.
_SAVERS_SECONDS = 1.0
_UNTRACED = "Warning: the job runs untraced. Its MPI library is static"
_IN_A_CONTAINER = (
    "A container needs `--bind {},{}`, and the variables LD_PRELOAD and MPITRACE_*, which "
    "--cleanenv and --containall drop."
)


class Collector:
    """A fault in reading the ranks is told once, and costs neither the watch nor the profile."""

    def __init__(
        self,
        command: Command,
        plan: Plan,
        folder: RunFolder,
        options: CaptureOptions,
        strict: bool,
        limit: Limit | None,
    ) -> None:
        self._command = command
        self._plan = plan
        self._folder = folder
        self._options = options
        self._is_strict = strict
        self._limit = limit
        self._timeout: HangTimeout | None = None
        self._saver = RunSaver(folder)
        self._observers: list[Observer] = [self._keep_history]
        self._latest = Profile(())
        self._fault: Note | None = None

    def run(self, gate: socket.socket | None, listen: Address | None, is_optional: bool) -> None:
        """With a `gate` it uses BPF. If it `is_optional`, the job starts even if that fails."""
        with contextlib.ExitStack() as stack:
            stack.callback(shm.give_up, self._plan.name)
            try:
                self._start(stack, gate, listen)
            except MpitraceError as error:
                if is_optional:
                    tell(f"{_UNTRACED}, and {error.cause}", RELINK_REMEDY)
                else:
                    tell_error(error)
                return
            self._command.send(Word.READY)
            self._watch(self._command.is_over)
            if not self._command.never_started:
                self._conclude()

    def _start(
        self, stack: contextlib.ExitStack, listener: socket.socket | None, listen: Address | None
    ) -> None:
        # Each rank's table stays open.
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._session: Session[Any]
        if listener:
            from mpitrace.monitor.gate import Gate

            gate = stack.enter_context(
                contextlib.closing(Gate(listener, self._plan.root, self._options))
            )
            self._session = gate.session
            self._observers += [gate.observe, lambda: self._saver.poll(gate.session.profile)]
        else:
            # The ranks have a saver, which is far cheaper than waking the source, and whose copy
            # stands in for a table that cannot be read.
            tables = RunTables(self._plan.name, self._options.functions, tell)
            self._session = stack.enter_context(Session(tables, hides_abandoned=True))
            if self._limit:
                self._timeout = HangTimeout(
                    self._limit, self._command, self._plan, self._folder, tables
                )
                self._observers.append(self._timeout.observe)
        try:
            stack.enter_context(metrics_server(listen, self._session.profile))
        except MpitraceError as error:
            # Under a launcher, the job has started on other nodes whatever happens here.
            if self._plan.rank is None:
                raise
            tell_error(error, "Warning")

    def _watch(self, until: Callable[[], bool], seconds: float | None = None) -> None:
        def wait(_: float) -> None:
            self._command.wait(_POLL_SECONDS)

        watch(self._session, self._observers, until, seconds, wait, self._surviving_faults)

    def _keep_history(self) -> None:
        """A dormant source is left so until the command is over."""
        if self._session.source.backends or self._command.is_over():
            self._latest = self._session.profile(_HISTORY_SECONDS)

    def _conclude(self) -> None:
        def have_ranks_ended() -> bool:
            return not self._session.has_running_ranks()

        if self._timeout:
            self._timeout.conclude()
        self._watch(have_ranks_ended, _GRACE_SECONDS)
        # The job may go on: other ranks beside this one, or all of it if `run` was killed.
        if not have_ranks_ended() and (self._plan.rank or self._command.status is None):
            self._judge(self._save())
            self._command.connection.shutdown(socket.SHUT_WR)
            self._watch(have_ranks_ended)
        profile = self._save()
        self._command.send(Word.SAVED)
        try:
            profile = self._report(profile)
        except (MpitraceError, OSError) as error:
            tell(*f"Error: the report could not be shown: {error}".splitlines())
        else:
            self._judge(profile)
        finally:
            self._tell_where(profile)
        if self._shows_report(profile):
            with self._surviving_faults():
                show_closing_verdict(profile, sys.stderr)

    def _save(self) -> Profile:
        """Replaces the tables that this process has read by one profile in the folder."""
        session = self._session
        profile: Profile | None = None
        replaced: list[Path] = []
        with self._surviving_faults():
            if isinstance(session.source, RunTables):
                profile, replaced = self._with_saved_ranks(session.source)
            else:
                if session.last_failure and not session.has_seen_ranks:
                    tell_error(session.last_failure, "Warning")
                profile = session.final_profile()
        if profile is None:
            profile = self._latest
            with self._surviving_faults():
                saved = read_tables([*self._folder.saved_tables(), *shm.tables_of(self._plan.name)])
                profile = saved if saved.jobs else profile
        with self._surviving_faults():
            profile = with_evidence(profile, self._folder.evidence())
        if interrupted_at := self._command.interrupted_at:
            profile = _with_stop_request(profile, interrupted_at)
        if self._fault:
            profile = replace(profile, warnings=(*profile.warnings, self._fault))
        self._saver.finish(profile, replaced)
        return profile

    def _with_saved_ranks(self, tables: RunTables) -> tuple[Profile, list[Path]]:
        """Adds the ranks that are only in the folder. Also returns the files that this replaces."""
        self._session.profile()
        deadline = time.monotonic() + _SAVERS_SECONDS
        while True:
            paths = self._folder.saved_tables()
            # Under a launcher, each node collects its own.
            own = [path for path in paths if not self._plan.rank or path.stem in tables.names]
            replaced = tables.backend.add_saved(own)
            is_waiting = not self._plan.rank and tables.backend.has_saved_running_ranks()
            if not is_waiting or time.monotonic() > deadline:
                break
            time.sleep(_POLL_SECONDS)
        profile = self._session.final_profile()
        if self._session.last_failure:
            raise self._session.last_failure
        return merge([profile, tables.backend.saved_profile()]), replaced

    def _report(self, profile: Profile) -> Profile:
        """Returns the profile with the other nodes' ranks, if it is this node's to show."""
        if not self._shows_report(profile):
            return profile
        if self._plan.rank and (not profile.jobs or self._saver.is_shared):
            profile = whole_launch(self._folder, self._plan.rank.launch, profile)
        if any(has_note(rank.notes, "shm_full") for _, rank in profile.each_rank()):
            tell("Warning: /dev/shm is full, so ranks could not be read until they had ended.")
        if profile.jobs and not any(rank.functions for _, rank in profile.each_rank()):
            patterns = ",".join(self._options.functions) or "MPI_*"
            tell(f"Warning: no function that matches {patterns} was called.")
        if profile.jobs or profile.warnings:
            # sys.stderr drops what it cannot write, and --strict has to know.
            fd, encoding = sys.stderr.fileno(), sys.stderr.encoding
            with open(
                fd, "w", encoding=encoding, errors="backslashreplace", closefd=False
            ) as stream:
                show_profile(profile, stream=stream)
        elif self._command.status:
            tell("No MPI rank was recorded, and the command failed: see its own messages.")
        else:
            tell("No MPI rank was recorded. A static program needs `mpitrace link`, or root.")
            if shutil.which("apptainer") or shutil.which("singularity"):
                tell(_IN_A_CONTAINER.format(bundle_root(), self._folder.path))
        return profile

    def _tell_where(self, profile: Profile) -> None:
        # With no folder, `run` has warned at the start.
        if self._saver.failure and (self._folder.exists or not self._saver.place):
            tell("", f"Warning: {self._saver.failure}")
        is_news = self._saver.failure or (profile.jobs and self._is_reporter(profile))
        if is_news and (places := self._saver.places()):
            tell("", f"The profile is in {' and '.join(places)}")

    def _shows_report(self, profile: Profile) -> bool:
        """Not once --hang-timeout has shown its verdict, which a report would only bury."""
        return self._is_reporter(profile) and not (self._timeout and self._timeout.has_fired)

    def _is_reporter(self, profile: Profile) -> bool:
        """Of a launch's nodes, only that of rank 0 shows anything."""
        if not self._plan.rank:
            return True
        numbers = {self._plan.rank.rank, *(rank.rank for _, rank in profile.each_rank())}
        return not numbers.isdisjoint((0, None))

    def _judge(self, profile: Profile) -> None:
        """With --strict, `run` fails unless it has heard PASSED."""
        is_lost = profile.jobs and not self._saver.place
        try:
            if self._is_strict and not (self._fault or is_lost):
                refuse_gaps(profile)
                self._command.send(Word.PASSED)
        except MpitraceError as error:
            tell_error(error)

    @contextlib.contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001
            if not self._fault:
                self._fault = Note("collector_fault", cause=repr(error))
                tell(f"Warning: {sentence(self._fault)}")


def _with_stop_request(profile: Profile, at: float) -> Profile:
    """Whatever the ranks did from then on may have been their answer to it."""

    def told(rank: Rank) -> Rank:
        if not rank.ending:
            return rank
        first = min(rank.ending.stop_requested_at or at, at)
        return replace(rank, ending=replace(rank.ending, stop_requested_at=first))

    jobs = (replace(job, ranks=tuple(map(told, job.ranks))) for job in profile.jobs)
    return replace(profile, jobs=tuple(jobs))
