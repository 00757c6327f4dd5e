"""In what two runs differ, apart from their MPI calls."""

from dataclasses import dataclass

from mpitrace.analysis.run_summary import RunSummary

_SETTINGS = (
    "commands",
    "mpis",
    "launchers",
    "nodes",
    "ranks",
    "ranks_per_node",
    "threads_per_node",
    "binding",
    "cpus_per_rank",
)
# Two runs that are alike differ in these by chance: by up to this share, or this amount.
_MEASURES = {
    "wall_seconds": (0.05, 0.05),
    "cpu_use": (0.1, 0.05),
    "kernel_cpu_use": (0.1, 0.05),
    "peak_rank_bytes": (0.1, 4 << 20),
    "read_bytes": (0.1, 4 << 20),
    "written_bytes": (0.1, 4 << 20),
}


@dataclass(frozen=True, slots=True)
class Differences:
    """Fields of `RunSummary`, and names of variables."""

    settings: tuple[str, ...]
    variables: tuple[str, ...]
    measures: tuple[str, ...]
    # Those that only one of the runs knows.
    unknown: tuple[str, ...]


def differences(before: RunSummary, after: RunSummary) -> Differences:
    names = (*_SETTINGS, "variables", *_MEASURES)
    pairs = {name: (_value(before, name), _value(after, name)) for name in names}
    known = {name for name, pair in pairs.items() if None not in pair}
    if not (before.wall_seconds_exact and after.wall_seconds_exact):
        # These grow with the time for which a run happened to be watched.
        known -= {"wall_seconds", "read_bytes", "written_bytes"}
    old, new = (run.variables or {} for run in (before, after))
    variables = sorted(old.keys() | new.keys()) if "variables" in known else []
    return Differences(
        tuple(name for name in _SETTINGS if name in known and pairs[name][0] != pairs[name][1]),
        tuple(name for name in variables if old.get(name) != new.get(name)),
        tuple(name for name in _MEASURES if name in known and _is_apart(name, before, after)),
        tuple(name for name, pair in pairs.items() if pair.count(None) == 1),
    )


def _value(run: RunSummary, name: str) -> object:
    """With more ranks, the command is still the same."""
    value = (
        tuple(sorted(x.arguments for x in run.commands))
        if name == "commands"
        else getattr(run, name)
    )
    return None if value == () else value


def _is_apart(name: str, before: RunSummary, after: RunSummary) -> bool:
    low, high = sorted((getattr(before, name), getattr(after, name)))
    share, amount = _MEASURES[name]
    return bool(high - low > max(share * high, amount))
