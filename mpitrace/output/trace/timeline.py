"""A trace as Chrome's trace events, which Perfetto opens."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from mpitrace.output.trace import cells
from mpitrace.output.trace.form import Form, Kind, kinds_of
from mpitrace.output.wording import place, printable
from mpitrace.profile.classes import function_class
from mpitrace.profile.trace import CallOutcome, Calls

FORMAT_VERSION = 1

_HOUR_NS = 3600 * 10**9
# Above every rank's number, for the tracks that cannot go by theirs.
_OTHER_TRACKS = 1 << 30
_CLOCK = (
    "Times are microseconds since origin_unix_seconds, on each node's own clock. Ranks of one node "
    "agree to about a microsecond. Ranks of different nodes agree only as well as the nodes' "
    "clocks do: nothing is corrected, so a receive may seem to end before its send begins."
)


class Timeline(Form):
    _origin: int | None = None

    def begin(self) -> bytes:
        return b'{"traceEvents":[\n'

    def render(self, calls: Calls) -> bytes:
        if (waits := calls["outcome"] == CallOutcome.WAITING).any():
            calls = calls.compress(~waits)
        if not len(calls):
            return b""
        if self._origin is None:
            # A midnight, so that traces taken on several nodes can simply be joined. Unix time
            # itself has more digits than a JSON number keeps.
            first = int(calls["entered_at"].min()) - _HOUR_NS
            self._origin = first - first % (24 * _HOUR_NS)
        kinds, which = kinds_of(calls, self._tallies)
        openings, middles, endings = zip(*map(self._texts, kinds), strict=True)
        is_timed = np.array([kind.has_duration for kind in kinds])[which]
        return cells.lines(
            cells.choice(openings, which),
            cells.integer(calls["tid"].astype(np.int64)),
            b',"ts":',
            cells.thousandths(calls["entered_at"] - self._origin),
            cells.choice(middles, which),
            cells.only(is_timed, cells.thousandths(calls["ended_at"] - calls["entered_at"])),
            cells.choice(endings, which),
        )

    def end(self, warnings: Sequence[str]) -> bytes:
        ranks = [
            {
                "track": self._process(number),
                **{name: getattr(tally.track, name) for name in ("rank", "pid", "backend")},
                "launch": printable(tally.track.launch),
                "host": printable(tally.track.host),
                "calls": tally.calls,
                "lost_calls": tally.lost,
            }
            for number, tally in enumerate(self._tallies)
        ]
        about = {
            "format_version": FORMAT_VERSION,
            "origin_unix_seconds": None if self._origin is None else self._origin // 10**9,
            "clock": _CLOCK,
            "warnings": list(warnings),
            "ranks": ranks,
        }
        events = ",\n".join(map(json.dumps, self._track_names()))
        rest = f'"displayTimeUnit":"ns",\n"otherData":{json.dumps(about)}'
        return f"{events}\n],\n{rest}}}\n".encode()

    def _process(self, number: int) -> int:
        """Viewers take 0 for the kernel's idle task."""
        name = self._names[number]
        return int(name) + 1 if name.isdecimal() else _OTHER_TRACKS + number

    def _track_names(self) -> Iterator[dict[str, object]]:
        for number, tally in enumerate(self._tallies):
            track, process = tally.track, self._process(number)
            name = printable(f"rank {self._names[number]} ({track.command} on {track.host})")
            event = {"ph": "M", "pid": process, "tid": 0}
            yield {**event, "name": "process_name", "args": {"name": name}}
            # Perfetto obeys this since October 2025. Before, it sorted by the number of calls.
            yield {**event, "name": "process_sort_index", "args": {"sort_index": process}}

    def _make_texts(self, kind: Kind) -> tuple[str, str, str]:
        """What comes before the thread, before the duration, and after it."""
        details: dict[str, object]
        if kind.site is None:
            details = {"s": "p", "name": "calls lost", "args": {"calls": kind.result}}
        else:
            arguments: dict[str, object] = {"site": place(kind.site.location)}
            if kind.outcome != CallOutcome.RETURNED:
                arguments["outcome"] = kind.outcome.name.lower()
            elif kind.result is not None:
                arguments["result"] = kind.result
            name = kind.site.function
            details = {"name": printable(name), "cat": function_class(name), "args": arguments}
        phase, middle = ("X", ',"dur":') if kind.has_duration else ("i", "")
        opening = f'{{"ph":"{phase}","pid":{self._process(kind.track)},"tid":'
        return opening, middle, f",{json.dumps(details, separators=(',', ':'))[1:]},\n"
