"""`mpitrace doctor`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict

import click

from mpitrace.capture.checks import Check, run_checks
from mpitrace.cli._options import listing_format_option
from mpitrace.output.streams import results, show_lines, width_of
from mpitrace.output.text import wrapped
from mpitrace.text import printable

_INDENT = 18


@click.command("doctor", short_help="Check what works on this node.")
@listing_format_option
def command(format: str) -> None:
    """Check what works on this node, and say how to mend the rest.

    The exit status is 1 if a running job can be neither probed nor sampled.

    \b
    Example:
      sudo mpitrace doctor
    """
    checks = list(run_checks())
    passed = {check.name for check in checks if check.ok}
    backends = {
        "bpf": "probes" in passed,
        "native": "shm" in passed,
        "sample": "libdw" in passed and not passed.isdisjoint({"perf", "ptrace"}),
    }
    with results() as out:
        if format == "json":
            document = {"format_version": 1, "backends": backends, "checks": [*map(asdict, checks)]}
            click.echo(json.dumps(document, indent=2), out)
        else:
            show_lines(_lines(checks, backends, width_of(out)), out)
    if not backends["bpf"] and not backends["sample"]:
        sys.exit(1)


def _lines(checks: list[Check], backends: dict[str, bool], width: int) -> Iterator[str]:
    for check in checks:
        mark = click.style("ok  ", fg="green") if check.ok else click.style("FAIL", fg="red")
        first, *rest = [
            line
            for sentence in (check.detail, *filter(None, [check.remedy]))
            for line in wrapped(printable(sentence), max(width - _INDENT, 10))
        ]
        yield f"{mark}  {check.name:<10}  {first}"
        yield from (" " * _INDENT + line for line in rest)
    working = [name for name, works in backends.items() if works]
    yield ""
    yield from wrapped(f"Backends that work here: {', '.join(working) or 'none'}.", width)
