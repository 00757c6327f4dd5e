"""The options and wiring of the verbs that show or serve a profile."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple, TextIO

import click

from mpitrace.cli._notices import tell
from mpitrace.cli._progress import progress
from mpitrace.cli._streams import discard_writes
from mpitrace.errors import MpitraceError
from mpitrace.profile.model import Profile

FORMATS = ("text", "json", "csv", "html")

_WIDTH_OF_A_PIPE = 120


class Address(NamedTuple):
    host: str
    port: int


DEFAULT_ADDRESS = Address("127.0.0.1", 10971)


def parse_address(text: str) -> Address:
    """`HOST:PORT` or `[IPV6]:PORT`. A port alone is on loopback; `:PORT` is on every address."""
    match = re.fullmatch(r"(?:(?:\[(.+)\]|([^:\[\]]*)):)?([0-9]{1,5})", text.strip())
    if not match or int(match[3]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:10971 or [::1]:10971.")
    default_host = "0.0.0.0" if match[2] == "" else DEFAULT_ADDRESS.host
    return Address(match[1] or match[2] or default_host, int(match[3]))


format_option = click.option(
    "--format",
    type=click.Choice(FORMATS, case_sensitive=False),
    default="text",
    show_default=True,
    help="The form of the report.",
)

listen_option = click.option(
    "--listen",
    type=parse_address,
    metavar="HOST:PORT",
    help="Where to serve Prometheus metrics; port 0 picks a free one.  "
    f"[default: {DEFAULT_ADDRESS.host}:{DEFAULT_ADDRESS.port}]",
)


def show_profile(profile: Profile, format: str = "text", stream: TextIO | None = None) -> None:
    """Writes the report to `stream` (stdout by default), and the profile's warnings to stderr."""
    show_warnings(profile)
    # Each output is imported when it is chosen, which keeps start-up short.
    with results(stream) as out:
        if format == "json":
            from mpitrace.output.encoding import encode

            out.writelines(encode(profile))
        elif format == "csv":
            from mpitrace.output.spreadsheet import write_csv

            write_csv(profile, out)
        elif format == "html":
            from mpitrace.analysis.diagnose import diagnose
            from mpitrace.output.html.page import render

            with progress("Drawing the page"):
                page = render(profile, diagnose(profile))
            print(page, file=out)
        else:
            from mpitrace.output.text import report

            with progress("Adding up the ranks"):
                lines = list(report(profile, width_of(out)))
            show_lines(lines, out)


def show_warnings(profile: Profile) -> None:
    from mpitrace.output.overview import warnings

    for warning in warnings(profile):
        tell(f"Warning: {warning}")


def show_lines(lines: Iterable[str], stream: TextIO) -> None:
    """Keeps the lines' styles only on a terminal that wants them."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    click.echo("\n".join(lines), stream, color=False if plain else None)


def width_of(stream: TextIO) -> int:
    if stream.isatty() and "COLUMNS" not in os.environ:
        return os.get_terminal_size(stream.fileno()).columns or _WIDTH_OF_A_PIPE
    return shutil.get_terminal_size((_WIDTH_OF_A_PIPE, 0)).columns


@contextmanager
def results(stream: TextIO | None = None) -> Iterator[TextIO]:
    """The stream for a result. A reader that leaves early, such as `head`, is not an error."""
    out = stream or sys.stdout
    try:
        yield out
        out.flush()
    except BrokenPipeError:
        discard_writes(out.fileno())


@contextmanager
def metrics_server(listen: Address | None, snapshot: Callable[[], Profile]) -> Iterator[None]:
    """Serves the latest profile. `snapshot` is called on another thread, once for each scrape."""
    from mpitrace.output.prometheus import ProfileCollector
    from mpitrace.output.server import MetricsServer

    host, port = listen or DEFAULT_ADDRESS
    server = None
    try:
        server = MetricsServer(host, port, ProfileCollector(snapshot))
        tell(f"Serving metrics at {server.url}")
    except (OSError, UnicodeError) as error:
        cause = f"cannot serve metrics on {host}:{port}: {getattr(error, 'strerror', error)}."
        remedy = "Choose another address with --listen HOST:PORT; port 0 picks a free one."
        if listen:
            raise MpitraceError(cause, remedy) from None
        tell(f"Warning: {cause} Going on without them.", remedy)
    with server.serving() if server else nullcontext():
        yield
