"""The text report's tables of the user's places, in MPI and outside it."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.sites import HotTotal, SiteTotal
from mpitrace.analysis.totals import ratio
from mpitrace.output.places import DIVIDED_NOTE, STEP, steps
from mpitrace.output.table import Column, Table, natural_width
from mpitrace.output.wording import count, duration, percent, printable

_NARROWEST_PLACE = 24


def site_table(totals: Sequence[SiteTotal], observed: float, width: int) -> Table:
    columns = [Column("Calls", expendable=1), Column("Time"), Column("Share", expendable=2)]
    rows = [
        [
            count(total.calls, total.calls_accuracy),
            duration(total.seconds, total.seconds_exact),
            percent(ratio(total.seconds, observed), total.seconds_exact),
        ]
        for total in totals
    ]
    caption = DIVIDED_NOTE if any(total.is_divided for total in totals) else ""
    places = [total.place for total in totals]
    return with_places("Call site", places, Table(columns, rows, caption), width)


def hot_table(totals: Sequence[HotTotal], observed: float, width: int) -> Table:
    columns = [
        Column("Time"),
        Column("Share", expendable=1),
        Column("Rank max", expendable=2),
        Column("on rank", expendable=3),
    ]
    rows = [
        [
            duration(hot.seconds, exact=False),
            percent(ratio(hot.seconds, observed), exact=False),
            duration(hot.max_seconds, exact=False),
            printable(hot.max_rank),
        ]
        for hot in totals
    ]
    places = [hot.place for hot in totals]
    return with_places("Hottest outside MPI", places, Table(columns, rows), width)


def with_places(title: str, places: Sequence[UserPlace], figures: Table, width: int) -> Table:
    """A place that is too long for its row goes on below it."""
    room = max(width - natural_width(figures) - 2, _NARROWEST_PLACE)
    rows = [
        [line, *([""] * len(row) if index else row)]
        for place, row in zip(places, figures.rows, strict=True)
        for index, line in enumerate(_lines(steps(place), room))
    ]
    return Table([Column(title, text=True), *figures.columns], rows, figures.caption)


def _lines(parts: list[str], room: int) -> Iterator[str]:
    line = parts[0]
    for part in parts[1:]:
        if cell_len(line + STEP + part) > room:
            yield line
            line = " "
        line += STEP + part
    yield line
