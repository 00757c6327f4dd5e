"""Fills in the page's template."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import jinja2

from mpitrace.analysis import totals, traffic
from mpitrace.analysis.efficiency import ACCEPTABLE_EFFICIENCY
from mpitrace.analysis.result import Diagnosis, JobDiagnosis
from mpitrace.output import messages, overview, wording
from mpitrace.output.html import charts, message_charts
from mpitrace.output.verdict import headline, verdict_lines
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS, function_class
from mpitrace.profile.model import Job, Profile

_HISTOGRAMS = 10
_SITES = 200
_HOT_FUNCTIONS = 10


@dataclass(frozen=True, slots=True)
class _Section:
    """What the page shows of one job."""

    job: Job
    diagnosis: JobDiagnosis | None
    facts: list[tuple[str, str]]
    observed: float
    ranks: charts.RankChart
    functions: list[totals.FunctionTotal]
    histograms: list[charts.Histogram]
    sites: list[totals.SiteTotal]
    hot_functions: list[totals.HotTotal]
    data: message_charts.Data | None


def render(profile: Profile, diagnosis: Diagnosis) -> str:
    """Plain ASCII, so that it is the same page whatever the locale's encoding."""
    sections = [_section(result.job, result) for result in diagnosis.jobs]
    sections += [_section(job, None) for job in profile.jobs if not job.ranks]
    assets = files(__package__)
    script = (assets / "sort.js").read_text()
    page = (
        _environment()
        .get_template("page.html.jinja")
        .render(
            sections=sections,
            warnings=overview.warnings(profile),
            style=(assets / "page.css").read_text(),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _section(job: Job, diagnosis: JobDiagnosis | None) -> _Section:
    functions = totals.function_totals(job)
    volumes = traffic.function_volumes(job.ranks)
    busiest = [each.name for each in functions if each.name not in LIFECYCLE_FUNCTIONS]
    return _Section(
        job,
        diagnosis,
        overview.facts(job, functions, volumes),
        sum(rank.observed_seconds for rank in job.ranks),
        charts.rank_chart(job),
        functions,
        charts.histograms(job, busiest[:_HISTOGRAMS]),
        totals.site_totals(job),
        totals.hot_totals(job)[:_HOT_FUNCTIONS],
        message_charts.data(job, volumes) if traffic.has_messages(job.ranks) else None,
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.globals.update(
        say=wording,
        overview=overview,
        messages=messages,
        headline=headline,
        verdict_lines=verdict_lines,
        ACCEPTABLE_EFFICIENCY=ACCEPTABLE_EFFICIENCY,
        ratio=totals.ratio,
        mpi_share=totals.mpi_share,
        function_class=function_class,
        LIFECYCLE_FUNCTIONS=LIFECYCLE_FUNCTIONS,
        TIME_KINDS=charts.TIME_KINDS,
        MOST_SITES=_SITES,
    )
    return environment


def _printable(value: object) -> object:
    """Markup, such as a macro's result, is a subclass of str and passes as it is."""
    return wording.printable(value) if type(value) is str else value
