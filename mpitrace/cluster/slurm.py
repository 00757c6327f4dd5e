"""Gathers what every node of a Slurm job sees of it."""

import contextlib
import os
import pwd
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial

from mpitrace.capture.backend import CaptureOptions
from mpitrace.cluster.allocation import Allocation, is_here, job_nodes
from mpitrace.cluster.answers import Answer, Sender
from mpitrace.cluster.silence import with_silent_nodes
from mpitrace.cluster.srun import Step
from mpitrace.errors import MpitraceError, TargetError
from mpitrace.monitor.autosave import Autosaver, OutputFile
from mpitrace.monitor.examine import Examination
from mpitrace.monitor.look import look_at
from mpitrace.monitor.signals import stop_signals
from mpitrace.output.notes import sentence
from mpitrace.output.streams import tell
from mpitrace.output.wording import plural
from mpitrace.profile.decoding import Decoder
from mpitrace.profile.merge import merge
from mpitrace.profile.model import Profile
from mpitrace.profile.notes import Note
from mpitrace.target.finder import Finder, Target
from mpitrace.target.process import user_name

# One dead node fails its whole step, so each has its own, as far as that is polite to Slurm.
_MAX_STEPS = 32
_MAX_ROUNDS = 3
# For Slurm to start the step, and Python to start on a busy node.
_START_SECONDS = 45.0
_POLL_SECONDS = 0.1
# The nodes' own schedule takes up most of what may be lost, so their answers are passed on soon.
_OFFER_SECONDS, _OFFER_SHARE = 1.0, 0.02
_FROM_METRICS = "`mpitrace diagnose --prometheus URL --job ID`"
_ON_A_NODE = "`mpitrace stacks --pid PID` on one of its nodes"


@dataclass(frozen=True, slots=True)
class _Request:
    """What each node is to run, and for how long once it has started."""

    command: list[str]
    seconds: float
    stop: threading.Event
    output: Autosaver
    # What to use if the nodes cannot be asked.
    alternative: str


class _Collection:
    """The latest answer of each node."""

    def __init__(self) -> None:
        self.answers: dict[str, Answer] = {}
        self.profiles: dict[str, Profile] = {}
        self.problems: dict[str, str] = {}
        self._decoder = Decoder()

    def update(self, steps: Sequence[Step]) -> bool:
        """Returns whether there is news."""
        latest = (each for step in steps for each in step.receiver.answers.copy().items())
        news = {node: answer for node, answer in latest if answer is not self.answers.get(node)}
        self.answers |= news
        for node, answer in news.items():
            try:
                self.profiles[node] = self._decoder.decode(answer.text, "its answer")
            except MpitraceError as error:
                self.problems[node] = error.cause.rstrip(".")
        return bool(news)

    def merged(self, nodes: Sequence[str]) -> Profile:
        reasons = {n: self.problems.get(n, "not yet") for n in nodes if n not in self.profiles}
        return with_silent_nodes(merge(self.profiles.values()), reasons)


def examine_all_nodes(examination: Examination, target: Target) -> Profile:
    """A target that is not a job of Slurm's is examined on this node alone."""
    allocation = job_nodes(target.job) if target.job else None
    if allocation is None or allocation.is_local:
        return examination.of_target(Target(job=allocation.target) if allocation else target)
    seconds = examination.duration or 0.0
    tell(f"Tracing on {plural(len(allocation.nodes), 'node')} for {seconds:g} s.")
    command = _node_command(allocation.target, examination.options, seconds)
    request = _Request(command, seconds, examination.stop, examination.output, _FROM_METRICS)
    profile = _gather(allocation, request)
    examination.output.finish(profile)
    return profile


def answer_for_node(examination: Examination, target: Target) -> None:
    """What `diagnose --this-node` does, which `_gather` runs on each node."""
    examination.output = Sender()
    if Finder(target).poll():
        examination.of_target(target)
    else:
        examination.output.finish(Profile(()))


def look_at_all_nodes(target: Target) -> Profile:
    """Like `examine_all_nodes`, for `stacks`."""
    allocation = job_nodes(target.job) if target.job else None
    if allocation is None or allocation.is_local:
        return look_at(Target(job=allocation.target) if allocation else target)
    command = _on_node("stacks", allocation.target)
    with stop_signals() as stop:
        return _gather(allocation, _Request(command, 0.0, stop, OutputFile(None), _ON_A_NODE))


def look_for_node(target: Target) -> None:
    """What `stacks --this-node` does."""
    Sender().finish(look_at(target, may_be_empty=True))


