"""What `--messages` adds to a report: its sentences, and its tables for a terminal."""

from collections.abc import Sequence

from mpitrace.analysis import matrix, traffic
from mpitrace.analysis.matrix import Flow, Link, Matrix
from mpitrace.analysis.traffic import Volume
from mpitrace.output.table import Column, Table, more_functions, natural_width
from mpitrace.output.wording import (
    UNKNOWN,
    bandwidth,
    count,
    percent,
    place,
    plural,
    printable,
    run_list,
    size,
)
from mpitrace.profile.model import Job
from mpitrace.profile.values import sum_accuracy

BANDWIDTH_NOTE = (
    "Bandwidth is bytes over the time in the call, with any waiting; "
    "a call that only starts a transfer has none."
)

_FUNCTIONS = 10
_SITES = 5
_LINKS = 5
_FIGURES_UP_TO = 8
_BANDS = 16
# Each holds the calls of fewer than 2**exponent bytes that the one before does not.
_SIZE_CLASSES = {"<64B": 6, "<1K": 10, "<16K": 14, "<256K": 18, "<4M": 22, "more": 64}
# The least share of the heaviest cell that each stands for.
_SHADES = {"#": 1 / 2, "+": 1 / 10, ":": 1 / 100, ".": 0.0}


def moved(job: Job, volumes: Sequence[Volume]) -> str:
    """`1.50 GiB sent, 25.6 MiB/s a rank; the size of 2.0% of the calls is unknown`."""
    total = traffic.whole(volumes)
    if total.bytes is None:
        return "unknown: no call's size could be read"
    is_whole = not any(rank.coverage.undecoded for rank in job.ranks)
    exact = sum_accuracy(total.accuracy, "exact" if is_whole else "lower_bound")
    text = f"{size(total.sent_bytes, exact)} sent"
    if total.fetched_bytes:
        text += f" and {size(total.fetched_bytes, exact)} fetched"
    if (observed := sum(rank.observed_seconds for rank in job.ranks)) >= 1e-9:
        text += f", {bandwidth(total.bytes / observed, exact)} a rank"
    if total.unsized_calls:
        share = percent(total.unsized_share)
        seen = "" if total.calls_accuracy == "exact" else " of those seen"
        text += f"; the size of {plural(total.unsized_calls, 'call')} ({share}{seen}) is unknown"
    return text


def flow_text(flow: Flow) -> str:
    messages = f"{count(flow.messages, flow.messages_accuracy)} message{'s' * (flow.messages != 1)}"
    if flow.bytes is None:
        return f"{messages} of unknown size"
    return f"{size(flow.bytes, flow.accuracy)} in {messages}"


def matrix_facts(grid: Matrix) -> str:
    """`3.00 MiB in 96 messages between 4 pairs of ranks`."""
    least = "at least " * (grid.total.messages_accuracy == "lower_bound")
    return f"{flow_text(grid.total)} between {least}{plural(grid.pairs, 'pair')} of ranks"


def outside_matrix(job: Job) -> list[str]:
    """Sentences on the point-to-point messages that the matrix lacks."""
    found = []
    if (apart := matrix.flow_of(matrix.links(job.ranks, translated=False))).messages:
        found.append(
            f"The matrix leaves out {flow_text(apart)}: their ranks could not be translated to "
            "those of MPI_COMM_WORLD."
        )
    if unplaced := sum(rank.unplaced_messages for rank in job.ranks):
        found.append(f"The destination of {plural(unplaced, 'message')} is unknown.")
    return found


def cell_text(grid: Matrix, flow: Flow | None) -> str:
    if flow is None:
        return "-"
    if grid.by_bytes:
        return size(flow.bytes, flow.accuracy)
    return count(flow.messages, flow.messages_accuracy)


def band(ranks: range) -> str:
    return run_list([ranks])


def bandwidth_of(volume: Volume) -> str:
    if not traffic.has_bandwidth(volume.function):
        return "-"
    return bandwidth(volume.bandwidth, volume.exact and volume.seconds_exact)


def tables(job: Job, volumes: Sequence[Volume], width: int) -> list[Table]:
    return [*_function_tables(volumes, width), _site_table(job, width), *_matrix_tables(job, width)]


def _function_tables(volumes: Sequence[Volume], width: int) -> list[Table]:
    """In a narrow window, the sizes get a table of their own."""
    shown = volumes[:_FUNCTIONS]
    names = [[printable(each.function)] for each in shown]
    caption = more_functions(len(volumes) - len(shown))
    labels = Table([Column("Data by function", text=True)], names, caption)
    whole = _with_figures(labels, shown, with_sizes=True)
    if natural_width(whole) <= width:
        return [whole]
    narrow = _with_figures(labels, shown, with_sizes=False)
    sizes = Table(
        [Column("Calls by size", text=True), *map(Column, _SIZE_CLASSES)],
        [[*name, *_size_shares(each)] for name, each in zip(names, shown, strict=True)],
    )
    return [narrow, sizes] if natural_width(sizes) <= width else [narrow]


