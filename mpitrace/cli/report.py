"""`mpitrace report`"""

import click

from mpitrace.cli._output import format_option, show_profile
from mpitrace.profile.file import load


@click.command()
@click.argument("profiles", metavar="PROFILE...", nargs=-1, required=True, type=click.Path())
@format_option
def command(profiles: tuple[str, ...], format: str) -> None:
    """Show saved profiles, merged into one.

    A PROFILE is a file from `attach --output`, or a folder from `run`.

    \b
    Examples:
      mpitrace report job.json
      mpitrace report node1.json node2.json --format csv > job.csv
    """
    show_profile(load(profiles), format)
