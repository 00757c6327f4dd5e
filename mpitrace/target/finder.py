"""Finds the ranks of a target, also those that start or load MPI later."""

import contextlib
import itertools
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mpitrace.errors import TargetError
from mpitrace.target import identity, procfs
from mpitrace.target.background import BackgroundRead, ReaderThreads, UnansweredError
from mpitrace.target.image import Image, UnreadableFile
from mpitrace.target.invocation import invocation_of
from mpitrace.target.launchers import is_launchers_process
from mpitrace.target.mapped_files import RefusedError
from mpitrace.target.preloads import has_own_mpi
from mpitrace.target.process import RankProcess
from mpitrace.target.squeue import step_pattern, without_component

_INTERPRETER = re.compile(r"(ba|da|z|t?c|k)?sh|python.*|julia.*|perl|R|java|sudo|timeout|time")
# A process that is young, or has a rank's variables, is looked at on every poll for this long.
_EAGER_SECONDS = 10.0
_EAGER_RANK_SECONDS = 120.0
_CHILD_GENERATIONS = 4
_SCAN_SECONDS = 2.0
# Once ranks have stopped arriving, a node's other processes must not keep us listing /proc.
_LISTING_CORE_SHARE = 0.002
_LONGEST_LISTING_PAUSE = 0.3
# Of the paths in the memory map of a process that is no rank. More is read again when needed.
_MAX_KEPT_PATH_BYTES = 64 << 10
_SILENT = "its files or its memory do not answer, as when a file server hangs"
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True, slots=True)
class Target:
    """The ranks at or below `pids`, or those of `job`, or with neither, all on the node."""

    pids: tuple[int, ...] = ()
    job: str | None = None
    # An array's last task keeps the array's id. A person who gives that id may mean any task.
    may_be_array: bool = False

    def names(self, job_id: str | None, alias: str | None) -> bool:
        """Whether `job` is this job of a scheduler's, by any of its names."""
        return self.job is not None and (self.job == alias or without_component(self.job) == job_id)

    def names_step(self, launch: str, job_id: str | None, alias: str | None) -> bool:
        """Whether `job` is this launch as Slurm writes it: 4812.0, 4812_7.0 or 4812+1.0."""
        job, _, step = (self.job or "").partition(".")
        pattern = Target(job=job).names(job_id, alias) and step_pattern(f"{job_id}.{step}")
        return bool(pattern and re.fullmatch(pattern, launch))


_Sighting = tuple[RankProcess, identity.Environment]


@dataclass(slots=True)
class _Candidate:
    """A process in scope that has no MPI library yet."""

    key: procfs.ProcessKey
    image: Image
    eager_until: float
    virtual_bytes: int = -1
    launched_as_rank: bool = False
    name: str = ""
    job_id: str | None = None
    job_alias: str | None = None
    unreadable: UnreadableFile | None = None
    # While this is under way, nothing else touches the image.
    pending: BackgroundRead[_Sighting | None] | None = None
    complaint: str | None = None
    # What root was not allowed to read.
    refusal: str | None = None