def _on_node(verb: str, job: str) -> list[str]:
    return [sys.executable, "-m", "mpitrace", verb, "--job", job, "--this-node"]


def _node_command(job: str, options: CaptureOptions, duration: float) -> list[str]:
    overhead = "off" if options.overhead is None else f"{100 * options.overhead:f}"
    return [
        *_on_node("diagnose", job),
        *("--duration", f"{duration:f}", "--overhead", overhead, "--returns", options.returns),
        *(("--functions", ",".join(options.functions)) if options.functions else ()),
        *(("--messages",) if options.messages else ()),
    ]


def _gather(allocation: Allocation, request: _Request) -> Profile:
    command, seconds, stop = request.command, request.seconds, request.stop
    _check_access(allocation, request.alternative)
    collection = _Collection()
    profiles, pending = collection.profiles, list(allocation.nodes)
    so_far = partial(collection.merged, list(allocation.nodes))
    started_at = offered_at = time.monotonic()
    has_news = False
    for _ in range(_MAX_ROUNDS):
        with _steps(allocation, pending, command, seconds + _START_SECONDS) as (steps, ends):
            while not stop.is_set() and wait(ends, _POLL_SECONDS).not_done:
                has_news |= collection.update(steps)
                now = time.monotonic()
                pause = max(_OFFER_SECONDS, _OFFER_SHARE * (now - started_at))
                if has_news and now - offered_at >= pause and request.output.start(so_far):
                    has_news, offered_at = False, now
        collection.update(steps)
        pending = []
        for step in steps:
            for node in step.nodes:
                if node not in collection.answers:
                    collection.problems[node] = "interrupted" if stop.is_set() else step.complaint
                # It may only have shared a step with a dead node.
                if node not in profiles and len(step.nodes) > 1:
                    pending.append(node)
        if not pending or not profiles or stop.is_set():
            break
    if not profiles:
        node, reason = next(iter(collection.problems.items()))
        raise TargetError(
            f"no node of job {allocation.job_id} answered ({node}: {reason}).",
            f"Each node needs mpitrace at {sys.prefix}, readable by the job's owner. "
            f"Otherwise use {request.alternative}.",
        )
    profile = so_far()
    if cut_short := [node for node in profiles if not collection.answers[node].is_last]:
        warning = Note("step_ended_early", tuple(cut_short))
        profile = replace(profile, warnings=(*profile.warnings, warning))
    if not profile.jobs:
        cause = f"no MPI rank of job {allocation.target} was seen."
        raise TargetError(
            " ".join([cause, *map(sentence, profile.warnings)]),
            f"`squeue --steps --jobs {allocation.job_id}` shows what the job is running.",
        )
    return profile


@contextlib.contextmanager
def _steps(
    allocation: Allocation, nodes: list[str], command: list[str], limit: float
) -> Iterator[tuple[list[Step], list[Future[None]]]]:
    """All at once, so that the nodes watch the same seconds. All have ended on leaving."""
    here = [node for node in nodes if is_here(node)][:1]
    remote = [node for node in nodes if node not in here]
    groups = _groups(allocation, remote)
    steps = [Step(None, allocation.uid, here, command, limit)] if here else []
    with ThreadPoolExecutor(len(groups) + 1) as pool:
        try:
            for group in groups:
                place = allocation.srun_options(group[0])
                steps.append(Step(place, allocation.uid, group, command, limit))
            yield steps, [pool.submit(step.wait) for step in steps]
        finally:
            for step in steps:
                step.cancel()


def _groups(allocation: Allocation, nodes: list[str]) -> list[list[str]]:
    """The nodes of each step, which cannot span the components of a heterogeneous job."""
    components: dict[int | None, list[str]] = {}
    for node in nodes:
        components.setdefault(allocation.nodes[node], []).append(node)
    groups = []
    for members in components.values():
        count = min(max(_MAX_STEPS * len(members) // len(nodes), 1), len(members))
        groups += [members[start::count] for start in range(count)]
    return groups


def _check_access(allocation: Allocation, alternative: str) -> None:
    if os.geteuid() not in (0, allocation.uid):
        raise TargetError(
            f"job {allocation.job_id} belongs to {user_name(allocation.uid)}, and Slurm lets "
            "no one else start a step in it.",
            f"Run the command with sudo, or use {alternative}.",
        )
    try:
        pwd.getpwuid(allocation.uid)
    except KeyError:
        raise TargetError(
            f"the owner of job {allocation.job_id}, user {allocation.uid}, is unknown here.",
            f"Run the command on a login node, or use {alternative}.",
        ) from None
