"""What is said once a trace has ended."""

from collections.abc import Iterator, Sequence

from mpitrace.analysis.totals import missing_runs
from mpitrace.output.notes import sentence
from mpitrace.output.trace.names import RankNames
from mpitrace.output.wording import label_list, plural, printable, run_list
from mpitrace.profile.trace import Tally

_LISTED_LAUNCHES = 8


def summary(tallies: Sequence[Tally], names: RankNames) -> Iterator[str]:
    hosts = {tally.track.host for tally in tallies}
    calls, errors, untimed, unfinished, lost = (
        sum(getattr(tally, name) for tally in tallies)
        for name in ("calls", "errors", "untimed", "unfinished", "lost")
    )
    where = f"{plural(len(tallies), 'rank')} on {plural(len(hosts), 'node')}"
    results = [f"{errors:,} returned an error"] if errors or not untimed else []
    results += [f"{untimed:,} with an unknown result"] if untimed else []
    yield (
        f"Traced {plural(calls, 'call')} of {where}: {', '.join(results)}, "
        f"{unfinished:,} unfinished, {lost:,} lost."
    )
    for launch, number in list(names.launches.items())[1:_LISTED_LAUNCHES]:
        yield f"RANK/{number} is a rank of launch {printable(launch)}."
    if len(hosts) > 1:
        yield "Times on different nodes agree only as well as the nodes' clocks do."


def warnings(tallies: Sequence[Tally], names: RankNames) -> Iterator[str]:
    """All that the trace lacks."""
    if losers := [number for number, tally in enumerate(tallies) if tally.lost]:
        lost = plural(sum(tally.lost for tally in tallies), "call")
        yield (
            f"{lost} of {_ranks(losers, names)} found no room, and the trace marks where. "
            "Choose fewer with --functions, or write to a faster or emptier disk."
        )
    gaps: dict[str, list[int]] = {}
    for number, tally in enumerate(tallies):
        for gap in tally.track.gaps:
            gaps.setdefault(sentence(gap, in_trace=True), []).append(number)
    for text, numbers in gaps.items():
        yield f"{_ranks(numbers, names)}: {printable(text)}"
    seen: dict[tuple[str, int], list[int]] = {}
    for track in (tally.track for tally in tallies):
        if track.rank is not None and track.size and track.rank < track.size:
            seen.setdefault((track.launch, track.size), []).append(track.rank)
    for (launch, size), ranks in seen.items():
        if missing := missing_runs(ranks, size):
            noun = "rank" if sum(map(len, missing)) == 1 else "ranks"
            yield f"the trace lacks {noun} {run_list(missing)} of launch {printable(launch)}."


def _ranks(numbers: list[int], names: RankNames) -> str:
    return label_list([names[number] for number in numbers])
