"""Shows what only `report` gives: a comparison, a scaling study, or a window of time.

Each form is imported when it is chosen, which keeps start-up short.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from mpitrace.output.show import show_warnings
from mpitrace.output.streams import results, show_lines, width_of
from mpitrace.profile.model import Profile

if TYPE_CHECKING:
    from mpitrace.analysis.comparison import Comparison
    from mpitrace.analysis.gate import Gate
    from mpitrace.analysis.scaling import Scaling


def show_comparison(comparison: Comparison, gate: Gate | None, format: str) -> None:
    from mpitrace.output.comparison import comparison_json, comparison_text

    with results() as out:
        if format == "json":
            print(comparison_json(comparison, gate), file=out)
        elif format == "html":
            from mpitrace.output.html.page import render_comparison

            print(render_comparison(comparison, gate), file=out)
        else:
            show_lines(comparison_text(comparison, width_of(out), gate), out)


def show_scaling(study: Scaling, format: str) -> None:
    from mpitrace.output.scaling import scaling_json, scaling_text, write_scaling_csv

    with results() as out:
        if format == "json":
            print(scaling_json(study), file=out)
        elif format == "csv":
            write_scaling_csv(study, out)
        elif format == "html":
            from mpitrace.output.html.page import render_scaling

            print(render_scaling(study), file=out)
        else:
            show_lines(scaling_text(study, width_of(out)), out)


def show_window(profile: Profile, start: float, paused_launches: set[str]) -> None:
    from mpitrace.output.window import window_text

    show_warnings(profile)
    with results() as out:
        show_lines(window_text(profile, start, paused_launches, width_of(out)), out)
