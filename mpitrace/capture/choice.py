"""Chooses a backend for each rank, starting each only when it is first needed."""

import contextlib
from collections.abc import Callable, Sequence

from mpitrace.capture.backend import Backend, CaptureOptions
from mpitrace.errors import BackendUnavailableError, MpitraceError, TargetError, UnusableTableError
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.process import RankProcess

AUTO = ("native", "bpf", "sample")


def _start(name: str, options: CaptureOptions, symbolizer: Symbolizer, ranks: int) -> Backend:
    if name == "native":
        from mpitrace.capture.recorder.backend import NativeBackend

        return NativeBackend(options, symbolizer)
    if name == "sample":
        from mpitrace.capture.sample.backend import SampleBackend

        return SampleBackend(options, symbolizer)
    from mpitrace.capture.bpf.backend import BpfBackend

    return BpfBackend(options, symbolizer, ranks)


class BackendChoice:
    def __init__(
        self,
        names: Sequence[str],
        options: CaptureOptions,
        symbolizer: Symbolizer,
        notify: Callable[[str], None],
    ) -> None:
        self._names = names
        self._options = options
        self._symbolizer = symbolizer
        self._notify = notify
        self._backends: dict[str, Backend] = {}
        self._unavailable: dict[str, BackendUnavailableError] = {}
        self._explained: set[str] = set()

    @property
    def started(self) -> list[Backend]:
        return list(self._backends.values())

    def name_of(self, backend: Backend) -> str:
        return next(name for name, started in self._backends.items() if started is backend)

    def prepare(self) -> None:
        """Starts the first backend that can trace any job. Raises if there is none."""
        refusals = []
        for name in (name for name in self._names if name != "native"):
            try:
                self._backend(name, 0)
                return
            except BackendUnavailableError as refusal:
                refusals.append(refusal)
        if refusals and "native" not in self._names:
            raise refusals[0]

    def add(self, process: RankProcess, expected_ranks: int) -> Backend:
        refusals: dict[str, MpitraceError] = {}
        for name in self._names:
            try:
                backend = self._backend(name, expected_ranks)
                backend.add(process)
            except BackendUnavailableError as refusal:
                refusals[name] = refusal
            except OSError as error:
                raise TargetError(
                    f"cannot attach to process {process.pid}: {error.strerror}.",
                    "`mpitrace doctor` checks this node.",
                ) from None
            else:
                if isinstance(unusable := refusals.get("native"), UnusableTableError):
                    self._notify(f"Using the {name} backend, because {unusable.cause}")
                self._explain(name, refusals.get("bpf"))
                return backend
        raise refusals.get("bpf") or refusals[self._names[-1]]

    def discard(self, backend: Backend) -> None:
        """Closes it. A later rank gets a new one."""
        self._backends.pop(self.name_of(backend)).close()

    def close(self) -> None:
        """Closes each, even if another fails to."""
        with contextlib.ExitStack() as stack:
            while self._backends:
                stack.callback(self._backends.popitem()[1].close)

    def _backend(self, name: str, expected_ranks: int) -> Backend:
        if name in self._unavailable:
            raise self._unavailable[name].with_traceback(None)
        if name not in self._backends:
            try:
                self._backends[name] = _start(name, self._options, self._symbolizer, expected_ranks)
            except BackendUnavailableError as refusal:
                self._unavailable[name] = refusal
                raise
        return self._backends[name]

    def _explain(self, chosen: str, refusal: MpitraceError | None) -> None:
        if refusal and chosen not in self._explained:
            self._explained.add(chosen)
            self._notify(f"Sampling stacks, with no call counts, because {refusal.cause}")
            self._notify(refusal.remedy)
