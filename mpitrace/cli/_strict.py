"""`--strict`: a profile that may lack calls or bytes is an error, and not only a warning."""

import click

from mpitrace.errors import MpitraceError
from mpitrace.profile.model import Profile

strict_option = click.option(
    "--strict",
    is_flag=True,
    help="Exit with status 1, after the result, if the program uses an MPI function that has no "
    "hook, or whose arguments --messages cannot read.",
)


def refuse_gaps(profile: Profile) -> None:
    """The report's warnings have named the functions."""
    # Not sooner: `run` must not wait for the outputs to load before it starts the job.
    from mpitrace.output.overview import gaps

    if gaps(profile):
        raise MpitraceError(
            "the profile leaves out some MPI functions, which --strict forbids.",
            "The warning above names them. Without --strict, the rest is reported as usual.",
        )
