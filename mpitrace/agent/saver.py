"""Writes the profiles of running and finished launches to the spool, on a thread of its own."""

import errno
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from mpitrace.agent.spool import ProfileSpool
from mpitrace.capture.processes import Processes
from mpitrace.capture.session import Session
from mpitrace.monitor.autosave import LocalSchedule
from mpitrace.output.streams import tell
from mpitrace.profile.model import Job
from mpitrace.target.process import RankProcess

# More tasks than this wait only if the disk hangs, and each holds a profile in memory.
_MAX_WAITING_TASKS = 4096


@dataclass(slots=True)
class _Running:
    uid: int
    schedule: LocalSchedule
    saved_at: float
    write: Future[None] | None = None


class Saver:
    """`surviving(action)` is a context that logs and swallows a failure."""

    def __init__(
        self,
        spool: ProfileSpool,
        session: Session[Processes],
        surviving: Callable[[str], AbstractContextManager[None]],
        with_evidence: Callable[[Job], Job],
    ) -> None:
        self._with_evidence = with_evidence
        self._spool = spool
        self._session = session
        self._surviving = surviving
        self._running: dict[str, _Running] = {}
        self._writer = ThreadPoolExecutor(1, "spool")
        self._room = threading.Semaphore(_MAX_WAITING_TASKS)

    def expect(self, process: RankProcess, now: float) -> None:
        identity = process.identity
        if identity.launch not in self._running:
            self._running[identity.launch] = _Running(process.uid, LocalSchedule(now), now)
            self._submit("write in the spool", lambda: self._spool.expect(identity, process.uid))

    def save_running(self, now: float, read_at: float) -> None:
        """`read_at` is when all ranks were last read, as for a scrape.

        Reading is most of the cost, so that reading is saved if it is halfway to the next save.
        """
        idle = {k: v for k, v in self._running.items() if not v.write or v.write.done()}
        fresh = {k for k, v in idle.items() if read_at > (v.saved_at + v.schedule.due_at) / 2}
        due = {k for k, v in idle.items() if now >= v.schedule.due_at} - fresh
        for launches, at in ((fresh, read_at), (due, now)):
            for launch in launches:
                idle[launch].saved_at = at
                idle[launch].schedule.advance(at)
        if fresh:
            self._save(self._session.last_jobs(fresh), is_last=False)
        if due:
            self._save(self._session.read_jobs(due), is_last=False)

    def save_now(self, launch: str) -> None:
        """As it was last read."""
        self._save(self._session.last_jobs(self._running.keys() & {launch}), is_last=False)

    def save_finished(self, launches: Iterable[str]) -> None:
        launches = self._running.keys() & launches
        if launches:
            self._save(self._session.read_jobs(launches), is_last=True)
        for launch in launches:
            del self._running[launch]
            self._submit("write in the spool", partial(self._spool.settle, launch))

    def save_all(self) -> None:
        self.save_finished(list(self._running))

    def close(self) -> None:
        """Waits for the disk."""
        self._writer.shutdown()

    def _save(self, jobs: Iterable[Job], is_last: bool) -> None:
        for job in map(self._with_evidence, jobs):
            running = self._running[job.launch]
            write = partial(self._write_last if is_last else self._spool.save, job, running.uid)
            running.write = self._submit(f"save launch {job.launch}", write)

    def _write_last(self, job: Job, uid: int) -> None:
        try:
            self._spool.save(job, uid)
        except OSError:
            if spare := self._spool.save_elsewhere(job):
                tell(f"The profile of launch {job.launch} is in {spare}, not in the spool.")
            raise

    def _submit(self, action: str, task: Callable[[], None]) -> Future[None] | None:
        def run() -> None:
            with self._surviving(action):
                task()
            self._room.release()

        with self._surviving(action):
            if not self._room.acquire(blocking=False):
                raise OSError(errno.EBUSY, "the spool's disk does not answer")
            return self._writer.submit(run)
        return None
