"""The options that several verbs have in common."""

import functools
import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mpitrace.capture.backend import CaptureOptions
from mpitrace.memory import collector_paused
from mpitrace.monitor.metrics import DEFAULT_ADDRESS, Address
from mpitrace.output.show import FORMATS
from mpitrace.text import printable

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Verb = Callable[..., None]

_UNIT_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600}
_MAX_PID = 1 << 22
# A job's user chooses its names, and bash puts a completion on the line without quoting it.
_PLAIN_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+@:-]*")


def _parse_pid(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,7}", text.strip()) or not 0 < int(text) <= _MAX_PID:
        raise ValueError(f"{text!r} is not a process id. `mpitrace ps` lists those of the jobs.")
    return int(text)


def parse_duration(text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}\.?\d*|\.\d+) ?(ms|s|m|h|)", str(text).strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"{text!r} is not a length of time, such as 30, 30s or 5m.")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def parse_overhead(text: str) -> float | None:
    """A percentage as a share, or None for `off`."""
    text = str(text).strip().lower()
    if text == "off":
        return None
    number = text.removesuffix("%").strip()
    percent = float(number) if re.fullmatch(r"\d+\.?\d*|\.\d+", number) else math.nan
    if not 0 < percent <= 100:
        raise ValueError(f"{text!r} is neither `off` nor a percentage above 0, such as 2.")
    return percent / 100


def parse_functions(text: str) -> tuple[str, ...]:
    patterns = tuple(text.replace(",", " ").split())
    if not patterns:
        raise ValueError("give at least one name or pattern, such as MPI_Send,MPI_*reduce.")
    # Functions go by their MPI_ name, whichever alias was called.
    return tuple(re.sub(r"(?i)^PMPI", "MPI", pattern) for pattern in patterns)


def parse_address(text: str) -> Address:
    """`HOST:PORT` or `[IPV6]:PORT`. A port alone is on loopback; `:PORT` is on every address."""
    match = re.fullmatch(r"(?:(?:\[(.+)\]|([^:\[\]]*)):)?([0-9]{1,5})", text.strip())
    if not match or int(match[3]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:10971 or [::1]:10971.")
    default_host = "0.0.0.0" if match[2] == "" else DEFAULT_ADDRESS.host
    return Address(match[1] or match[2] or default_host, int(match[3]))


def choice_option(name: str, choices: Sequence[str], help: str) -> Callable[[Verb], Verb]:
    """The first choice is the default."""
    kind = click.Choice(choices, case_sensitive=False)
    return click.option(name, type=kind, default=choices[0], show_default=True, help=help)


class NamedPath(click.Path):
    """Refuses an empty path, as from an unset variable, which would mean the current folder."""

    def __init__(self) -> None:
        super().__init__(path_type=Path, readable=False)

    def convert(
        self,
        value: str | os.PathLike[str],
        param: click.Parameter | None,
        ctx: click.Context | None,
    ) -> str | bytes | os.PathLike[str]:
        if value == "":
            self.fail(
                "the path is empty. If a variable gives it, check that it is set.", param, ctx
            )
        return super().convert(value, param, ctx)


def path_option(name: str, metavar: str, help: str) -> Callable[[Verb], Verb]:
    """Whoever uses the path says what is wrong with it."""
    return click.option(name, type=NamedPath(), metavar=metavar, help=help)


format_option = choice_option("--format", FORMATS, "The form of the report.")
listing_format_option = choice_option("--format", ["text", "json"], "The form of the result.")

listen_option = click.option(
    "--listen",
    type=parse_address,
    metavar="HOST:PORT",
    help="Where to serve Prometheus metrics; port 0 picks a free one.  "
    f"[default: {DEFAULT_ADDRESS.host}:{DEFAULT_ADDRESS.port}]",
)

strict_option = click.option(
    "--strict",
    is_flag=True,
    help="Exit with status 1, after the result, if the program uses an MPI function that has no "
    "hook, or whose arguments --messages cannot read.",
)

duration_option = click.option(
    "--duration", type=parse_duration, metavar="T", help="Stop after this long: 30, 30s or 5m."
)


def capture_options(verb: Verb) -> Verb:
    """Gives the verb `options`, a CaptureOptions."""

    @click.option(
        "--functions",
        type=parse_functions,
        metavar="GLOBS",
        help="Trace only these, such as 'MPI_Send,MPI_*reduce'.  "
        "[default: all but trivial local calls]",
    )
    @click.option(
        "--overhead",
        type=parse_overhead,
        default="2",
        show_default=True,
        metavar="PERCENT|off",
        help="How much probes may slow a rank. Dearer functions are sampled instead.",
    )
    @choice_option(
        "--returns",
        ["auto", "on", "off"],
        "How BPF times calls. `auto` is safe for any program, and `off` leaves times to stack "
        "samples. `on` uses uretprobes, which kill a job that unwinds or switches stacks in MPI.",
    )
    @click.option(
        "--messages",
        is_flag=True,
        help="Also read each call's arguments, for the sizes of messages and who talks to whom.",
    )
    @functools.wraps(verb)
    def wrapper(
        functions: tuple[str, ...] | None,
        overhead: float | None,
        returns: Any,
        messages: bool,
        **others: Any,
    ) -> None:
        options = CaptureOptions(functions or (), overhead, returns, messages=messages)
        verb(options=options, **others)

    return wrapper


def target_options(verb: Verb) -> Verb:
    """Gives the verb `target`, a Target, or None if no option named one."""

    @click.option(
        "--pid",
        "pids",
        type=_parse_pid,
        shell_complete=_completer("pid"),
        multiple=True,
        metavar="PID",
        help="A rank, or any ancestor such as mpirun, for every rank below it. Repeatable.",
    )
    @click.option(
        "--job",
        metavar="ID",
        shell_complete=_completer("job_id", "launch"),
        help="A job id or launch, as `mpitrace ps` shows them.",
    )
    @click.option("--all", "every", is_flag=True, help="Every MPI job on this node.")
    @functools.wraps(verb)
    def wrapper(pids: tuple[int, ...], job: str | None, every: bool, **others: Any) -> None:
        given = sum(map(bool, (pids, job, every)))
        if given > 1:
            raise click.UsageError("Give only one of --pid, --job and --all.")
        target = None
        if given:
            # Not sooner: around a command, numpy's threads would take the job's signals.
            # Its BLAS is never called, and would start a thread that spins on each of the cores.
            os.environ["OPENBLAS_NUM_THREADS"] = "1"
            with collector_paused(freeze=True):
                from mpitrace.target.finder import Target

            target = Target(pids, job, may_be_array=job != os.environ.get("SLURM_JOB_ID"))
        verb(target=target, **others)

    return wrapper


def _completer(*fields: str) -> Callable[..., list["CompletionItem"]]:
    """Lets a shell offer these fields of the jobs that run on this node."""

    def complete(_: click.Context, __: click.Parameter, start: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        from mpitrace.target.listing import running_jobs

        commands = {
            str(job[field]): job["ranks"][0]["command"]
            for job in running_jobs()
            for field in fields
            if job[field]
        }
        return [
            CompletionItem(word, help=printable(command))
            for word, command in commands.items()
            if word.startswith(start) and _PLAIN_WORD.fullmatch(word)
        ]

    return complete
