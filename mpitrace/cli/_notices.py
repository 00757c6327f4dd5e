"""Messages for the user, on stderr."""

import contextlib

import click

from mpitrace.output.wording import printable


def tell(*lines: str) -> None:
    """Each argument stays one line, so that a name in it cannot pose as a message."""
    with contextlib.suppress(OSError):
        click.echo("\n".join(map(printable, lines)), err=True)
