"""The options that the verbs which capture have in common."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import click

from mpitrace.capture.backend import CaptureOptions
from mpitrace.cli._completion import complete_job, complete_pid, parse_pid

Verb = Callable[..., None]

_UNIT_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600}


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


duration_option = click.option(
    "--duration",
    type=parse_duration,
    metavar="T",
    help="Stop after this long: 30, 30s or 5m.",
)

listing_format_option = click.option(
    "--format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    show_default=True,
    help="The form of the result.",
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
    @click.option(
        "--returns",
        type=click.Choice(["auto", "on", "off"], case_sensitive=False),
        default="auto",
        show_default=True,
        help="How BPF times calls. `auto` is safe for any program, and `off` leaves times to stack "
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
        type=parse_pid,
        shell_complete=complete_pid,
        multiple=True,
        metavar="PID",
        help="A rank, or any ancestor such as mpirun, for every rank below it. Repeatable.",
    )
    @click.option(
        "--job",
        metavar="ID",
        shell_complete=complete_job,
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
            from mpitrace.target.finder import Target

            target = Target(pids, job)
        verb(target=target, **others)

    return wrapper