def _site_table(job: Job, width: int) -> Table:
    shown = traffic.site_volumes(job.ranks)[:_SITES]
    names = [[place(each.location), printable(each.function)] for each in shown if each.location]
    columns = [Column("Data by call site", text=True), Column("Function", text=True, expendable=1)]
    labels = Table(columns, names)
    whole = _with_figures(labels, shown, with_sizes=True)
    if natural_width(whole) <= width:
        return whole
    return _with_figures(labels, shown, with_sizes=False)


def _with_figures(labels: Table, volumes: Sequence[Volume], with_sizes: bool) -> Table:
    has_unsized = any(each.unsized_calls for each in volumes)
    columns = [
        *labels.columns,
        Column("Bytes"),
        Column("Mean", expendable=4),
        Column("Bandwidth", expendable=3),
        *(map(Column, _SIZE_CLASSES) if with_sizes else ()),
        *[Column("Unsized", expendable=2)] * has_unsized,
    ]
    rows = [
        [
            *row,
            size(each.bytes, each.accuracy),
            size(each.mean_bytes, each.exact),
            bandwidth_of(each),
            *(_size_shares(each) if with_sizes else ()),
            *[percent(each.unsized_share)] * has_unsized,
        ]
        for row, each in zip(labels.rows, volumes, strict=True)
    ]
    return Table(columns, rows, labels.caption)


def _size_shares(volume: Volume) -> list[str]:
    if not (total := volume.histogram.total()):
        return [UNKNOWN] * len(_SIZE_CLASSES)
    cells, below = [], 0
    for bound in _SIZE_CLASSES.values():
        calls = sum(n for exponent, n in volume.histogram.items() if exponent <= bound) - below
        below += calls
        share = "-" if not calls else f"{calls / total:.0%}" if calls >= total / 100 else "<1%"
        cells.append(share)
    return cells


def _matrix_tables(job: Job, width: int) -> list[Table]:
    """A few ranks get figures. More get shades, and a list of the busiest pairs."""
    apart = _link_table(job, translated=False)
    grid = matrix.matrix(job.ranks, _BANDS)
    if grid is None:
        return [apart]
    if len(grid.receivers) <= _FIGURES_UP_TO and len(grid.receivers[0]) == 1:
        figures = _figures(grid)
        if natural_width(figures) <= width:
            return [figures, apart]
    shades = _shades(grid, width)
    pairs = _link_table(job, translated=True)
    return [shades, pairs, apart] if natural_width(shades) <= width else [pairs, apart]


def _figures(grid: Matrix) -> Table:
    title = f"{'Bytes' if grid.by_bytes else 'Messages'} from"
    columns = [Column(title, text=True), *(Column(f"to {band(to)}") for to in grid.receivers)]
    rows = [
        [band(grid.senders[row])]
        + [cell_text(grid, grid.cells.get((row, at))) for at in range(len(grid.receivers))]
        for row in sorted(grid.seen_rows)
    ]
    return Table(columns, rows, f"In all, {matrix_facts(grid)}.")


def _shades(grid: Matrix, width: int) -> Table:
    heaviest, repeat = grid.heaviest, 2 if width >= 50 else 1

    def shade(flow: Flow | None) -> str:
        if flow is None:
            return " "
        return next(mark for mark, at in _SHADES.items() if grid.weight(flow) >= at * heaviest)

    def least(share: float) -> str:
        weight = share * heaviest
        return size(weight) if grid.by_bytes else plural(max(round(weight), 1), "message")

    columns = range(len(grid.receivers))
    first, last = f"to {grid.receivers[0].start}", str(grid.receivers[-1][-1])
    axis = f"{first} {last.rjust(repeat * len(columns) + 1 - len(first))}"
    rows = [
        [
            band(grid.senders[row]),
            f"|{''.join(shade(grid.cells.get((row, at))) * repeat for at in columns)}|",
        ]
        for row in sorted(grid.seen_rows)
    ]
    legend = ", ".join(f"{mark} from {least(at)}" for mark, at in _SHADES.items() if at)
    caption = f"In all, {matrix_facts(grid)}. In a cell: {legend}, . less."
    return Table([Column("From"), Column(axis)], rows, caption)


def _link_table(job: Job, translated: bool) -> Table:
    columns = [
        Column("Busiest pairs" if translated else "Outside the matrix", text=True),
        Column("Bytes"),
        Column("Messages", expendable=1),
    ]
    rows = []
    for link in matrix.busiest(job.ranks, _LINKS, translated):
        flow = link.flow
        figures = size(flow.bytes, flow.accuracy), count(flow.messages, flow.messages_accuracy)
        rows.append([link_name(link), *figures])
    return Table(columns, rows)


def link_name(link: Link) -> str:
    """`3 to 0`, or `3 to rank 0 of 0x84000002`."""
    rank, peer, _ = link
    to = f"rank {peer.rank} of {peer.communicator}" if peer.communicator else peer.rank
    return printable(f"{rank.label} to {to}")
