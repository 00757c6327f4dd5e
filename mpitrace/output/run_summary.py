"""What ran, and what differs between two runs, in words."""

import shlex
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from mpitrace.analysis.run_differences import Differences
from mpitrace.analysis.run_summary import Range, RunSummary
from mpitrace.output.wording import Exactness, duration, plural, printable, size

_LONGEST_COMMAND = 240
_LISTED = 3
_LAUNCHERS = {
    "open_mpi": "Open MPI's mpirun",
    "hydra": "Hydra's mpiexec",
    "flux": "Flux",
    "pals": "PALS",
}
_BINDINGS = {"own": "CPUs of its own", "same": "none", "overlapping": "overlapping"}


def facts(run: RunSummary) -> list[tuple[str, str]]:
    """A line with nothing known is left out."""
    lines = {
        "Command": _commands(run),
        "Ran": _when(run),
        "Layout": _layout(run),
        "Used": _used(run),
        "Variables": _variables(run),
        "Tools": _tools(run),
    }
    return [(heading, printable(text)) for heading, text in lines.items() if text]


def date(run: RunSummary) -> str:
    at = run.started_at
    return "" if at is None else time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(at))


def difference_lines(
    found: Differences, before: RunSummary, after: RunSummary
) -> list[tuple[str, str]]:
    def change(name: str) -> str:
        title, spell = _ASPECTS[name]
        values = [spell(getattr(run, name), run) for run in (before, after)]
        if name == "commands" and len(before.commands) == len(after.commands) == 1:
            values = _differing_parts(before.commands[0].arguments, after.commands[0].arguments)
        return f"{title}: {' -> '.join(values)}"

    def setting(name: str) -> str:
        values = (_values((run.variables or {}).get(name, (None,))) for run in (before, after))
        return f"{name}: {' -> '.join(values)}"

    groups = {
        "Differs": [*map(change, found.settings), *map(setting, found.variables)]
        or ["nothing that is known of how the runs were started"],
        "Measured": list(map(change, found.measures)),
    }
    if found.unknown:
        titles = ", ".join(_ASPECTS[name][0] for name in found.unknown)
        groups["Unknown"] = [f"in one of the runs: {titles}"]
    return [
        ("" if at else heading, printable(text))
        for heading, texts in groups.items()
        for at, text in enumerate(texts)
    ]


def _command(arguments: Sequence[str]) -> str:
    text = shlex.join(arguments)
    return text if len(text) <= _LONGEST_COMMAND else f"{text[:_LONGEST_COMMAND]} ..."


def _commands(run: RunSummary) -> str:
    if len(run.commands) == 1:
        return _command(run.commands[0].arguments)
    parts = [f"{_command(x.arguments)} ({plural(x.ranks, 'rank')})" for x in run.commands[:_LISTED]]
    rest = len(run.commands) + run.more_commands - len(parts)
    return "; ".join(parts + [f"and {rest:,} more"] * bool(rest))


def _differing_parts(before: Sequence[str], after: Sequence[str]) -> list[str]:
    """From the argument before the first that differs, which is often its option."""
    alike = takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False))
    first = max(len(list(alike)) - 1, 0)
    return ["... " * bool(first) + _command(each[first:]) for each in (before, after)]


def _launchers(launchers: Sequence[str]) -> str:
    return " and ".join(_LAUNCHERS.get(each, each) for each in launchers)


def _when(run: RunSummary) -> str:
    parts = []
    if run.started_at is not None:
        parts.append(date(run) if run.from_start else f"watched from {date(run)}")
    if run.wall_seconds:
        exact: Exactness = run.wall_seconds_exact or "lower_bound"
        parts.append(f"wall time {duration(run.wall_seconds, exact)}")
    if run.launchers:
        parts.append(f"started by {_launchers(run.launchers)}")
    return "; ".join(parts)


def _range(numbers: Range, noun: str = "") -> str:
    least = f"{numbers.min:,} to " * (numbers.min != numbers.max)
    return least + (plural(numbers.max, noun) if noun else f"{numbers.max:,}")


