"""One rank's sampled time by call path, in bounded memory."""

from collections.abc import Mapping

from mpitrace.capture.sample.sampler import SampledPath
from mpitrace.profile.model import CallPath

_MAX_PATHS = 2048
# While the node's ranks have very many between them.
_MAX_CROWDED_PATHS = 256


class PathSums:
    def __init__(self) -> None:
        self.takes_hot_code = True
        self._seconds: dict[SampledPath, float] = {}
        # The most that each path may have lost before it was added. Without it, the paths of a
        # late phase could never catch up with the early ones.
        self._head_starts: dict[SampledPath, float] = {}
        self._head_start = 0.0

    def add(self, paths: Mapping[SampledPath, float]) -> None:
        for path, seconds in paths.items():
            if path[0] or self.takes_hot_code:
                self._add(path, seconds, self._head_start)
        table = next((trace.table for _, trace in paths if trace), None)
        limit = _MAX_CROWDED_PATHS if table and table.is_crowded else _MAX_PATHS
        while len(self._seconds) > limit and self._fold(limit // 2):
            pass

    def forget_hot_code(self) -> None:
        for path in [path for path in self._seconds if path[0] is None]:
            del self._seconds[path], self._head_starts[path]

    def samples(self) -> list[CallPath]:
        """For `paths.with_paths`."""
        return [
            CallPath(name, trace.stack(is_hot=name is None) if trace else None, seconds)
            for (name, trace), seconds in self._seconds.items()
        ]

    def _add(self, path: SampledPath, seconds: float, head_start: float) -> None:
        self._seconds[path] = self._seconds.get(path, 0.0) + seconds
        self._head_starts.setdefault(path, head_start)

    def _fold(self, kept: int) -> bool:
        """The lightest calls lose their paths, and the lightest hot code some of its detail."""
        weights = {p: s + self._head_starts[p] for p, s in self._seconds.items() if p[1]}
        lightest = sorted(weights, key=weights.__getitem__, reverse=True)[kept:]
        folded = [(path, self._seconds.pop(path), self._head_starts.pop(path)) for path in lightest]
        for (name, trace), seconds, head_start in folded:
            self._head_start = max(self._head_start, seconds + head_start)
            coarser = trace.coarser() if trace and name is None else None
            self._add((name, coarser), seconds, head_start)
        return bool(lightest)
