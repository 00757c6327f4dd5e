"""`mpitrace agent`."""

import contextlib
import math
import os
import re
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from mpitrace.capture.backend import CaptureOptions
from mpitrace.cli._config import AGENT_CONFIG, DEFAULT_SPOOL, LIST_METAVAR, read_defaults
from mpitrace.cli._options import (
    NamedPath,
    Verb,
    parse_address,
    parse_duration,
    parse_functions,
    parse_overhead,
)
from mpitrace.monitor.metrics import DEFAULT_ADDRESS, Address, bind
from mpitrace.monitor.signals import stop_signals
from mpitrace.output.streams import tell

DEFAULT_MAX_SERIES = 2000


def _parse_patterns(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def _parse_functions(text: str) -> tuple[str, ...]:
    patterns = parse_functions(text) if text.strip() else ()
    # No job is at hand to check them against, and with no match every job would seem idle.
    for pattern in patterns:
        if not re.match(r"(?i)MPI|[*?[]", pattern):
            raise ValueError(f"{pattern!r} matches no function: their names start with MPI_.")
    return patterns


def _parse_commands(text: str) -> tuple[str, ...]:
    if "/" in text:
        raise ValueError("name each program without its folder, as in 'lmp*,wrf'.")
    return _parse_patterns(text)


def _parse_stall_time(text: str) -> float:
    return math.inf if text.strip().lower() == "off" else parse_duration(text)


def _parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmgt])(?:i?b)?", text.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"{text!r} is not a size with a unit, such as 500M or 2G.")
    return int(float(match[1]) * 1024 ** ("kmgt".index(match[2]) + 1))


def _parse_path(text: str) -> Path | None:
    if text.strip().lower() == "on" or "\0" in text:
        raise ValueError("give a path, or `off`.")
    # Path's own method raises for a user that it does not know.
    return None if text.strip().lower() in ("", "off") else Path(os.path.expanduser(text))


def _parse_textfile(text: str) -> Path | None:
    path = _parse_path(text)
    if path and path.suffix != ".prom":
        raise ValueError(f"{text!r} does not end in .prom, so node_exporter would not read it.")
    return path


