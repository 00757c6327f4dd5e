"""`run --hang-timeout`: the observer that ends a job once every node says that it stands still."""

import contextlib
import math
import time
from collections.abc import Mapping
from typing import NamedTuple

from mpitrace.capture.recorder import shm
from mpitrace.capture.recorder.run_tables import RunTables
from mpitrace.launch.channel import Command, Word
from mpitrace.launch.plan import Plan
from mpitrace.monitor.news import News, Nodes, Notice, news_interval
from mpitrace.monitor.run_folder import RunFolder
from mpitrace.output.streams import tell

# While a request is out, the job's end may be near, and all ranks should get SIGTERM together.
_ORDER_POLL_SECONDS = 0.2


class Limit(NamedTuple):
    seconds: float
    # Under a launcher, the word to all nodes that the job is to be ended.
    order: Notice


def obey_order(command: Command, run: str, order: Notice) -> None:
    """Watches over a rank whose node has another collector, which passes the order on."""
    # The claim is only a cheap hint, since it may be left from before a requeue.
    while not command.is_over() and not (shm.is_end_ordered(run) and order.is_posted()):
        command.wait(_ORDER_POLL_SECONDS)
    # A rank may also die of another's end before the order has reached it.
    if order.is_posted():
        command.send(Word.END)


class HangTimeout:
    """Under a launcher each node has one. That whose news comes first by name decides for all."""

    def __init__(
        self,
        limit: Limit,
        command: Command,
        plan: Plan,
        folder: RunFolder,
        tables: RunTables,
    ) -> None:
        self.has_fired = False
        self._seconds, self._order = limit
        self._command = command
        self._plan = plan
        self._folder = folder
        self._tables = tables
        self._nodes = Nodes(folder, limit.seconds)
        self._request = Notice(folder, ".request")
        self._due_at, self._stopped_at = 0.0, -math.inf
        self._has_warned = False
        # These are of the present standstill.
        self._still = self._retry_after = 0.0
        self._asked = self._judged_looks = 0

    def observe(self) -> None:
        now = time.monotonic()
        if self.has_fired or now < self._due_at:
            return
        self._due_at = now + news_interval(self._seconds) / 2
        if not self._plan.rank:
            if not self._command.is_over():
                self._judge(self._nodes.fresh())
        elif self._order.is_posted():
            self._end()
        elif self._nodes.first_fresh() in self._own_names():
            self._judge(self._nodes.fresh())
        elif self._request.is_posted():
            self._due_at = now + _ORDER_POLL_SECONDS

    def conclude(self) -> None:
        """For when the command is over, which it may be because another node has been ended."""
        self._withdraw()
        if self._plan.rank and not self.has_fired and self._order.is_posted():
            self._end()

    def _own_names(self) -> set[str]:
        """A saver's files are named after the table of its first rank, which may have ended."""
        return self._tables.names | {path.name for path in shm.tables_of(self._plan.name)}

    def _judge(self, nodes: Mapping[str, News]) -> None:
        now, before, still = time.monotonic(), self._still, _still_seconds(nodes)
        looks = min((each.looks for each in nodes.values()), default=0)
        # That search is too dear for every short pause.
        if (looks or still > self._seconds / 2) and self._is_launcher_stopped():
            self._stopped_at = now
        self._still = min(still, now - self._stopped_at)
        if self._still < before or not self._still:
            self._withdraw()
            self._retry_after, self._judged_looks = 0.0, 0
        elif self._asked:
            if all(each.answer == self._asked for each in nodes.values()):
                self._judged_looks = looks
                try:
                    self._decide(nodes)
                finally:
                    self._withdraw()
        elif self._still >= self._seconds:
            if self._still >= self._retry_after:
                self._asked = self._request.post()
        elif looks > self._judged_looks:
            from mpitrace.monitor.hung_job import HungJob

            # The request has the evidence taken again, so a proof must hold twice.
            self._judged_looks = looks
            if HungJob(self._folder, nodes, self._nodes.names()).is_proved():
                self._asked = self._request.post()

    def _decide(self, nodes: Mapping[str, News]) -> None:
        # Only now, since it loads numpy, which a job that runs well should not pay for.
        from mpitrace.monitor.hung_job import HungJob

        # If the job is left running, for whatever reason, the nodes are not asked again at once.
        is_due = self._still >= self._seconds
        self._retry_after = 2 * self._still * is_due
        job = HungJob(self._folder, nodes, self._nodes.names())
        if job.unheard:
            if is_due and not self._has_warned:
                self._has_warned = True
                tell(f"Warning: --hang-timeout leaves the job running, with {job.unheard}.")
            return
        if not (is_due or job.is_proved()):
            return
        # Reading a large job takes a while.
        latest = self._nodes.fresh()
        is_unchanged = latest.keys() == nodes.keys() and _still_seconds(latest) >= self._still
        if not is_unchanged or self._is_launcher_stopped():
            return
        try:
            job.save_and_show(self._seconds, is_due)
        finally:
            if self._plan.rank:
                self._order.post()
            self._end()

    def _is_launcher_stopped(self) -> bool:
        """A saver sees only the processes above its own ranks, and srun is not among them."""
        import psutil

        with contextlib.suppress(psutil.Error):
            if self._command.pid and not self._command.is_over():
                first = psutil.Process(self._command.pid)
                family = [first, *first.children(recursive=True), *first.parents()[:1]]
                return any(each.status() == psutil.STATUS_STOPPED for each in family)
        return False

    def _withdraw(self) -> None:
        if self._asked:
            self._asked = 0
            self._request.withdraw()

    def _end(self) -> None:
        self.has_fired = True
        shm.order_end(self._plan.name)
        self._command.send(Word.END)
        if self._plan.rank:
            # `run` must not wait for the last save: a launcher soon kills what is left, and then
            # reports that kill.
            self._command.send(Word.GONE)


def _still_seconds(nodes: Mapping[str, News]) -> float:
    return min((each.still_ms for each in nodes.values()), default=0) / 1000
