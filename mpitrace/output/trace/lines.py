"""A trace as text, one line for each call."""

import time
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mpitrace.output.trace.form import UNUSED, fill, literal
from mpitrace.output.trace.names import RankNames
from mpitrace.profile.sequence import Tally
from mpitrace.profile.trace import Calls, Outcome, Site
from mpitrace.profile.wording import UNKNOWN, place, printable

_COLUMNS = "{:<15} {:>5} {:>8} {:>15} {:>10}  {:<22} {}\n"
_RESULTS = {
    Outcome.UNWOUND: "unwound",
    Outcome.UNTIMED: UNKNOWN,
    Outcome.ABANDONED: "abandoned",
    Outcome.UNFINISHED: "unfinished",
    Outcome.EARLIER: "earlier",
    Outcome.WAITING: "waiting",
}


class Lines:
    def __init__(self, tallies: Sequence[Tally], names: RankNames) -> None:
        self._tallies = tallies
        self._names = names
        self._template = lru_cache(1 << 14)(self._make_template)
        self._heading = _COLUMNS.format(
            "ENTERED", "RANK", "THREAD", "MICROSECONDS", "RESULT", "FUNCTION", "SITE"
        )

    def begin(self) -> str:
        return ""

    def render(self, calls: Calls) -> str:
        seconds, microseconds = np.divmod(calls["entered_at"] // 1000, 1_000_000)
        distinct, which = np.unique(seconds, return_inverse=True)
        clocks = [time.strftime("%H:%M:%S", time.localtime(each)) for each in distinct.tolist()]
        threads = calls["tid"].astype(object)
        threads[calls["tid"] == 0] = UNKNOWN
        duration = np.divmod(calls["ended_at"] - calls["entered_at"], 1000)
        columns = np.array(clocks, object)[which], microseconds, threads, *duration, calls["result"]
        # With the first call, so that it is not lost among what the job prints as it starts.
        heading, self._heading = self._heading, ""
        return heading + fill(calls, self._tallies, self._template, *columns)

    def end(self, remarks: Sequence[str]) -> str:
        return ""

    def _make_template(self, track: int, site: Site | None, outcome: Outcome) -> str:
        start = "%s.%06d " + literal(f"{self._names[track]:>5}")
        if site is None:
            return f"{start} {UNUSED * 3}--- %d calls lost ---\n"
        is_timed = outcome not in (Outcome.UNTIMED, Outcome.ABANDONED)
        duration = "%11d.%03d" if is_timed else f"{UNUSED * 2}{UNKNOWN:>15}"
        has_code = outcome == Outcome.RETURNED and site.has_error_code
        result = "%10d" if has_code else f"{UNUSED}{_RESULTS.get(outcome, '-'):>10}"
        call = literal(f"{printable(site.function):<22} {place(site.location)}")
        return f"{start} %8s {duration} {result}  {call}\n"
