"""Words for a rank that is outside MPI: what holds it there, and how its earlier steps compare."""

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.holders import holding_rank
from mpitrace.analysis.places import user_place
from mpitrace.analysis.steps import earlier_steps
from mpitrace.output.findings.phrases import Line
from mpitrace.output.places import route
from mpitrace.output.wording import duration, plural
from mpitrace.profile.inspection import Held, Holder, Snapshot
from mpitrace.profile.model import Job, Rank

_ROLES: dict[Held, str] = {
    "pipe": "has the other end",
    "socket": "has the other end",
    "file_lock": "holds the lock",
    "mutex": "holds the mutex",
    "thread": "has not ended",
    "child": "has not ended",
}
_STATES = {
    "running": "running",
    "stopped": "stopped by a signal",
    "debugged": "held by a debugger",
}


def holder_lines(activity: Activity, job: Job) -> list[Line]:
    last, lines = activity.snapshots[-1], []
    if last.holder:
        lines.append(("Holder", _holder(last.holder, activity.rank, holding_rank(activity, job))))
    if mount := last.mount:
        lines.append(
            ("Mount", f"{mount.path} ({mount.file_system}, {mount.source}) does not answer")
        )
    return lines


def _holder(holder: Holder, rank: Rank, owner: Rank | None) -> str:
    if holder.pid is None:
        if holder.thread:
            return f"thread {holder.thread} ended without unlocking the mutex"
        return f"no process on {rank.host} has the other end open"
    if holder.thread:
        who = f"its own thread {holder.thread}"
    elif owner is rank:
        return f"rank {rank.label} itself {_ROLES[holder.holds]}, and no other process does"
    else:
        who = f"rank {owner.label}" if owner else f"process {holder.pid} ({holder.name})"
    return f"{who} {_ROLES[holder.holds]}, and is {_doing(holder, owner)}"


def _doing(holder: Holder, owner: Rank | None) -> str:
    state = _STATES.get(holder.state or "", "asleep")
    state += f" in {holder.system_call}()" if holder.system_call and state == "asleep" else ""
    state += f" on {holder.file}" if holder.file else ""
    threads = owner.threads if owner else ()
    thread = next((each for each in threads if each.id == (holder.thread or holder.pid)), None)
    if not (thread and thread.stack):
        return state
    function = thread.call.function if thread.call else None
    where = route(user_place(thread.stack, function))
    return f"{f'in {function}' if function else state}, in {where}"


def unblocking(activity: Activity) -> str:
    last, rank = activity.snapshots[-1], activity.rank
    call, file = last.system_call or "", last.file or "the file"
    if last.mount:
        return f"check the server or device of {last.mount.path}, and `dmesg` on {rank.host}"
    if last.state == "uninterruptible":
        return f"check the file system or device behind {file}, and `dmesg` on {rank.host}"
    if file == "standard input":
        return "give the job its input; launchers pass it to rank 0 only"
    if last.holder:
        return _releasing(last.holder, last, rank)
    if call == "futex":
        return "it waits for a lock or a thread: `mpitrace stacks` shows them all"
    if last.child or call.startswith("wait"):
        return f"check its child process: `pstree -p {rank.pid}`"
    if call in ("flock", "fcntl"):
        return f"find who holds the lock on {file}, with `lslocks` on each node"
    if last.file:
        return f"check the process at the other end of {file}"
    return "see in the code what that call waits for"


def _releasing(holder: Holder, last: Snapshot, rank: Rank) -> str:
    if holder.holds == "mutex":
        return "unlock the mutex on every path, and before any call that can block"
    if holder.holds == "thread":
        return f"find what should make thread {holder.thread} end"
    if holder.pid is None:
        return f"start the process that should use {last.file}"
    if holder.pid == rank.pid:
        return "close the rank's own copy, or find the thread that should use it"
    if holder.state == "stopped":
        return f"resume process {holder.pid} with `kill -CONT {holder.pid}` on {rank.host}"
    return f"find what keeps process {holder.pid} on {rank.host}: `pstree -aps {holder.pid}`"


def step_lines(activity: Activity) -> list[Line]:
    if not (steps := earlier_steps(activity)):
        return []
    who, function = f"rank {activity.rank.label}", activity.location.function
    # Snapshots cover only the end of the stay.
    stays = {each.location.function for each in activity.snapshots} == {function}
    where = f", and was in {function} at every look" if function and stays else ""
    earlier = plural(steps.number, "earlier step")
    mean = f"{duration(steps.mean_seconds)} or less{' on average' * (steps.number > 1)}"
    versus = f"at least {steps.ratio:,.0f} times its {earlier} ({mean})"
    if steps.ratio < 2:
        versus = f"its {earlier} took {mean}"
    return [("Steps", f"{who} has been outside MPI for {duration(steps.seconds)}{where}: {versus}")]
