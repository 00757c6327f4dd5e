"""What ran, where and how, and what it used. None is unknown."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from mpitrace.profile.invocation import Invocation
from mpitrace.profile.model import Rank
from mpitrace.profile.surroundings import Surroundings, cpu_set
from mpitrace.profile.values import ToolCalls

# The ranks of a node have CPUs of their `own`, all the `same` ones, or some in common.
Binding = Literal["own", "same", "overlapping"]

_LISTED = 8
# The share of a rank's time that its readings must cover, to count as all of it.
_NEARLY_ALL = 0.99


@dataclass(frozen=True, slots=True)
class Range:
    min: int
    max: int


@dataclass(frozen=True, slots=True)
class Command:
    arguments: tuple[str, ...]
    ranks: int


@dataclass(frozen=True, slots=True)
class RunSummary:
    # When the first rank started or, unless `from_start`, was first watched.
    started_at: float | None
    from_start: bool
    # The longest of any rank, so that no two nodes' clocks are compared. Else a lower bound.
    wall_seconds: float | None
    wall_seconds_exact: bool
    # The commonest first.
    commands: tuple[Command, ...]
    more_commands: int
    launchers: tuple[str, ...]
    mpis: tuple[str, ...]
    # For each that is set, some of its values. None stands for the ranks that lack it.
    variables: dict[str, tuple[str | None, ...]] | None
    nodes: int
    ranks: int
    ranks_per_node: Range | None
    # Those that share the work.
    threads_per_node: Range | None
    binding: Binding | None
    cpus_per_rank: Range | None
    cpus_per_node: Range | None
    # Means over ranks. 1 is one CPU all the time.
    cpu_use: float | None
    kernel_cpu_use: float | None
    # Of the largest rank, and the largest sum over a node's ranks.
    peak_rank_bytes: int | None
    peak_node_bytes: int | None
    read_bytes: int | None
    written_bytes: int | None
    # If false, those four are lower bounds.
    bytes_exact: bool
    # Summed over ranks, the most first.
    tool_calls: tuple[ToolCalls, ...]


def summarize(ranks: Sequence[Rank]) -> RunSummary:
    nodes: defaultdict[str, list[Rank]] = defaultdict(list)
    for rank in ranks:
        nodes[rank.host].append(rank)
    invocations = Counter(rank.invocation for rank in ranks if rank.invocation)
    commands: Counter[tuple[str, ...]] = Counter()
    for invocation, count in invocations.items():
        commands[invocation.arguments] += count
    del commands[()]
    read = [rank.surroundings for rank in ranks if rank.surroundings]
    by_node = [[r.surroundings for r in node if r.surroundings] for node in nodes.values()]
    cpus = [sets for node in nodes.values() if (sets := _cpu_sets(node))]
    from_start = all(rank.coverage.from_start for rank in ranks)
    spans = [span for rank in ranks if (span := _span(rank)) is not None]
    peaks = [_sum(each.peak_resident_bytes for each in node) for node in by_node]
    return RunSummary(
        started_at=min((rank.started_at for rank in ranks if rank.started_at), default=None),
        from_start=from_start,
        wall_seconds=max(spans, default=None),
        wall_seconds_exact=from_start and all(rank.ending for rank in ranks),
        commands=tuple(Command(*each) for each in commands.most_common(_LISTED)),
        more_commands=max(len(commands) - _LISTED, 0),
        launchers=tuple(sorted({each.launcher for each in invocations if each.launcher})),
        mpis=tuple(sorted({rank.mpi for rank in ranks if rank.mpi})[:_LISTED]),
        variables=_variables(invocations) if invocations else None,
        nodes=len(nodes),
        ranks=len(ranks),
        ranks_per_node=_range(map(len, nodes.values())),
        threads_per_node=_range(map(_working_threads, nodes.values())),
        binding=_binding(cpus),
        cpus_per_rank=_range(len(each) for node in cpus for each in node),
        cpus_per_node=_range(len(frozenset().union(*set(node))) for node in cpus),
        cpu_use=_cpu_use(read, with_user=True),
        kernel_cpu_use=_cpu_use(read, with_user=False),
        peak_rank_bytes=_most(each.peak_resident_bytes for each in read),
        peak_node_bytes=_most(peaks),
        read_bytes=_sum(each.usage.read_bytes for each in read),
        written_bytes=_sum(each.usage.written_bytes for each in read),
        bytes_exact=from_start and all(map(_was_read_throughout, ranks)),
        tool_calls=_tool_calls(ranks),
    )


def _tool_calls(ranks: Sequence[Rank]) -> tuple[ToolCalls, ...]:
    counts: Counter[tuple[str | None, str]] = Counter()
    for each in (each for rank in ranks for each in rank.tool_calls):
        counts[each.module, each.function] += each.calls
    return tuple(ToolCalls(*key, calls) for key, calls in counts.most_common())


def _span(rank: Rank) -> float | None:
    return max(rank.ended_at - rank.started_at, 0.0) if rank.ended_at and rank.started_at else None


def _was_read_throughout(rank: Rank) -> bool:
    if not (read := rank.surroundings) or None in (read.peak_resident_bytes, read.usage.read_bytes):
        return False
    return read.usage.seconds >= _NEARLY_ALL * (_span(rank) or 0.0)


def _variables(invocations: Iterable[Invocation]) -> dict[str, tuple[str | None, ...]]:
    settings = [each.variables for each in invocations]
    names = sorted({name for each in settings for name in each})
    values = ({each.get(name) for each in settings} for name in names)
    return {
        name: tuple(sorted(found, key=lambda value: (value is None, value))[:_LISTED])
        for name, found in zip(names, values, strict=True)
    }


def _cpu_sets(node: Sequence[Rank]) -> list[frozenset[int]]:
    """Of all the ranks of a node, or of none."""
    seen = (rank.surroundings or rank.inspection for rank in node)
    sets = [cpu_set((each and each.cpus) or "") for each in seen]
    return sets if all(sets) else []


def _binding(nodes: Sequence[list[frozenset[int]]]) -> Binding | None:
    if not nodes:
        return None
    if all(sum(map(len, node)) == len(frozenset().union(*set(node))) for node in nodes):
        return "own"
    return "same" if all(len(set(node)) == 1 for node in nodes) else "overlapping"


def _working_threads(node: Sequence[Rank]) -> int | None:
    counts = [rank.surroundings.working_threads if rank.surroundings else None for rank in node]
    return None if None in counts else _sum(counts)


def _cpu_use(read: Sequence[Surroundings], with_user: bool) -> float | None:
    shares = [
        (usage.kernel_seconds + usage.user_seconds * with_user) / usage.seconds
        for usage in (each.usage for each in read)
        if usage.seconds > 1e-3
        and usage.user_seconds is not None
        and usage.kernel_seconds is not None
    ]
    return sum(shares) / len(shares) if shares else None


def _range(numbers: Iterable[int | None]) -> Range | None:
    known = [each for each in numbers if each is not None]
    return Range(min(known), max(known)) if known else None


def _sum(numbers: Iterable[int | None]) -> int | None:
    known = [each for each in numbers if each is not None]
    return sum(known) if known else None


def _most(numbers: Iterable[int | None]) -> int | None:
    return max((each for each in numbers if each is not None), default=None)
