"""Fills in the page's template."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from types import SimpleNamespace

import jinja2

from mpitrace.analysis import totals, traffic
from mpitrace.analysis.efficiency import ACCEPTABLE_EFFICIENCY
from mpitrace.analysis.result import Diagnosis, JobDiagnosis
from mpitrace.output import messages, overview, wording
from mpitrace.output.html import charts
from mpitrace.output.verdict import headline, verdict_lines
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS, function_class
from mpitrace.profile.model import Job, Profile

_HISTOGRAMS = 10
_SITES = 200
_HOT_FUNCTIONS = 10


def render(profile: Profile, diagnosis: Diagnosis) -> str:
    """Plain ASCII, so that it is the same page whatever the locale's encoding."""
    sections = [_section(result.job, result) for result in diagnosis.jobs]
    sections += [_section(job, None) for job in profile.jobs if not job.ranks]
    assets = files(__package__)
    script = (assets / "sort.js").read_text()
    template = _environment().get_template("page.html.jinja")
    page = template.render(
        sections=sections,
        warnings=overview.warnings(profile),
        style=(assets / "page.css").read_text(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _section(job: Job, diagnosis: JobDiagnosis | None) -> SimpleNamespace:
    """What the page shows of one job."""
    functions = totals.function_totals(job)
    volumes = traffic.function_volumes(job.ranks)
    busiest = [each.name for each in functions if each.name not in LIFECYCLE_FUNCTIONS]
    return SimpleNamespace(
        job=job,
        diagnosis=diagnosis,
        facts=overview.facts(job, functions, volumes),
        observed=sum(rank.observed_seconds for rank in job.ranks),
        ranks=charts.rank_chart(job),
        functions=functions,
        histograms=charts.histograms(job, busiest[:_HISTOGRAMS]),
        sites=totals.site_totals(job),
        hot_functions=totals.hot_totals(job)[:_HOT_FUNCTIONS],
        data=charts.messages(job, volumes) if traffic.has_messages(job.ranks) else None,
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
