"""An entry for each reason why ranks are ready to run and have no CPU."""

import shlex
from collections.abc import Sequence

from mpitrace.analysis.over import has_ended
from mpitrace.analysis.resources import CpuGroup, cpus_of
from mpitrace.analysis.waste.core_contention import CoreContention
from mpitrace.analysis.waste.cpu_quota import Throttling
from mpitrace.analysis.waste.oversubscribed_threads import OversubscribedThreads, thread_count
from mpitrace.analysis.waste.shared_cores import SharedCores
from mpitrace.output.findings.phrases import Line, Words, exported, subject, whereabouts, words
from mpitrace.output.wording import duration, plural, rank_list, run_list
from mpitrace.profile.model import Rank
from mpitrace.profile.surroundings import Neighbour

_LISTED_GROUPS = 2
_LISTED_NEIGHBOURS = 3
# By launcher, what gives each rank so many CPUs.
_BINDINGS = {
    "open_mpi": "`mpirun --map-by slot:PE={}` (or `--bind-to none`)",
    "hydra": "`mpiexec -bind-to core:{}`",
    "srun": "`srun --cpus-per-task={}`",
    "flux": "`flux run --cores-per-task={}`",
    "pals": "`mpiexec --cpu-bind depth --depth {}`",
    "jsrun": "`jsrun --bind packed:{}`",
}
_UNBINDINGS = {
    "open_mpi": "`mpirun --bind-to none`",
    "hydra": "`mpiexec -bind-to none`",
    "srun": "`srun --cpu-bind=none`",
}
_ANY_BINDING = (
    "a binding of {} CPUs for each rank (Open MPI: `--bind-to none`; srun: `--cpus-per-task`)"
)


def _queue_line(culprits: Sequence[Rank], share: float) -> Line:
    return "Culprit", f"{whereabouts(culprits)}: ready to run, with no CPU, {share:.0%} of the time"


def _cpus(group: CpuGroup) -> str:
    return f"CPU{'s' * (group.cpu_count > 1)} {group.cpus}"


def _binding(ranks: Sequence[Rank], cpus: int) -> str:
    started = ranks[0].invocation
    if started and started.variables.get("OMP_PROC_BIND", "").lower() in ("master", "primary"):
        return exported(ranks, "OMP_PROC_BIND=spread")
    if started and started.launcher == "hydra" and "Intel" in (ranks[0].mpi or ""):
        return f"`export I_MPI_PIN_DOMAIN={cpus}`"
    return _BINDINGS.get((started and started.launcher) or "", _ANY_BINDING).format(cpus)


