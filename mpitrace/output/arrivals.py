"""Waiting and transfer in collectives, as sentences, a table and JSON."""

from collections.abc import Sequence

from mpitrace.analysis.arrivals import Split
from mpitrace.analysis.lateness import Latecomers, LateRank, latecomers
from mpitrace.analysis.waiting import Waiting
from mpitrace.output.call_tree import spends_more
from mpitrace.output.place_tables import with_places
from mpitrace.output.places import chain
from mpitrace.output.table import Column, Table
from mpitrace.output.wording import duration, printable

_SITES = 5
_LISTED_FUNCTIONS = 3
_LISTED_RANKS = 16
# Shares: of the observed time, what is worth details; of the collectives' time, a mention.
_NOTABLE_TIME, _NOTABLE_PART = 0.02, 0.02

Lines = Sequence[tuple[str, str]]


def facts(split: Split | None, earlier: Lines) -> list[tuple[str, str]]:
    """They do not repeat what the `earlier` lines say."""
    if split is None:
        return []
    total = split.total
    text = waiting_and_transfer(total)
    if (left := sum(split.unsplit.values())) >= _NOTABLE_PART * total.seconds:
        names = [name for name, each in split.unsplit.items() if each >= left / 10]
        listed = ", ".join(names[:_LISTED_FUNCTIONS] or ["other collectives"])
        text += f"; unknown for {duration(left, False)} more, mostly in {printable(listed)}"
    is_notable = _is_notable(total.waiting_seconds, split)
    lines = [("Waiting", text), *(late_lines(latecomers(split), earlier) if is_notable else ())]
    return [
        ("" if at and head == lines[at - 1][0] else head, x) for at, (head, x) in enumerate(lines)
    ]


def _is_notable(seconds: float, split: Split) -> bool:
    return seconds > _NOTABLE_TIME * max(sum(x.observed_seconds for x in split.ranks.values()), 0.0)


def waiting_and_transfer(total: Waiting) -> str:
    share = total.waiting_seconds / total.seconds
    return (
        f"of {duration(total.seconds, False)} in synchronising collectives, "
        f"{duration(total.waiting_seconds, False)} (~{share:.0%}) is waiting for the "
        f"last rank and {duration(total.transfer_seconds, False)} is transfer"
    )


def late_lines(late: Latecomers, earlier: Lines = ()) -> Lines:
    whole = late.split.total.waiting_seconds
    lines = [("Last", _late_rank(each, whole, earlier)) for each in late.ranks]
    site = chain(next(iter(late.split.sites)))
    if not lines:
        lines.append(
            ("Last", f"many ranks in turn, none for a tenth of the waiting; mostly at {site}")
        )
    if late.suspects:
        code = " or ".join(f"{chain(at)} ({duration(spent, False)})" for at, spent in late.suspects)
        lines.append(("Late in", f"probably {code}: nothing else runs long enough to delay {site}"))
    return lines


def _late_rank(late: LateRank, waiting_seconds: float, earlier: Lines) -> str:
    share = min(late.lateness.caused_seconds / waiting_seconds, 1.0)
    text = f"rank {late.rank.label} for ~{share:.0%} of the waiting, mostly at {chain(late.site)}"
    if late.is_held_up:
        return f"{text}, but it is itself kept longer than the rest in other MPI calls"
    more = spends_more([late.rank], late.excess) if late.excess else None
    return f"{text}; {more}" if more and all(more != said for _, said in earlier) else text


def site_table(split: Split | None, width: int) -> Table:
    if split is None or not _is_notable(split.total.seconds, split):
        return Table((), ())
    columns = [
        Column("Time", expendable=2),
        Column("Waiting"),
        Column("Transfer"),
        Column("Waited for", expendable=1),
    ]
    least = _NOTABLE_PART * split.total.seconds
    sites = [each for each in split.sites.items() if each[1].seconds >= least]
    rows = [
        [
            *(duration(x, False) for x in (at.seconds, at.waiting_seconds, at.transfer_seconds)),
            mostly_last(at),
        ]
        for _, at in sites[:_SITES]
    ]
    places = [place for place, _ in sites[:_SITES]]
    return with_places("Synchronising collective", places, Table(columns, rows), width)


def mostly_last(site: Waiting) -> str:
    if not site.last or site.waiting_seconds < _NOTABLE_PART * site.seconds:
        return "-"
    number, lateness = max(site.last.items(), key=lambda each: each[1].caused_seconds)
    return f"rank {number} (~{min(lateness.caused_seconds / site.waiting_seconds, 1.0):.0%})"


def split_fields(split: Split | None) -> dict[str, object] | None:
    if split is None:
        return None
    sites = [
        {"function": place.function, "place": chain(place), **_waiting_fields(waiting)}
        for place, waiting in split.sites.items()
    ]
    return {
        "exact": False,
        **_waiting_fields(split.total),
        "unsplit_seconds": sum(split.unsplit.values()),
        "sites": sites,
    }


def _waiting_fields(waiting: Waiting) -> dict[str, object]:
    return {
        "waiting_seconds": waiting.waiting_seconds,
        "transfer_seconds": waiting.transfer_seconds,
        "last": [
            {
                "rank": n,
                "caused_seconds": x.caused_seconds,
                "passed_on_seconds": x.passed_on_seconds,
            }
            for n, x in waiting.latest()[:_LISTED_RANKS]
        ],
    }
