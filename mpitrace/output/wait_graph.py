"""The evidence of a hang as JSON: its operations, and the wait graph with like ranks merged."""

from collections.abc import Sequence

from mpitrace.analysis.hangs.collective_mismatch import CollectiveMismatch
from mpitrace.analysis.hangs.deadlock import Deadlock
from mpitrace.analysis.stall import Hang
from mpitrace.analysis.waits.merged import Node
from mpitrace.analysis.waits.model import Action
from mpitrace.output.findings.actions import name_of
from mpitrace.output.findings.phrases import doing
from mpitrace.output.wording import runs
from mpitrace.profile.model import Rank

# A cycle can hold every rank.
_MAX_OPERATIONS = 64


def hang_fields(hang: Hang) -> dict[str, object]:
    graph = hang.merged_graph
    sides = hang.sides[:_MAX_OPERATIONS] if isinstance(hang, Deadlock) else ()
    return {
        "stalled_seconds": hang.stall.seconds,
        "stalled_since": hang.stall.began_at,
        "operations": list(map(_operation, sides)),
        "collectives": _collectives(hang) if isinstance(hang, CollectiveMismatch) else None,
        "graph": {"nodes": list(map(_node, graph.nodes)), "edges": graph.edges},
    }


def node_text(node: Node) -> str:
    """What a node's ranks do, with no word of who they are."""
    if node.action:
        return doing(node.action.activity)
    return "in various places" if node.ranks else "not seen"


def _node(node: Node) -> dict[str, object]:
    return {"ranks": _runs(node.ranks), "doing": node_text(node), "is_culprit": node.is_culprit}


def _operation(action: Action) -> dict[str, object]:
    operation, frame = action.operation, action.place.frame
    return {
        "rank": action.rank.rank,
        "function": operation.function or None,
        "kind": operation.kind,
        "waiting_in": action.call,
        "communicator": action.communicator and name_of(action.communicator),
        "peer": action.peer,
        "tag": operation.tag,
        "root": action.root,
        "size_bytes": operation.size_bytes,
        "operator": operation.operator,
        "location": frame,
    }


def _collectives(hang: CollectiveMismatch) -> dict[str, object]:
    return {
        "communicator": hang.communicator and name_of(hang.communicator),
        "function": hang.counted,
        "counts": [{"ranks": _runs(each.ranks), "calls": each.calls} for each in hang.counts],
        "parted_at": None if hang.parted_at is None else hang.parted_at + 1,
        "parting": [_operation(camp[0]) for camp in hang.parting[:_MAX_OPERATIONS]],
    }


def _runs(ranks: Sequence[Rank]) -> list[tuple[int, int]]:
    """Each stretch of numbers as its first and its last."""
    numbers = runs(rank.rank for rank in ranks if rank.rank is not None)
    return [(run.start, run.stop - 1) for run in numbers]
