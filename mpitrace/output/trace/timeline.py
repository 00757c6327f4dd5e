"""A trace as Chrome's trace events, which Perfetto opens."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache

from mpitrace.output.trace.form import UNUSED, fill, literal
from mpitrace.output.trace.names import RankNames
from mpitrace.profile.classes import function_class
from mpitrace.profile.sequence import Tally
from mpitrace.profile.trace import Calls, Outcome, Site
from mpitrace.profile.wording import place, printable

FORMAT_VERSION = 1

_HOUR_NS = 3600 * 10**9
# Above every rank's number, for the tracks that cannot go by theirs.
_OTHER_TRACKS = 1 << 30
_CLOCK = (
    "Times are microseconds since origin_unix_seconds, on each node's own clock. Ranks of one node "
    "agree to about a microsecond. Ranks of different nodes agree only as well as the nodes' "
    "clocks do: nothing is corrected, so a receive may seem to end before its send begins."
)


class Timeline:
    def __init__(self, tallies: Sequence[Tally], names: RankNames) -> None:
        self._tallies = tallies
        self._names = names
        self._template = lru_cache(1 << 14)(self._make_template)
        self._origin: int | None = None

    def begin(self) -> str:
        return '{"traceEvents":[\n'

    def render(self, calls: Calls) -> str:
        calls = calls.compress(calls["outcome"] != Outcome.WAITING)
        if not len(calls):
            return ""
        if self._origin is None:
            # A midnight, so that traces taken on several nodes can simply be joined. Unix time
            # itself has more digits than a JSON number keeps.
            first = int(calls["entered_at"].min()) - _HOUR_NS
            self._origin = first - first % (24 * _HOUR_NS)
        start = (calls["entered_at"] - self._origin) / 1000
        duration = (calls["ended_at"] - calls["entered_at"]) / 1000
        columns = calls["tid"], start, duration, calls["result"]
        return fill(calls, self._tallies, self._template, *columns)

    def end(self, remarks: Sequence[str]) -> str:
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
            "warnings": list(remarks),
            "ranks": ranks,
        }
        events = ",\n".join(map(json.dumps, self._track_names()))
        return f'{events}\n],\n"displayTimeUnit":"ns",\n"otherData":{json.dumps(about)}}}\n'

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
            yield {**event, "name": "process_sort_index", "args": {"sort_index": process}}

    def _make_template(self, track: int, site: Site | None, outcome: Outcome) -> str:
        start = f'"pid":{self._process(track)},"tid":%d,"ts":%.3f'
        if site is None:
            loss = '"name":"calls lost","args":{"calls":%d}'
            return f'{{"ph":"i","s":"p",{start}{UNUSED},{loss}}},\n'
        if outcome in (Outcome.UNTIMED, Outcome.ABANDONED):
            timing = f'"ph":"i","s":"t",{start}{UNUSED}'
        else:
            timing = f'"ph":"X",{start},"dur":%.3f'
        if outcome != Outcome.RETURNED:
            result = f'{UNUSED},"outcome":"{outcome.name.lower()}"'
        else:
            result = ',"result":%d' if site.has_error_code else UNUSED
        name = f'"name":{_string(printable(site.function))}'
        kind = f'"cat":"{function_class(site.function)}"'
        where = f'"site":{_string(place(site.location))}'
        return f'{{{timing},{name},{kind},"args":{{{where}{result}}}}},\n'


def _string(text: str) -> str:
    return literal(json.dumps(text))