class Finder:
    """`accept` can turn down a rank, given its environment, before anything is attached.

    `rename` may correct the names that a rank claims.
    """

    def __init__(
        self,
        target: Target,
        accept: Callable[[RankProcess, identity.Environment], bool] = lambda *_: True,
        rename: Callable[[RankProcess], identity.Identity] = lambda rank: rank.identity,
    ) -> None:
        _check_own_namespace()
        self.target = target
        self._accept = accept
        self._rename = rename
        # Hears of a likely rank that cannot be read.
        self.complain: Callable[[str], None] = lambda _: None
        self._readers = ReaderThreads()
        self._roots = [_check_root(pid) for pid in target.pids]
        self._worlds = identity.Worlds()
        self._known: set[int] = set()
        self._in_scope = {root.pid for root in self._roots}
        self._candidates: dict[int, _Candidate] = {}
        self._newest_pid = ""
        self._next_scan = 0.0
        self._next_listing = 0.0
        self._settled_at = float("inf")
        self._found: list[RankProcess] = []
        self._denied = False
        # Those with ranks here, if the target is an array's plain id.
        self._array_tasks: set[str] = set()

    def poll(self) -> list[RankProcess]:
        """The ranks that are new since the last call. Cheap enough to call 20 times a second."""
        now = time.monotonic()
        scan = now >= self._next_scan
        if scan or now >= self._next_listing:
            newest_pid = Path("/proc/loadavg").read_text().rpartition(" ")[2]
            if scan or newest_pid != self._newest_pid:
                self._newest_pid, work = newest_pid, time.thread_time()
                self._list_processes(now)
                if now > self._settled_at:
                    pause = (time.thread_time() - work) / _LISTING_CORE_SHARE
                    self._next_listing = now + min(pause, _LONGEST_LISTING_PAUSE)
        if scan:
            self._next_scan = now + _SCAN_SECONDS
        due = [c for c in self._candidates.values() if scan or now < c.eager_until or c.pending]
        # Should one candidate raise, the ranks before it are returned by the next call.
        for candidate in due:
            if rank := self._examine(candidate):
                self._found.append(rank)
                self._settled_at = now + _SCAN_SECONDS
        found, self._found = self._found, []
        return found

    def notice(self, pid: int) -> None:
        """Takes word that a process has called exec, so that an old one is watched closely."""
        if pid in self._candidates:
            self._candidates[pid].eager_until = time.monotonic() + _EAGER_SECONDS

    def roots_have_ended(self) -> bool:
        return bool(self._roots) and not any(map(procfs.is_running, self._roots))

    def patience(self) -> float | None:
        """How many seconds a first rank is worth waiting for; None for as long as it takes."""
        candidates = self._candidates.values()
        if self._refused_library() or (self._array_tasks and self.target.may_be_array):
            return 0.0
        if self.target.job:
            return None if any(map(self._is_of_job, candidates)) else 0.0
        if not self._roots or any(
            each.launched_as_rank or is_launchers_process(each.name) for each in candidates
        ):
            return None
        may_start_mpi = any(_INTERPRETER.fullmatch(each.name) for each in candidates)
        return _EAGER_SECONDS if may_start_mpi else 0.0

    def nothing_found(self) -> TargetError:
        listing = "`mpitrace ps` lists the MPI jobs here"
        if self._denied and os.geteuid() != 0:
            listing += "; other users' jobs need sudo"
        if silent := next((each for each in self._candidates.values() if each.pending), None):
            return TargetError(
                f"no rank was found, and process {silent.key.pid} cannot be read: {_SILENT}.",
                "Check the file systems that the job runs from.",
            )
        if closed := next((each for each in self._candidates.values() if each.refusal), None):
            return _closed_to_root(closed.key.pid, str(closed.refusal))
        if refused := self._refused_library():
            return _unusable(str(refused.key.pid), refused.unreadable)
        if tasks := sorted(self._array_tasks, key=lambda task: (len(task), task)):
            return TargetError(
                f"{self.target.job} is an array, whose tasks are jobs of their own. "
                f"On this node: {', '.join(tasks)}.",
                f"Name one of them, as in --job {tasks[0]}.",
            )
        if self.target.job:
            return TargetError(f"no rank of job {self.target.job} is on this node.", f"{listing}.")
        if not self._roots:
            return TargetError("no MPI rank ran on this node.", f"{listing}.")
        pids = ", ".join(map(str, self.target.pids))
        if self.roots_have_ended():
            return TargetError(f"process {pids} ended before any rank was seen.", f"{listing}.")
        problems = (each.unreadable for each in self._candidates.values())
        if problem := next(filter(None, problems), None):
            return _unusable(f"{pids} or below it", problem)
        return TargetError(
            f"process {pids} is not an MPI process: no MPI library is loaded in it or below it.",
            f"Give the PID of a rank or of its launcher (a static program must not be stripped); "
            f"{listing}.",
        )

    def _is_of_job(self, candidate: _Candidate) -> bool:
        return self.target.names(candidate.job_id, candidate.job_alias)

    def _refused_library(self) -> _Candidate | None:
        """A rank of the target whose MPI will never be usable, however long we wait."""
        for each in self._candidates.values():
            is_wanted = bool(self._roots) or self._is_of_job(each)
            if is_wanted and each.launched_as_rank and each.unreadable and each.unreadable.is_mpi:
                return each
        return None

    def _list_processes(self, now: float) -> None:
        pids = procfs.all_pids()
        for pid in self._known - pids:
            self._candidates.pop(pid, None)
            self._in_scope.discard(pid)
        born_after = (time.clock_gettime(time.CLOCK_BOOTTIME) - _EAGER_SECONDS) * _TICKS_A_SECOND
        for stat in sorted(_stats(pids - self._known), key=lambda s: (s.key.start_ticks, s.key)):
            is_covered = not self._roots or self._in_scope & {stat.key.pid, stat.parent}
            if is_covered and not stat.is_kernel_thread and stat.key.pid != os.getpid():
                self._in_scope.add(stat.key.pid)
                is_eager = bool(self._roots) or stat.key.start_ticks > born_after
                self._candidates[stat.key.pid] = _Candidate(
                    stat.key, Image(stat.key.pid), now + _EAGER_SECONDS * is_eager
                )
        self._known = pids

    def _examine(self, candidate: _Candidate) -> RankProcess | None:
        pid = candidate.key.pid
        try:
            sighting = self._sighting(candidate)
        except UnansweredError:
            if candidate.pending and candidate.pending.is_overdue:
                self._complain_once(candidate, f"Not tracing process {pid} for now: {_SILENT}.")
            return None
        except PermissionError as error:
            self._denied = True
            if os.geteuid() == 0 and (self._roots or candidate.launched_as_rank):
                candidate.refusal = f"{error.filename}: {error.strerror}"
                self._complain_once(candidate, f"Not tracing process {pid}: {candidate.refusal}.")
            return None
        except OSError:
            return None
        if sighting is None:
            if candidate.unreadable and candidate.launched_as_rank:
                self._complain_once(
                    candidate, f"Not tracing process {pid}: {candidate.unreadable}."
                )
            return None
        del self._candidates[pid]
        self._rest_ancestors(pid)
        rank, environment = sighting
        rank = replace(rank, identity=self._worlds.admit(self._rename(rank), rank.uid))
        wanted = self.target.job in (None, rank.identity.job_id, rank.identity.launch)
        wanted = wanted or self._is_of_job(candidate)
        wanted = wanted or self.target.names_step(
            rank.identity.launch, candidate.job_id, candidate.job_alias
        )
        if candidate.job_alias and candidate.job_alias.partition("_")[0] == self.target.job:
            self._array_tasks.add(candidate.job_alias)
            wanted = wanted and not self.target.may_be_array
        return rank if wanted and self._accept(rank, environment) else None

    def _sighting(self, candidate: _Candidate) -> _Sighting | None:
        if candidate.pending is None:
            pid = candidate.key.pid
            stat = procfs.read_stat(pid)
            if stat.key != candidate.key:
                del self._candidates[pid]
                self._known.discard(pid)
                self._in_scope.discard(pid)
                return None
            if stat.virtual_bytes == candidate.virtual_bytes:
                return None
            if stat.name == candidate.name and not candidate.image.may_have_changed():
                candidate.virtual_bytes = stat.virtual_bytes
                return None
            uid = procfs.status_number(pid, "Uid")
            candidate.pending = self._readers.start(uid, lambda: _look_into(candidate, stat))
        if not candidate.pending.is_done:
            raise UnansweredError
        pending, candidate.pending = candidate.pending, None
        return pending.result()

    def _complain_once(self, candidate: _Candidate, complaint: str) -> None:
        if complaint != candidate.complaint:
            candidate.complaint = complaint
            self.complain(complaint)

    def _rest_ancestors(self, pid: int) -> None:
        """A wrapper script has a rank's variables too, but will never load MPI itself."""
        for ancestor in procfs.ancestors(pid):
            if ancestor.key.pid in self._candidates:
                self._candidates[ancestor.key.pid].eager_until = 0.0