def _load_config(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path or os.path.lexists(AGENT_CONFIG):
        ctx.default_map = read_defaults(ctx, path or AGENT_CONFIG)


def _setting(name: str, kind: Any, metavar: str, help: str, **more: Any) -> Callable[[Verb], Verb]:
    """An option that is also a variable and a key of the configuration file."""
    return click.option(
        f"--{name}",
        type=kind,
        metavar=metavar,
        help=help,
        envvar=f"MPITRACE_{name.upper().replace('-', '_')}",
        show_envvar=True,
        show_default=True,
        **more,
    )


@click.command("agent", short_help="Trace every job on this node, as a service.")
@_setting(
    "config",
    NamedPath(),
    "FILE",
    f"The settings, in TOML. Without this, {AGENT_CONFIG} is read if it exists.",
    is_eager=True,
    expose_value=False,
    callback=_load_config,
)
@_setting(
    "listen",
    parse_address,
    "HOST:PORT",
    "Where to serve /metrics and /healthz. Without this or --textfile, "
    f"{DEFAULT_ADDRESS.host}:{DEFAULT_ADDRESS.port}.",
)
@_setting("textfile", _parse_textfile, "FILE", "Write the metrics here, for node_exporter.")
@_setting("tls-certificate", _parse_path, "FILE", "Serve HTTPS with this PEM certificate.")
@_setting("tls-key", _parse_path, "FILE", "Its key, unless the same file holds it.")
@_setting("tls-client-ca", _parse_path, "FILE", "Serve only clients that this authority signed.")
@_setting("users", _parse_patterns, LIST_METAVAR, "Trace only these users, by name or number.")
@_setting("exclude-users", _parse_patterns, LIST_METAVAR, "Leave these users alone.")
@_setting(
    "commands", _parse_commands, LIST_METAVAR, "Trace only these programs, such as 'lmp*,wrf'."
)
@_setting("exclude-commands", _parse_commands, LIST_METAVAR, "Leave these programs alone.")
@_setting("allow-opt-out", bool, "on|off", "Skip jobs with MPITRACE_OPT_OUT=1.", default="on")
@_setting("functions", _parse_functions, LIST_METAVAR, "Trace only these, such as 'MPI_*reduce'.")
@_setting("overhead", parse_overhead, "PERCENT|off", "How much a rank may be slowed.", default="2")
@_setting(
    "returns",
    click.Choice(["auto", "on", "off"], case_sensitive=False),
    "auto|on|off",
    "`auto` also probes returns, for exact times and latencies, and is safe for any program. `on` "
    "uses uretprobes, which kill a job that unwinds or switches stacks in MPI.",
    default="off",
)
@_setting(
    "messages",
    bool,
    "on|off",
    "Also read each call's arguments, for the sizes of messages and who talks to whom.",
    default="off",
)
@_setting(
    "sample-rate",
    click.IntRange(1, 100_000),
    "N",
    "The most stack samples a second, over all ranks.",
    default=250,
)
@_setting("rank-functions", bool, "on|off", "Export each rank's functions too.", default="off")
@_setting(
    "max-series",
    click.IntRange(100),
    "N",
    "Past this many series, the least significant functions are summed into `other`.",
    default=DEFAULT_MAX_SERIES,
)
@_setting("keep-finished", parse_duration, "T", "How long a finished job is served.", default="1m")
@_setting(
    "stall-time",
    _parse_stall_time,
    "T|off",
    "After how long without progress a job's stacks are read, once.",
    default="10s",
)
@_setting(
    "spool",
    _parse_path,
    "DIR|off",
    "Where the profiles of running and finished jobs are saved. %h is the node's name.",
    default=str(DEFAULT_SPOOL),
)
@_setting("spool-size", _parse_size, "SIZE", "The oldest are removed past this.", default="256M")
def command(
    listen: Address | None,
    textfile: Path | None,
    tls_certificate: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    spool: Path | None,
    spool_size: int,
    functions: tuple[str, ...] | None,
    overhead: float | None,
    returns: Any,
    messages: bool,
    sample_rate: int,
    allow_opt_out: bool,
    rank_functions: bool,
    max_series: int,
    keep_finished: float,
    stall_time: float,
    **patterns: tuple[str, ...] | None,
) -> None:
    """Trace every MPI job on this node, and serve Prometheus metrics.

    Each option is also a key of the configuration file, with _ for -. A flag overrides a
    variable, and a variable the file. Stopping or restarting the agent harms no job.

    \b
    Examples:
      sudo mpitrace agent --listen :10971
      sudo mpitrace agent --textfile /var/lib/prometheus/node-exporter/mpitrace.prom
    """
    from mpitrace.agent.endpoint import AgentServer, tls_context
    from mpitrace.agent.history import HOST_PATTERN
    from mpitrace.agent.selection import Selection
    from mpitrace.agent.service import Agent
    from mpitrace.agent.spool import open_spool
    from mpitrace.agent.textfile import open_textfile

    if (tls_key or tls_client_ca) and not tls_certificate:
        raise click.UsageError("--tls-key and --tls-client-ca need --tls-certificate.")
    tls = tls_context(tls_certificate, tls_key, tls_client_ca) if tls_certificate else None
    filters = {name: value or () for name, value in patterns.items()}
    selection = Selection(allow_opt_out=allow_opt_out, **filters)
    options = CaptureOptions(
        functions or (),
        overhead,
        returns,
        sample_rate,
        live_sites=False,
        messages=messages,
        names_other_users=False,
    )
    if spool:
        spool = Path(str(spool).replace(HOST_PATTERN, socket.gethostname()))
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(stop_signals())
        profiles = stack.enter_context(open_spool(spool, spool_size)) if spool else None
        agent = Agent(
            selection, options, profiles, rank_functions, max_series, keep_finished, stall_time
        )
        stack.callback(agent.close)
        if listen or not textfile:
            make = partial(AgentServer, collector=agent, problem=agent.problem, tls=tls)
            remedy = "If no other agent runs here, choose another address with --listen HOST:PORT."
            stack.enter_context(bind(make, listen, remedy).serving())
        write_textfile = stack.enter_context(open_textfile(textfile, agent)) if textfile else None
        agent.prepare()
        tell("Tracing MPI jobs as they start.")
        agent.run(stop, write_textfile)
