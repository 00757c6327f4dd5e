"""Call paths as folded stacks, which flame graph tools read: `main;solve;MPI_Allreduce 1500`."""

from collections import defaultdict
from collections.abc import Iterator

from mpitrace.analysis.call_tree import name_of, route_seconds
from mpitrace.output.wording import plural, printable
from mpitrace.profile.model import Profile

_MICROSECONDS = 1e6


def folded_lines(profile: Profile) -> Iterator[str]:
    """Summed over all ranks of all jobs."""
    totals: defaultdict[str, float] = defaultdict(float)
    for route, seconds in route_seconds([rank for _, rank in profile.each_rank()]):
        totals[";".join(_spelled(name_of(frame)) for frame in route.steps)] += seconds
    for path in sorted(totals):
        if microseconds := round(totals[path] * _MICROSECONDS):
            yield f"{path} {microseconds}\n"


def folded_warnings(profile: Profile) -> list[str]:
    without = sum(not rank.paths for _, rank in profile.each_rank())
    if not without:
        return []
    return [
        f"{plural(without, 'rank')} {'has' if without == 1 else 'have'} no call paths, so only "
        "call sites and hot functions are given, under [...]."
    ]


def _spelled(name: str) -> str:
    """The format has no escapes. Tools take a leading # for a comment, and a number after a space
    for a second count."""
    name = printable(name).replace(";", ":").strip() or "?"
    head, _, last = name.rpartition(" ")
    if head and last.replace(".", "", 1).isdecimal():
        name = f"{head}_{last}"
    return f"_{name}" if name.startswith("#") else name
