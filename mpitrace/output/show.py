"""Shows a profile in the form that the user chose.

Each form is imported when it is chosen, which keeps start-up short.
"""

from typing import TextIO

from mpitrace.errors import MpitraceError
from mpitrace.output.progress import progress
from mpitrace.output.streams import results, show_lines, tell, width_of
from mpitrace.profile.model import Profile
from mpitrace.profile.pauses import without_pauses

FORMATS = ("text", "json", "csv", "html", "folded")
TABLES = ("functions", "ranks", "sites", "paths", "hot", "history", "peers")


def show_profile(profile: Profile, format: str = "text", stream: TextIO | None = None) -> None:
    """Writes the report to `stream` (stdout by default), and the profile's warnings to stderr."""
    profile = without_pauses(profile)
    show_warnings(profile)
    with results(stream) as out:
        if format == "json":
            from mpitrace.output.encoding import encode

            out.writelines(encode(profile))
        elif format == "csv":
            from mpitrace.output.spreadsheet import write_csv

            write_csv(profile, out)
        elif format == "folded":
            from mpitrace.output.folded import folded_lines, folded_warnings

            for warning in folded_warnings(profile):
                tell(f"Warning: {warning}")
            out.writelines(folded_lines(profile))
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


def show_table(profile: Profile, name: str, format: str) -> None:
    from mpitrace.output.data_tables import by_column
    from mpitrace.output.encoding import to_json
    from mpitrace.output.spreadsheet import write_csv

    show_warnings(profile)
    if name == "peers" and not any(rank.coverage.has_arguments for _, rank in profile.each_rank()):
        tell("Warning: the peers are unknown, since the job was not traced with --messages.")
    with results() as out:
        if format == "json":
            print(to_json(by_column(profile, name)), file=out)
        else:
            write_csv(profile, out, name)


def show_closing_verdict(profile: Profile, out: TextIO) -> None:
    from mpitrace.analysis.diagnose import diagnose
    from mpitrace.output.verdict import closing_text

    if lines := list(closing_text(diagnose(without_pauses(profile)), width_of(out), out.isatty())):
        show_lines(["", *lines], out)


def show_warnings(profile: Profile) -> None:
    from mpitrace.output.overview import warnings

    for warning in warnings(profile):
        tell(f"Warning: {warning}")


def refuse_gaps(profile: Profile) -> None:
    """For --strict. The report's warnings have named the functions."""
    from mpitrace.output.overview import gaps

    if gaps(profile):
        raise MpitraceError(
            "the profile leaves out some MPI functions, which --strict forbids.",
            "The warning above names them. Without --strict, the rest is reported as usual.",
        )
