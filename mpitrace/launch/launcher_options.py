"""How many of the following words an option takes, from the manuals of the launchers.

Options that take only a number are left out, since a number is never taken for a program.
"""

import re
from collections.abc import Sequence

from mpitrace.target.launchers import launcher_called

# Open MPI 4 and 5 and the Hydra of MPICH and Intel MPI, which all go by the same names.
_MPIRUN_PAIR = re.compile(r"\w*mca|g?env|(ap|pre)pend-env")
_MPIRUN_VALUE = re.compile(
    r"(map|rank)-by|bind-to|binding|membind|cpu-(bind|list|set)|ppr|rankmap|topolib|order-nodes"
    r"|[Hf]|(add-|default-)?host(s|file|list|s-group)?|machine(s|file|list)?|localhost|iface"
    r"|[rc]f|(rank|carto|config|gtool|xml-)file|app|am|tune|preload-files"
    r"|g?wdir|wd|g?path|(app-)?(pmix-)?prefix|tmpdir|x|(un)?set-env|g?env(list|excl)"
    r"|(launcher|bootstrap)(-exec(-args)?)?|launch-agent|r|rmk|demux|pmi-connect|nameserver"
    r"|output(-filename|-directory)?|(out|err)file(-pattern)?|prepend-pattern|stdin|xterm|display"
    r"|report-(pid|uri|events)|hnp|ompi-server|personality|pset|runtime-options|forward-signals"
    r"|debugger|gtool|gdb-args|gpu-support|gpus-per-proc|memory-alloc-kinds|usize"
)
# srun reads its options with getopt_long. An optional value is never a word of its own.
_SRUN_LETTERS = "ABCDGJLMNSTWbcdeimnopqrtwx"
_SRUN_OPTIONAL_LETTERS = "IKk"
_SRUN_VALUE = re.findall(
    r"\S+",
    """accel-bind account acctg-freq bb bbf bcast-exclude begin chdir cluster-constraint clusters
    comment constraint container container-id cpu-bind cpu-freq deadline dependency distribution
    epilog error exclude export extra gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket
    gpus-per-task gres gres-flags hint input job-name licenses mail-type mail-user mcs-label
    mem-bind mpi network nodefile nodelist open-mode output partition power prefer priority profile
    prolog qos reservation signal slurmd-debug task-epilog task-prolog uid gid wckey""",
)
_MPIRUN_RSH_VALUE = re.findall(
    r"\S+", "np ppn hostfile machinefile config launcher sg spawnfile dpmspawn sparehosts"
)
# env, time and timeout.
_PREFIX_VALUE = "[ofuCs]|output|format|unset|chdir|signal"


def value_count(reader: str, option: str, following: str) -> int | None:
    """None for an option that is not listed: most such take none."""
    name, syntax = option.lstrip("-"), syntax_of(reader)
    if not name or "=" in name:
        # Hydra also accepts -genv=NAME VALUE.
        return int(bool(re.fullmatch(r"g?env=[^=]*", name)) and syntax == "mpirun")
    if syntax == "srun":
        return _srun_value_count(option)
    if syntax != "mpirun":
        launcher = launcher_called(reader)
        pattern = launcher.value_options if launcher else _PREFIX_VALUE
        return 1 if re.fullmatch(pattern, name) else None
    if _MPIRUN_PAIR.fullmatch(name):
        return 1 if name.endswith(("env", "genv")) and "=" in following else 2
    # Intel MPI's -s has a value, and Open MPI's has none.
    return 1 if _MPIRUN_VALUE.fullmatch(name) or (name, following) == ("s", "all") else None


def syntax_of(reader: str) -> str | None:
    launcher = launcher_called(reader)
    return launcher.syntax if launcher else None


def is_srun(reader: str) -> bool:
    return syntax_of(reader) == "srun"


def mpirun_rsh_program(arguments: Sequence[str]) -> int:
    """The program's place, after the options, any hosts, and any NAME=value words."""
    at, given = 0, {}
    while at < len(arguments) and arguments[at].startswith("-"):
        name, equals, value = arguments[at].lstrip("-").partition("=")
        at += 1
        # A name may be cut short. -dpm is whole, though, and has no value.
        whole = next((each for each in _MPIRUN_RSH_VALUE if each.startswith(name)), None)
        if whole and name not in ("", "dpm"):
            given[whole] = value if equals else "".join(arguments[at : at + 1])
            at += not equals
    if "config" in given:
        return len(arguments)
    ranks = int(given["np"]) if re.fullmatch("[0-9]{1,9}", given.get("np", "")) else 0
    # As it decides itself whether the next words are a host for each rank.
    may_list_hosts = given.keys().isdisjoint(("hostfile", "machinefile", "ppn"))
    if may_list_hosts and at + ranks < len(arguments) and "=" not in arguments[at]:
        at += ranks
    while at < len(arguments) and "=" in arguments[at]:
        at += 1
    return min(at, len(arguments))


def _srun_value_count(option: str) -> int | None:
    if option.startswith("--"):
        # A name may be cut short. --bcast is whole, though, and its value is optional.
        is_listed = any(name.startswith(option[2:]) for name in _SRUN_VALUE)
        return 1 if is_listed and option != "--bcast" else None
    for place, letter in enumerate(option[1:], 2):
        if letter in _SRUN_LETTERS + _SRUN_OPTIONAL_LETTERS:
            return int(letter in _SRUN_LETTERS and place == len(option))
    return 0
