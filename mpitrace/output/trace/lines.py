"""A trace as text, one line for each call."""

import time

import numpy as np

from mpitrace.output.trace import cells
from mpitrace.output.trace.form import Form, Kind, kinds_of
from mpitrace.output.wording import UNKNOWN, place, printable
from mpitrace.profile.trace import CallOutcome, Calls

_HEADING = b"%-15s %5s %8s %15s %10s  %-22s %s\n" % tuple(
    b"ENTERED RANK THREAD MICROSECONDS RESULT FUNCTION SITE".split()
)
_RESULTS = {
    CallOutcome.UNWOUND: "unwound",
    CallOutcome.UNTIMED: UNKNOWN,
    CallOutcome.ABANDONED: "abandoned",
    CallOutcome.UNFINISHED: "unfinished",
    CallOutcome.EARLIER: "earlier",
    CallOutcome.WAITING: "waiting",
}


class Lines(Form):
    _heading = _HEADING

    def render(self, calls: Calls) -> bytes:
        kinds, which = kinds_of(calls, self._tallies)
        ranks, endings = zip(*map(self._texts, kinds), strict=True)
        seconds, microseconds = np.divmod(calls["entered_at"] // 1000, 1_000_000)
        distinct, second = np.unique(seconds, return_inverse=True)
        clocks = [time.strftime("%H:%M:%S.", time.localtime(each)) for each in distinct.tolist()]
        threads = cells.integer(calls["tid"].astype(np.int64), 8)
        threads[calls["tid"] == 0, -1] = ord(UNKNOWN)
        is_timed = np.array([kind.has_duration for kind in kinds])[which]
        # With the first call, so that it is not lost among what the job prints as it starts.
        heading, self._heading = self._heading, b""
        return heading + cells.lines(
            cells.choice(clocks, second),
            cells.padded(microseconds, 6),
            cells.choice(ranks, which),
            cells.only(calls["outcome"] != CallOutcome.LOST, threads),
            b" ",
            cells.only(is_timed, cells.thousandths(calls["ended_at"] - calls["entered_at"], 15)),
            cells.choice(endings, which),
        )

    def _make_texts(self, kind: Kind) -> tuple[str, str]:
        """What comes before the thread, and after the duration."""
        rank = f" {self._names[kind.track]:>5} "
        if kind.site is None:
            return rank, f"--- {kind.result} calls lost ---\n"
        duration = "" if kind.has_duration else f"{UNKNOWN:>15}"
        result = _RESULTS.get(kind.outcome, "-") if kind.result is None else kind.result
        call = f"{printable(kind.site.function):<22} {place(kind.site.location)}"
        return rank, f"{duration} {result:>10}  {call}\n"
