"""The report on a window of time, which has only what a history holds."""

from collections.abc import Iterator

from mpitrace.analysis.efficiency import efficiency
from mpitrace.output import overview
from mpitrace.output.text import headed, noted, rank_table
from mpitrace.output.wording import duration, marked, percent
from mpitrace.profile.model import Profile

_PAUSED = ("Paused", "any pause of MPI_Pcontrol in the window is left out")


def window_text(
    profile: Profile, start: float, paused_launches: set[str], width: int
) -> Iterator[str]:
    for index, job in enumerate(profile.jobs):
        history, factors = job.ranks[0].history, efficiency(job.ranks)
        end = start + history[-1].at - history[0].at
        useful = (
            f"{percent(factors.parallel, False)} of the time (load balance "
            f"{percent(factors.load_balance, False)} x communication efficiency "
            f"{percent(factors.communication, False)})"
        )
        yield from [""] * bool(index)
        facts = [
            ("Job", overview.job_title(job)),
            ("Window", f"from {duration(start)} to {duration(end)} after the profile's start"),
            ("Observed", marked(overview.observed(job), False)),
            *[_PAUSED] * (job.launch in paused_launches),
            ("In MPI", overview.mpi_time(job)),
            ("Useful", useful),
        ]
        yield from headed(facts, width)
        yield from (lines := rank_table(job, width, has_calls=False))
        yield from noted(overview.notes(job), lines, width)