@words.register
def _oversubscribed_threads(waste: OversubscribedThreads) -> Words:
    first = waste.crowded[0]
    threads, each = thread_count(first.ranks), max(first.cpu_count // len(first.ranks), 1)
    kind = "" if waste.pool in (None, "own") else f"{waste.pool} "
    on_node = [group for group in waste.crowded if group.host == first.host]
    ranks = [rank for group in on_node for rank in group.ranks]
    own = f"{thread_count(ranks):,} {kind}threads of {'its' if len(ranks) == 1 else 'their'} own"
    summary = f"{subject(ranks, 'runs', 'run')} {own} on {plural(len(cpus_of(on_node)), 'CPU')}"
    summary += f" of {first.host}, and other nodes are alike" * (len(on_node) < len(waste.crowded))
    lines = [_queue_line(waste.culprits, waste.run_queue_share)]
    for group in waste.crowded[:_LISTED_GROUPS]:
        text = f"{rank_list(group.ranks)} on {group.host}: {thread_count(group.ranks):,} working "
        lines.append(("Threads", f"{text}threads may run only on {_cpus(group)}"))
    fewer = f"make the program start {plural(each, 'thread')} for each rank"
    if waste.variable:
        fewer = f"start the job with {exported(waste.culprits, f'{waste.variable}={each}')}"
    if not waste.unused_cpus or waste.cpus_for_each <= each:
        return Words(summary, fewer, lines)
    unused = f"no rank may use {plural(waste.unused_cpus, 'other CPU')} of {first.host}"
    lines.append(("Free", f"{unused}; on average, {waste.idle_cpus:.1f} stood idle"))
    wanted = -(-threads // len(first.ranks))
    wider = _binding(waste.culprits, min(wanted, waste.cpus_for_each))
    if wanted > waste.cpus_for_each and waste.variable:
        wider += " and " + exported(waste.culprits, f"{waste.variable}={waste.cpus_for_each}")
    if waste.idle_cpus < waste.unused_cpus / 2:
        return Words(summary, f"{fewer}; or, if the other CPUs are yours, use {wider}", lines)
    return Words(summary, f"give the threads the free CPUs, with {wider}", lines)


@words.register
def _shared_cores(waste: SharedCores) -> Words:
    lines = [_queue_line(waste.culprits, waste.run_queue_share)]
    for host, cpus, ranks in waste.crowded[:_LISTED_GROUPS]:
        lines.append(("Binding", f"{rank_list(ranks)} on {host} may run only on CPU {cpus}"))
    advice = "start one rank for each core, and check the binding (--report-bindings, --cpu-bind)"
    return Words(f"{rank_list(waste.culprits)} share too few cores", advice, lines)


@words.register
def _cpu_quota(waste: Throttling) -> Words:
    quota, wanted = waste.quota, waste.wanted_cpus
    limit = f"{quota.cpus:g} CPU{'s' * (quota.cpus > 1)}"
    allowed, period = duration(quota.cpus * quota.period_seconds), duration(quota.period_seconds)
    throttled = (
        f"throttled for {duration(waste.throttled_seconds)} over all CPUs, "
        f"in {waste.periods_share:.0%} of the periods"
    )
    lines = [
        ("Culprit", f"{whereabouts(waste.culprits)}: {throttled}"),
        ("Limit", f"cgroup {quota.cgroup} on {waste.host} may run for {allowed} in each {period}"),
    ]
    summary = f"{subject(waste.culprits, 'is', 'are')} throttled by a cgroup quota of {limit}"
    file, none = (
        ("cpu/{}cpu.cfs_quota_us", -1) if quota.cgroup_version == 1 else ("{}cpu.max", "max")
    )
    path = "/sys/fs/cgroup/" + file.format(f"{quota.cgroup}/".lstrip("/"))
    lift = f"as root, `echo {none} > {shlex.quote(path)}`"
    if wanted <= quota.cpus:
        advice = f"other processes in the cgroup use up its quota: move them out or, {lift}"
    else:
        options = f"`docker run --cpus={wanted}`, systemd's `CPUQuota={wanted}00%`"
        advice = f"ask for {plural(wanted, 'CPU')} ({options}) or, {lift}"
    return Words(summary, advice, lines)


def _name(processes: list[Neighbour]) -> str:
    """`job 4812 (solver)`, or `gzip (pid 20)`."""
    first = processes[0]
    if first.pid is None:
        return "another user's processes"
    return (
        f"job {first.job_id} ({first.name})"
        if first.job_id
        else f"{first.name} ({_pids(processes)})"
    )


def _pids(processes: list[Neighbour]) -> str:
    pids = sorted(each.pid or 0 for each in processes)
    return f"pid{'s' * (len(pids) > 1)} " + run_list([], map(str, pids))


def _neighbour_line(processes: list[Neighbour]) -> Line:
    first, seconds = processes[0], sum(each.cpu_seconds for each in processes)
    facts = [_name(processes)]
    facts += [_pids(processes)] if first.job_id else []
    facts += [f"of user {first.user}"] if first.user else []
    facts += [f"started by {first.parent_name} (pid {first.parent_pid})"] * bool(first.parent_name)
    return "Beside", f"{', '.join(facts)}: {duration(seconds, exact=False)} on the same CPUs"


def _give_way(waste: CoreContention, pids: str) -> str:
    other, rank = waste.neighbours[0][0], waste.worst
    if other.job_id:
        # Priorities count only within a cgroup, and the scheduler has given it one of its own.
        return f"have {rank.host}'s scheduler keep each job to its own CPUs"
    command = f"`{'sudo ' * (other.user != rank.user)}renice -n 19 -p {pids}`"
    return f"let this job go first on {rank.host}: {command}"


def _contention_advice(waste: CoreContention) -> str:
    started, host = waste.worst.invocation, waste.worst.host
    option = _UNBINDINGS.get((started and started.launcher) or "", "no binding")
    if waste.idle_cpus >= 0.5:
        return f"other CPUs of {host} are idle: bind the job to those, or start it with {option}"
    where = f"CPU {waste.cpus} of {host}" if waste.cpus else host
    pids = " ".join(str(each.pid) for first in waste.neighbours[:1] for each in first if each.pid)
    advice = f"as root, see what runs on {where}: `ps -eo psr,pcpu,pid,user,comm --sort=-pcpu`"
    if has_ended(waste.worst):
        # By now those PIDs may be another's.
        advice = f"next time, keep other work off {where}"
    elif pids:
        advice = f"run the two apart, or {_give_way(waste, pids)}"
    advice += f"; if the node's other CPUs are yours, use {option}" * bool(waste.unused_cpus)
    return f"{advice}; under Slurm, use `sbatch --exclusive`"


@words.register
def _core_contention(waste: CoreContention) -> Words:
    lines = [_queue_line(waste.culprits, waste.run_queue_share)]
    lines += map(_neighbour_line, waste.neighbours[:_LISTED_NEIGHBOURS])
    who = _name(waste.neighbours[0]) if waste.neighbours else "something else"
    if waste.neighbours and (first := waste.neighbours[0][0]).pid and not first.job_id:
        who = f"another program, {who}"
    summary = f"{subject(waste.culprits, 'shares its core', 'share their cores')} with {who}"
    return Words(summary, _contention_advice(waste), lines)