def _look_into(candidate: _Candidate, stat: procfs.Stat) -> _Sighting | None:
    """All that the process can make slow."""
    pid, image = candidate.key.pid, candidate.image
    candidate.virtual_bytes, candidate.name = stat.virtual_bytes, stat.name
    image.refresh()
    if procfs.read_stat(pid).is_loading:
        candidate.virtual_bytes, candidate.name = -1, ""
        return None
    environment = procfs.read_environment(pid)
    candidate.job_id = identity.scheduler_job_id(environment)
    candidate.job_alias = identity.job_alias(environment)
    candidate.unreadable = None if image.libraries else image.unreadable
    if identity.was_launched_as_rank(environment):
        candidate.launched_as_rank = True
        candidate.eager_until = time.monotonic() + _EAGER_RANK_SECONDS
    if has_own_mpi(image, stat.name, environment) and not _is_child_of_rank(pid, environment):
        return _describe(candidate, environment), environment
    if sum(len(file.mapping.path) for file in image.files) > _MAX_KEPT_PATH_BYTES:
        image.forget_files()
    return None


def _describe(candidate: _Candidate, environment: identity.Environment) -> RankProcess:
    pid, start_ticks = candidate.key
    control_port = identity.hydra_control_port(_ancestor_arguments(pid))
    local_name = f"{socket.gethostname()}-{pid}-{start_ticks}"
    claimed = identity.identify(environment, control_port, local_name)
    command_line = procfs.read_text(pid, "cmdline")
    command = os.path.basename(command_line.partition("\0")[0])[:128] or candidate.name
    invocation = invocation_of(command_line, environment, control_port)
    uid = procfs.status_number(pid, "Uid")
    # What was read is another user's if the PID has been reused meanwhile.
    candidate.image.check_owner()
    return RankProcess(candidate.key, claimed, uid, command, candidate.image, invocation)


