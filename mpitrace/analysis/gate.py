"""Whether a run is slower than its baseline by more than a limit, and what accounts for it."""

from dataclasses import dataclass

from mpitrace.analysis.comparison import Comparison
from mpitrace.analysis.path_changes import PathChange
from mpitrace.analysis.totals import difference
from mpitrace.analysis.whole_run import WholeRun
from mpitrace.errors import ProfileError
from mpitrace.profile.model import Profile
from mpitrace.profile.notes import has_note

# What adds less than this share of the slowdown is not named.
_NOTABLE_SHARE = 0.05
_LISTED = 5
# Programs of different names are builds of one if they share this much of their call sites.
_ALIKE_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class Gate:
    limit_percent: float
    baseline_wall_seconds: float
    current_wall_seconds: float
    change_percent: float
    passed: bool
    # From here on: the seconds that a rank gained, on average. The largest come first.
    functions: dict[str, float]
    outside_mpi_seconds: float | None
    paused_seconds: float
    paths: list[PathChange]
    # Then those gains compare different parts of the program.
    only_one_pauses: bool


def only_run(source: str, profile: Profile) -> WholeRun:
    if len(profile.jobs) != 1:
        raise ProfileError(
            f"{source} holds {len(profile.jobs):,} launches, which have no one wall time.",
            "Give the profile of one launch.",
        )
    # Either may hide the run that was meant behind an older one in the same folder.
    if has_note(profile.warnings, "file_left_out"):
        raise ProfileError(
            f"the run in {source} cannot be compared: one of its files was left out.",
            "Copy that file again, or remove it if it belongs to another run.",
        )
    if has_note(profile.warnings, "duplicate_ranks"):
        raise ProfileError(
            f"{source} holds differing figures for the same ranks, which have no one wall time.",
            "Give the profile of one launch, and each rank once.",
        )
    return WholeRun(source, profile.jobs[0])


def judge(before: WholeRun, after: WholeRun, comparison: Comparison, limit_percent: float) -> Gate:
    """Raises ProfileError for runs that are not alike."""
    _check_alike(before, after)
    gained = after.wall_seconds - before.wall_seconds
    percent = round(100 * gained / before.wall_seconds, 4)
    least = _NOTABLE_SHARE * gained if gained > 0 else float("inf")
    changes = {
        name: difference(before.seconds_in(name), after.seconds_in(name)) or 0.0
        for name in after.function_seconds
    }
    names = sorted((name for name in changes if changes[name] >= least), key=changes.__getitem__)
    old, new = comparison.baseline, comparison.current
    in_mpi = difference(old.mpi_seconds, new.mpi_seconds) if old.patterns == new.patterns else None
    return Gate(
        limit_percent,
        before.wall_seconds,
        after.wall_seconds,
        percent,
        passed=percent <= limit_percent,
        functions={name: changes[name] for name in names[::-1][:_LISTED]},
        outside_mpi_seconds=difference(in_mpi, new.observed_seconds - old.observed_seconds),
        paused_seconds=after.paused_seconds - before.paused_seconds,
        paths=[path for path in comparison.paths if (path.seconds_change or 0) >= least][:_LISTED],
        only_one_pauses=bool(before.paused_seconds) != bool(after.paused_seconds),
    )


def _is_same_launch(before: WholeRun, after: WholeRun) -> bool:
    """Names and PIDs recur, as in containers, and two tracers of one launch differ in its times."""
    earlier = {(rank.host, rank.pid): rank for rank in before.job.ranks}
    return before.job.launch == after.job.launch and any(
        max(old.started_at or 0.0, new.started_at or 0.0)
        < min(old.ended_at or 0.0, new.ended_at or 0.0)
        for new in after.job.ranks
        if (old := earlier.get((new.host, new.pid)))
    )


def _check_alike(before: WholeRun, after: WholeRun) -> None:
    if _is_same_launch(before, after):
        raise ProfileError(
            f"the baseline, {before.source}, and {after.source} hold the same launch.",
            "Give --baseline the profile of another run.",
        )
    if before.size != after.size:
        raise ProfileError(
            f"the baseline ran on {before.size:,} and the current run on {after.size:,} ranks.",
            "Give --fail-above two runs of one size. `report --scaling` compares sizes.",
        )
    old, new = before.call_sites, after.call_sites
    is_renamed = len(old & new) > _ALIKE_SHARE * len(old | new)
    if before.program and after.program and before.program != after.program and not is_renamed:
        raise ProfileError(
            f"the baseline is a run of {before.program}, and the current one of {after.program}.",
            "Give --fail-above two runs of one program.",
        )