def _layout(run: RunSummary) -> str:
    if run.ranks_per_node is None:
        return ""
    text = f"{plural(run.nodes, 'node')} with {_range(run.ranks_per_node, 'rank')}"
    if run.threads_per_node:
        text += f" and {_range(run.threads_per_node, 'working thread')}"
    text += " each" * (run.nodes > 1)
    if not (run.cpus_per_rank and run.cpus_per_node):
        return text
    own, shared = _range(run.cpus_per_rank, "CPU"), _range(run.cpus_per_node, "CPU")
    if run.binding == "own":
        return f"{text}; each rank has {own} of its own"
    if run.binding == "same":
        return f"{text}; the ranks of a node share {shared}"
    return f"{text}; each rank may use {own}, of which some are shared"


def _bytes(number: int | None, run: RunSummary) -> str:
    return size(number, run.bytes_exact or ("lower_bound" if number else False))


def _used(run: RunSummary) -> str:
    parts = []
    if run.cpu_use is not None:
        parts.append(f"{run.cpu_use:.0%} CPU a rank, {run.kernel_cpu_use:.0%} in the kernel")
    if run.peak_rank_bytes:
        rank, node = _bytes(run.peak_rank_bytes, run), _bytes(run.peak_node_bytes, run)
        parts.append(f"peak memory {rank} a rank, {node} summed over a node")
    if run.read_bytes is not None:
        parts.append(f"read {_bytes(run.read_bytes, run)}, wrote {_bytes(run.written_bytes, run)}")
    return "; ".join(parts)


def _values(values: Sequence[str | None]) -> str:
    spelled = ["(unset)" if each is None else shlex.quote(each) for each in values[:_LISTED]]
    return " or ".join(spelled + ["..."] * (len(values) > _LISTED))


def _tools(run: RunSummary) -> str:
    if not (made := run.tool_calls):
        return ""
    tools = " and ".join(list(dict.fromkeys(each.module or "a tool" for each in made))[:_LISTED])
    counts: Counter[str] = Counter()
    for each in made:
        counts[each.function] += each.calls
    most = ", ".join(f"{calls:,} {name}" for name, calls in counts.most_common(_LISTED))
    more = ", ..." * (len(counts) > _LISTED)
    return f"{plural(counts.total(), 'call')} by {tools}, left out of the figures: {most}{more}"


def _variables(run: RunSummary) -> str:
    if run.variables is None:
        return ""
    settings = ", ".join(f"{name}={_values(values)}" for name, values in run.variables.items())
    return settings or "none of those that matter for speed is set"


# For each field that is compared, its title and how to spell it.
_ASPECTS: dict[str, tuple[str, Callable[[Any, RunSummary], str]]] = {
    "commands": ("command", lambda _, run: _commands(run)),
    "mpis": ("MPI", lambda names, _: " and ".join(names)),
    "launchers": ("launcher", lambda names, _: _launchers(names)),
    "variables": ("variables", lambda _, run: _variables(run)),
    "nodes": ("nodes", lambda number, _: f"{number:,}"),
    "ranks": ("ranks", lambda number, _: f"{number:,}"),
    "ranks_per_node": ("ranks a node", lambda numbers, _: _range(numbers)),
    "threads_per_node": ("working threads a node", lambda numbers, _: _range(numbers)),
    "binding": ("binding of a rank", lambda binding, _: _BINDINGS[binding]),
    "cpus_per_rank": ("CPUs that a rank may use", lambda numbers, _: _range(numbers)),
    "wall_seconds": ("wall time", lambda seconds, _: duration(seconds)),
    "cpu_use": ("CPU use of a rank", lambda share, _: f"{share:.0%}"),
    "kernel_cpu_use": ("CPU use in the kernel", lambda share, _: f"{share:.0%}"),
    "peak_rank_bytes": ("peak memory of a rank", _bytes),
    "read_bytes": ("read", _bytes),
    "written_bytes": ("written", _bytes),
}