def _closed_to_root(pid: int, refusal: str) -> TargetError:
    return TargetError(
        f"process {pid} cannot be read, even by root ({refusal}).",
        "Give mpitrace CAP_SYS_PTRACE (in a container, add --privileged),",
        or_launch=True,
    )


def _unusable(where: str, problem: UnreadableFile | None) -> TargetError:
    if problem and isinstance(problem.error, RefusedError):
        return TargetError(
            f"the files of process {where} cannot be read ({problem}).",
            "Run the command as the job's user, or with CAP_SETUID and CAP_SETGID,",
            or_launch=True,
        )
    return TargetError(
        f"no usable MPI library was found in process {where} ({problem}).",
        "Run the job with an intact MPI library.",
    )


def _stats(pids: set[int]) -> Iterator[procfs.Stat]:
    for pid in pids:
        with contextlib.suppress(OSError):
            yield procfs.read_stat(pid)


def _ancestor_arguments(pid: int) -> Iterator[list[str]]:
    with contextlib.suppress(OSError):
        for ancestor in procfs.ancestors(pid):
            yield procfs.read_arguments(ancestor.key.pid)


def _is_child_of_rank(pid: int, environment: identity.Environment) -> bool:
    """A rank's fork, or a tool that it runs, may have MPI loaded and has inherited its identity."""
    own = identity.identify(environment, None, "")
    for ancestor in itertools.islice(procfs.ancestors(pid), _CHILD_GENERATIONS):
        try:
            inherited = procfs.read_environment(ancestor.key.pid)
            if identity.identify(inherited, None, "") != own:
                return False
            image = Image(ancestor.key.pid)
            image.refresh()
        except OSError:
            return False
        if has_own_mpi(image, ancestor.name, inherited):
            return True
    return False


def _check_own_namespace() -> None:
    """Else a PID read from /proc would name another process to the kernel."""
    if os.path.realpath("/proc/self") != f"/proc/{os.getpid()}":
        raise TargetError(
            "/proc here belongs to another PID namespace than mpitrace does.",
            "Run mpitrace in the host's PID namespace (for a container, --pid=host).",
        )


def _check_root(pid: int) -> procfs.ProcessKey:
    try:
        # A thread's id stands for its process.
        stat = procfs.read_stat(procfs.status_number(pid, "Tgid"))
        procfs.read_mappings(pid)
    except PermissionError as error:
        if os.geteuid() == 0:
            raise _closed_to_root(pid, f"{error.filename}: {error.strerror}") from None
        raise TargetError(
            f"cannot attach to process {pid}: it belongs to another user.",
            "Run the command with sudo,",
            or_launch=True,
        ) from None
    except OSError:
        raise TargetError(
            f"there is no process {pid} on this node.",
            "`mpitrace ps` lists the MPI jobs here; run mpitrace on the node where the job runs.",
        ) from None
    return stat.key
