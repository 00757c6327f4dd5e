"""A run that was seen whole and ended well, which alone has a wall time to compare."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from posixpath import basename
from statistics import fmean

from mpitrace.analysis.endings import failure_class
from mpitrace.analysis.run_summary import RunSummary, summarize
from mpitrace.analysis.totals import missing_ranks
from mpitrace.errors import ProfileError
from mpitrace.profile.classes import INIT_FUNCTIONS, LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import Job, Rank

_USE_RUN = "Profile the whole job with `mpitrace run`, and give its folder."
# The options of Python that take the next word.
_WITH_VALUE = ("-W", "-X")
# Less than this is the gap between two calls, and a ratio of such times is noise.
LEAST_SECONDS = 1e-3
# So is a moment that is as nothing beside the pauses.
_MOMENT_SECONDS = 0.1
_MOMENT_SHARE = 0.01


@dataclass(frozen=True)
class WholeRun:
    """Raises ProfileError for any other. `source` is the path that it came from."""

    source: str
    job: Job

    def __post_init__(self) -> None:
        ranks, size = self.job.ranks, self.job.size
        if not ranks or missing_ranks(self.job):
            self._refuse(f"it has only {len(ranks):,} of its {size or '?'} ranks", _USE_RUN)
        for rank in ranks:
            if rank.state == "died" or failure_class(rank) or rank.exception:
                remedy = f"`mpitrace diagnose {self.source}` says why. Give a run that ended well."
                self._refuse("its job failed or was ended early", remedy)
        for rank in ranks:
            if rank.state == "running" or not rank.ended_at:
                self._refuse(f"it ends before rank {rank.label} did", _USE_RUN)
            if not (rank.started_at and _was_seen_to_start(rank)):
                self._refuse(f"it begins after rank {rank.label} did", _USE_RUN)
        if not self.wall_seconds:
            self._refuse("it has no wall time", _USE_RUN)
        moment = min(_MOMENT_SHARE * self.paused_seconds, _MOMENT_SECONDS)
        if self.observed_seconds < max(LEAST_SECONDS, moment):
            if self.paused_seconds > self.observed_seconds:
                self._refuse(
                    "MPI_Pcontrol paused it for all but a moment",
                    "Have the program call MPI_Pcontrol(1) before the part to be measured.",
                )
            self._refuse(
                "next to no time was observed between MPI_Init and MPI_Finalize",
                "Check that the program did its work, or give it a larger problem.",
            )

    @property
    def size(self) -> int:
        return len(self.job.ranks)

    @cached_property
    def ran(self) -> RunSummary:
        return summarize(self.job.ranks)

    @property
    def wall_seconds(self) -> float:
        return self.ran.wall_seconds or 0.0

    @cached_property
    def observed_seconds(self) -> float:
        return fmean(rank.observed_seconds for rank in self.job.ranks)

    @cached_property
    def paused_seconds(self) -> float:
        return fmean(rank.pauses.seconds if rank.pauses else 0.0 for rank in self.job.ranks)

    @cached_property
    def program(self) -> str:
        """Empty if it is not known."""
        return " + ".join(sorted(set(filter(None, map(_program, self.job.ranks)))))

    @cached_property
    def call_sites(self) -> set[tuple[str | None, ...]]:
        """In terms that outlast a new build."""
        return {
            (name, site.location.function, basename(site.location.file or ""))
            for rank in self.job.ranks
            for name, stats in rank.functions.items()
            for site in stats.sites
            if name not in LIFECYCLE_FUNCTIONS and site.location.owner == "user"
        }

    @cached_property
    def function_seconds(self) -> dict[str, float | None]:
        """Means over ranks, for the functions that some rank called."""
        totals: Counter[str] = Counter()
        unknown = set()
        for rank in self.job.ranks:
            totals.update({name: stats.seconds or 0.0 for name, stats in rank.functions.items()})
            unknown |= {name for name, stats in rank.functions.items() if stats.seconds is None}
        return {name: None if name in unknown else totals[name] / self.size for name in totals}

    def seconds_in(self, function: str) -> float | None:
        if function in self.function_seconds:
            return self.function_seconds[function]
        coverages = {rank.coverage for rank in self.job.ranks}
        return 0.0 if all(each.watches(function) for each in coverages) else None

    def has_exact_seconds(self, function: str) -> bool:
        every = (rank.functions.get(function) for rank in self.job.ranks)
        return all(stats.seconds_exact for stats in every if stats)

    def _refuse(self, why: str, remedy: str) -> None:
        raise ProfileError(f"the run in {self.source} cannot be compared: {why}.", remedy)


def _was_seen_to_start(rank: Rank) -> bool:
    inits = (rank.functions.get(name) for name in INIT_FUNCTIONS)
    return rank.coverage.from_start or any(stats and stats.calls for stats in inits)


def _program(rank: Rank) -> str | None:
    """Under Python, the script or the module."""
    words = rank.invocation.arguments if rank.invocation else ()
    if words and basename(words[0]).startswith("python"):
        for before, word in pairwise(words):
            if not (word.startswith("-") or before in _WITH_VALUE or word == "mpi4py"):
                return basename(word)
    return rank.command
