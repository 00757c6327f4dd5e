"""The source of ranks that searches /proc, and chooses a backend for each process."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from mpitrace.capture.backend import Backend, CaptureOptions
from mpitrace.capture.exit_status import MAX_EXIT_STATUSES, ExitStatus
from mpitrace.capture.out_of_memory import kill_count, with_killer
from mpitrace.capture.source import Source
from mpitrace.capture.surroundings.reader import SurroundingsReader
from mpitrace.errors import BackendUnavailableError, MpitraceError, TargetError, UnusableTableError
from mpitrace.profile.model import Rank
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target import procfs
from mpitrace.target.finder import Finder
from mpitrace.target.process import ProcessKey, RankProcess

AUTO = ("native", "bpf", "sample")
MAX_RANKS = 1024
_SYMBOL_WAIT_SECONDS, _LAST_SYMBOL_WAIT_SECONDS = 0.4, 3.0


class Processes(Source[RankProcess]):
    """`names` are those of backends, in order of preference. Each starts when first needed."""

    max_ranks = MAX_RANKS
    surroundings: SurroundingsReader

    def __init__(
        self,
        finder: Finder,
        options: CaptureOptions,
        names: Sequence[str],
        notify: Callable[[str], None],
    ) -> None:
        super().__init__(notify)
        self.finder = finder
        finder.complain = notify
        self.options = options
        self.symbolizer = Symbolizer()
        self.surroundings = SurroundingsReader()
        self._names = names
        self._unavailable: dict[str, BackendUnavailableError] = {}
        self._has_explained_sampling = False
        self._exit_statuses: dict[ProcessKey, ExitStatus] = {}
        # The out-of-memory killer's count when each rank was found.
        self._kill_counts: dict[ProcessKey, int | None] = {}

    def prepare(self) -> None:
        """Does a backend's slow set-up before any rank comes. Raises if none can trace a job."""
        refusals = []
        for name in (name for name in self._names if name != "native"):
            try:
                self._backend(name, 0)
                return
            except BackendUnavailableError as refusal:
                refusals.append(refusal)
        if refusals and "native" not in self._names:
            raise refusals[0]

    def find(self, is_urgent: bool) -> list[RankProcess]:
        return self.finder.poll()

    def attach(self, found: RankProcess, expected_ranks: int) -> str:
        refusals: dict[str, MpitraceError] = {}
        for name in self._names:
            try:
                self._backend(name, expected_ranks).add(found)
            except BackendUnavailableError as refusal:
                refusals[name] = refusal
            except OSError as error:
                raise TargetError(
                    f"cannot attach to process {found.pid}: {error.strerror}.",
                    "`mpitrace doctor` checks this node.",
                ) from None
            else:
                if isinstance(unusable := refusals.get("native"), UnusableTableError):
                    self.notify(f"Using the {name} backend, because {unusable.cause}")
                if (no_bpf := refusals.get("bpf")) and not self._has_explained_sampling:
                    self._has_explained_sampling = True
                    self.notify(f"Sampling stacks, with no call counts, because {no_bpf.cause}")
                    self.notify(no_bpf.remedy)
                only_of = None if self.options.names_other_users else found.uid
                self.surroundings.add(found.key, found.pid, found.identity.launch, only_of)
                self._kill_counts[found.key] = kill_count()
                # The sample backend has its own.
                if name != "sample" and len(self._exit_statuses) < MAX_EXIT_STATUSES:
                    self._exit_statuses[found.key] = ExitStatus(found.pid)
                return name
        raise refusals.get("bpf") or refusals[self._names[-1]]

    def is_running(self, found: RankProcess, roughly: bool = False) -> bool:
        if not roughly:
            return procfs.is_running(found.key)
        try:
            os.kill(found.pid, 0)
        except OSError as error:
            return isinstance(error, PermissionError)
        return True

    def await_symbols(self, is_last: bool = False) -> None:
        self.symbolizer.settle(_LAST_SYMBOL_WAIT_SECONDS if is_last else _SYMBOL_WAIT_SECONDS)

    def with_ending(self, found: RankProcess, rank: Rank) -> Rank:
        status, ending = None, rank.ending
        if exit_status := self._exit_statuses.pop(found.key, None):
            status = exit_status.read()
            exit_status.close()
        kills = self._kill_counts.pop(found.key, None)
        # Of a rank that had begun to abort or to exit, the launcher's signal would only mislead.
        if ending and status is not None and not (ending.stack or ending.how == "aborted"):
            ending = ending.with_wait_status(status)
        return replace(rank, ending=ending and with_killer(ending, found.pid, kills))

    def was_rank(self, rank: Rank) -> bool:
        # A tool that is merely linked with MPI was never a rank, and has not died.
        return bool(rank.functions) or rank.rank is not None

    def close(self) -> None:
        while self._exit_statuses:
            self._exit_statuses.popitem()[1].close()
        super().close()
        self.symbolizer.close()
        self.surroundings.close()

    def _backend(self, name: str, expected_ranks: int) -> Backend:
        if name in self._unavailable:
            raise self._unavailable[name].with_traceback(None)
        if name not in self.backends:
            try:
                self.backends[name] = _start(name, self.options, self.symbolizer, expected_ranks)
            except BackendUnavailableError as refusal:
                self._unavailable[name] = refusal
                raise
        return cast(Backend, self.backends[name])


def _start(name: str, options: CaptureOptions, symbolizer: Symbolizer, ranks: int) -> Backend:
    if name == "native":
        from mpitrace.capture.recorder.backend import NativeBackend

        return NativeBackend(options, symbolizer)
    if name == "sample":
        from mpitrace.capture.sample.backend import SampleBackend

        return SampleBackend(options, symbolizer)
    from mpitrace.capture.bpf.backend import BpfBackend

    return BpfBackend(options, symbolizer, ranks)
