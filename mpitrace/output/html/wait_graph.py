"""Lays out the wait graph: a row for each set of like ranks, and arrows beside the rows."""

from typing import NamedTuple

from mpitrace.analysis.result import JobDiagnosis
from mpitrace.analysis.stall import Hang
from mpitrace.analysis.waits.merged import Edge, Node
from mpitrace.output.findings.actions import spelled
from mpitrace.output.places import route
from mpitrace.output.wait_graph import node_text
from mpitrace.output.wording import rank_list

# In pixels.
_ROW_HEIGHT = 60
_MARGIN = 120


class Row(NamedTuple):
    who: str
    doing: str
    place: str
    is_culprit: bool


class Arrow(NamedTuple):
    # An SVG path.
    path: str
    meaning: str
    edge: Edge


class Drawing(NamedTuple):
    rows: list[Row]
    arrows: list[Arrow]
    row_height: int = _ROW_HEIGHT
    margin: int = _MARGIN


def of_verdict(result: JobDiagnosis | None) -> Drawing | None:
    """None unless some rank is known to wait for another."""
    findings = result.findings if result else ()
    graph = next((each.merged_graph for each in findings if isinstance(each, Hang)), None)
    if not (graph and graph.edges):
        return None
    rows = list(map(_row, graph.nodes))
    return Drawing(rows, [Arrow(_arc(e, len(rows)), _meaning(e, rows), e) for e in graph.edges])


def _row(node: Node) -> Row:
    who = rank_list(node.ranks) if node.ranks else "other ranks"
    if node.action and node.action.activity.is_waiting:
        return Row(who, spelled(node.action), route(node.action.place), node.is_culprit)
    return Row(who, node_text(node), "", node.is_culprit)


def _arc(edge: Edge, rows: int) -> str:
    """It leaves low in a row and arrives high, so that opposite arrows stay apart."""
    start, end = (edge.source + 0.62) * _ROW_HEIGHT, (edge.target + 0.3) * _ROW_HEIGHT
    reach = 36 + (_MARGIN - 6) * abs(edge.source - edge.target) / max(rows - 1, 2)
    bend = _MARGIN - reach
    return f"M{_MARGIN} {start:.0f}C{bend:.0f} {start:.0f} {bend:.0f} {end:.0f} {_MARGIN} {end:.0f}"


def _meaning(edge: Edge, rows: list[Row]) -> str:
    certainty = "waits for" if edge.is_certain else "may wait for"
    alternative = "" if edge.needs_all else ", or another"
    return f"{rows[edge.source].who}: {certainty} {rows[edge.target].who}{alternative}"
