"""What changed between two runs. Figures are means over ranks, so sizes may differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mpitrace.analysis import totals, traffic
from mpitrace.analysis.call_tree import has_paths
from mpitrace.analysis.path_changes import PathChange, path_changes
from mpitrace.analysis.run_differences import Differences, differences
from mpitrace.analysis.run_summary import RunSummary, summarize
from mpitrace.analysis.totals import difference
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.coverage import Coverage
from mpitrace.profile.model import Job, Profile
from mpitrace.profile.notes import has_note


@dataclass(frozen=True, slots=True)
class Run:
    launches: tuple[str, ...]
    ranks: int
    # Whether every rank was followed to its Finalize.
    finalized: bool
    observed_seconds: float
    # What MPI_Pcontrol left out of all the other figures. A window does not know it.
    paused_seconds: float | None
    mpi_seconds: float | None
    mpi_share: float | None
    min_mpi_share: float | None
    max_mpi_share: float | None
    mpi_seconds_exact: bool
    # Whether it was traced with `--messages`.
    has_messages: bool
    # Those of `--functions`. None if they are unknown, or differ between ranks.
    patterns: tuple[str, ...] | None
    has_paths: bool
    ran: RunSummary


@dataclass(frozen=True, slots=True)
class Usage:
    """The defaults are those of a function that was not watched."""

    calls: float | None = None
    seconds: float | None = None
    share: float | None = None
    calls_exact: bool = False
    seconds_exact: bool = False
    errors: float | None = None
    errors_exact: bool = False
    # Sent and fetched. None also for a function that moves no data.
    bytes: float | None = None
    bytes_exact: bool = False
    bytes_per_call: float | None = None
    bytes_per_second: float | None = None
    calls_lower_bound: bool = False
    bytes_lower_bound: bool = False


@dataclass(frozen=True, slots=True)
class Change:
    baseline: Usage
    current: Usage
    seconds_change: float | None
    share_change: float | None
    bytes_change: float | None


@dataclass(frozen=True, slots=True)
class Comparison:
    baseline: Run
    current: Run
    differences: Differences
    # The largest change first.
    functions: Mapping[str, Change]
    paths: Sequence[PathChange]

    @property
    def has_whole_runs(self) -> bool:
        return self.baseline.finalized and self.current.finalized


_UNCALLED = Usage(
    0.0, 0.0, 0.0, calls_exact=True, seconds_exact=True, errors=0.0, errors_exact=True
)


def compare(baseline: Profile, current: Profile) -> Comparison:
    """Each profile must have a rank. One with several launches is taken as a whole."""
    watched = [{rank.coverage for _, rank in each.each_rank()} for each in (baseline, current)]
    runs = _run(baseline, watched[0]), _run(current, watched[1])
    before, after = _usages(baseline, runs[0]), _usages(current, runs[1])
    changes = {
        name: _change(
            before.get(name) or _absent(name, runs[0], watched[0], after[name]),
            after.get(name) or _absent(name, runs[1], watched[1], before[name]),
        )
        for name in sorted(before.keys() | after.keys())
    }
    # Parts of runs may differ in length for no reason but the tracing, so only shares compare.
    whole_runs = all(run.finalized for run in runs)

    def size(name: str) -> tuple[float, float]:
        change = changes[name]
        time = change.seconds_change if whole_runs else change.share_change
        if time is None:
            # A costly function must not drop out of sight because its change is unknown.
            sides = change.baseline, change.current
            time = max((each.seconds if whole_runs else each.share) or 0.0 for each in sides)
        return abs(time), abs(difference(change.baseline.calls, change.current.calls) or 0.0)

    ordered = sorted(changes, key=size, reverse=True)
    old, new = ([rank for _, rank in each.each_rank()] for each in (baseline, current))
    paths = path_changes(old, new, whole_runs)
    differing = differences(runs[0].ran, runs[1].ran)
    return Comparison(*runs, differing, {name: changes[name] for name in ordered}, paths)


def _run(profile: Profile, watched: set[Coverage]) -> Run:
    patterns = {each.patterns and tuple(sorted(each.patterns)) for each in watched}
    ranks = [rank for _, rank in profile.each_rank()]
    known = [rank.mpi_seconds for rank in ranks if rank.mpi_seconds is not None]
    shares = totals.spread([rank.label for rank in ranks], list(map(totals.mpi_share, ranks)))
    paused = sum(rank.pauses.seconds for rank in ranks if rank.pauses) / len(ranks)
    return Run(
        launches=tuple(job.launch for job in profile.jobs),
        ranks=len(ranks),
        finalized=all(rank.state == "finalized" for rank in ranks),
        observed_seconds=sum(rank.observed_seconds for rank in ranks) / len(ranks),
        paused_seconds=None if any(has_note(r.notes, "window") for r in ranks) else paused,
        mpi_seconds=totals.ratio(totals.known_sum(known), len(known)),
        mpi_share=shares.mean if shares else None,
        min_mpi_share=shares.min if shares else None,
        max_mpi_share=shares.max if shares else None,
        mpi_seconds_exact=len(known) == len(ranks) and all(r.mpi_seconds_exact for r in ranks),
        has_messages=traffic.has_messages(ranks),
        patterns=patterns.pop() if len(patterns) == 1 else None,
        has_paths=has_paths(ranks),
        ran=summarize(ranks),
    )


def _usages(profile: Profile, run: Run) -> dict[str, Usage]:
    ranks = tuple(rank for _, rank in profile.each_rank())
    usages = {
        total.name: Usage(
            None if total.calls_accuracy == "unknown" else totals.ratio(total.calls, len(ranks)),
            total.spread.mean if total.spread else None,
            totals.ratio(total.spread.mean, run.observed_seconds) if total.spread else None,
            total.calls_accuracy == "exact",
            total.seconds_exact,
            totals.ratio(total.errors, len(ranks)),
            total.errors_accuracy == "exact",
            calls_lower_bound=total.calls is not None and total.calls_accuracy == "lower_bound",
        )
        for total in totals.function_totals(Job("", "", None, ranks))
        if total.name not in LIFECYCLE_FUNCTIONS
    }
    for volume in traffic.function_volumes(ranks):
        if usage := usages.get(volume.function):
            # The volume knows nothing of the ranks that did not watch the function.
            accuracy = "lower_bound" if usage.calls_lower_bound else volume.accuracy
            moved = None if accuracy == "unknown" else volume.bytes
            usages[volume.function] = replace(
                usage,
                bytes=totals.ratio(moved, len(ranks)),
                bytes_exact=accuracy == "exact",
                bytes_lower_bound=moved is not None and accuracy == "lower_bound",
                bytes_per_call=volume.mean_bytes,
                bytes_per_second=volume.bandwidth,
            )
    return usages


def _absent(name: str, run: Run, watched: set[Coverage], in_the_other: Usage) -> Usage:
    if not all(each.counts(name) for each in watched):
        return Usage()
    moves_data = run.has_messages and in_the_other.bytes is not None
    return replace(_UNCALLED, bytes=0.0, bytes_exact=True) if moves_data else _UNCALLED


def _change(before: Usage, after: Usage) -> Change:
    seconds = difference(before.seconds, after.seconds)
    share = difference(before.share, after.share)
    is_bound = before.bytes_lower_bound or after.bytes_lower_bound
    moved = None if is_bound else difference(before.bytes, after.bytes)
    return Change(before, after, seconds, share, moved)
