"""A small table in which every section of the flight recorder has records."""

import numpy as np

from mpitrace.capture.recorder import operations
from mpitrace.capture.recorder.table import HEADER, LAYOUT
from mpitrace.target.handles import ABI
from support import tables

LOGS, REQUESTS, CHANNELS, OBJECTS, SYMBOLS = range(8, 13)
_REQUEST = 0xAC000001
_ALL_TRAITS = 0x3F


def _records(name, count):
    return np.zeros(count, LAYOUT.structures[f"mpitrace_{name}"])


def _rows(records):
    """Cut off after the last byte in use, so that damage falls on what is read."""
    rows = records.view(np.uint8).reshape(len(records), -1)
    return rows[:, : np.flatnonzero(rows.any(axis=0))[-1] // 8 * 8 + 8]


def flight_sections(table):
    """For a table whose first thread has a call in flight."""
    [thread, *_] = tables.sections_of(table)[tables.THREADS].view(_records("table_thread", 0).dtype)
    _, address, entered_at, function, _ = thread[0]["record"]["frames"][0].item()
    started = int(np.frombuffer(table, HEADER, 1)[0]["started"]["timestamp"])
    actions = [*range(operations.EXPOSE + 1), operations.AWAIT]
    calls = _records("operation", len(actions))
    for n, action in enumerate(actions):
        label = (function, action, _ALL_TRAITS)
        calls[n] = (started + n + 1, address, label, 1 + n % 3, 1 | 7 << 32, 1, 1, _REQUEST, n)
    calls[-1]["at"] = entered_at

    logs = _records("log", 1)
    logs["calls"], logs["recent_calls"][0, : len(calls)] = len(calls), calls
    requests = _records("request_record", 3)
    requests["operation"] = calls[[operations.RECEIVE, operations.LOCK, operations.EXPOSE]]
    requests["handle"][0], requests["begun_at"] = _REQUEST, started + 20
    channels = _records("channel", 2)
    channels["first"] = calls[[operations.COLLECTIVE, operations.SENDRECV]]
    channels["calls"], channels["tag_sum"], channels["flags"] = 3, 21, (0, 1)
    objects = _records("object", 4)
    objects["id"], objects["kind"], objects["parent"] = (1, 2, 3, 4), (0, 3, 0, 1), (0, 1, 1, 3)
    objects["handle"] = ABI["MPICH_COMM_WORLD"] + np.arange(4)
    objects["made_at"][1:], objects["function"] = started + np.arange(1, 4), function
    objects["collectives"], objects["children"], objects["turn_count"] = 3, 1, 1
    objects["turns"][:, 0], objects["run_count"], objects["runs"][:, 0] = 1, 1, (0, 2, 1)
    symbols = _records("symbol", 1)
    symbols["value"], symbols["name"][0, :14] = objects["handle"][0], list(b"MPI_COMM_WORLD")
    kinds = {LOGS: logs, REQUESTS: requests, CHANNELS: channels, OBJECTS: objects, SYMBOLS: symbols}
    return {kind: _rows(records) for kind, records in kinds.items()}
