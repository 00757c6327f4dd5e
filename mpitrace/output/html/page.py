"""Fills in the page's template."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from types import SimpleNamespace

import jinja2

from mpitrace.analysis import totals, traffic
from mpitrace.analysis.arrivals import split_collectives
from mpitrace.analysis.comparison import Comparison
from mpitrace.analysis.efficiency import ACCEPTABLE_EFFICIENCY
from mpitrace.analysis.gate import Gate
from mpitrace.analysis.path_changes import ChangeTree
from mpitrace.analysis.result import Diagnosis, JobDiagnosis
from mpitrace.analysis.scaling import Scaling
from mpitrace.analysis.sites import hot_totals, site_totals
from mpitrace.analysis.stack_tree import has_stacks, stack_tree
from mpitrace.analysis.waste.load_imbalance import Imbalance
from mpitrace.output import (
    arrivals,
    call_tree,
    comparison,
    messages,
    overview,
    places,
    scaling,
    wording,
)
from mpitrace.output import stack_tree as stack_words
from mpitrace.output.html import charts, flame, wait_graph
from mpitrace.output.html.scaling import plots
from mpitrace.output.verdict import headline, verdict_lines
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS, function_class
from mpitrace.profile.model import Job, Profile

_HISTOGRAMS = 10
_SITES = 200
_HOT_FUNCTIONS = 10
# In characters.
_TABLE_WIDTH = 130


def render(profile: Profile, diagnosis: Diagnosis) -> str:
    sections = [_section(result.job, result) for result in diagnosis.jobs]
    sections += [_section(job, None) for job in profile.jobs if not job.ranks]
    return _page("page.html.jinja", sections=sections, warnings=overview.warnings(profile))


def render_comparison(changes: Comparison, gate: Gate | None = None) -> str:
    # Parts of runs compare only in share.
    stretch = totals.ratio(changes.current.observed_seconds, changes.baseline.observed_seconds)
    stretch = 1.0 if changes.has_whole_runs or stretch is None else stretch
    return _page(
        "comparison.html.jinja",
        titles=comparison.titles(changes, gate),
        notes=comparison.remarks(changes),
        tables=comparison.tables(changes, _TABLE_WIDTH),
        flames=flame.of_changes(ChangeTree(changes.paths, stretch)),
        is_stretched=stretch != 1.0,
    )


def render_scaling(study: Scaling) -> str:
    return _page(
        "scaling.html.jinja",
        titles=scaling.titles(study),
        notes=scaling.remarks(study),
        tables=scaling.tables(study),
        plots=plots(study),
    )


def _page(template: str, **content: object) -> str:
    """Plain ASCII, so that it is the same page whatever the locale's encoding."""
    assets = files(__package__)
    script = "".join((assets / name).read_text() for name in ("sort.js", "flame.js"))
    page = (
        _environment()
        .get_template(template)
        .render(
            **content,
            style=(assets / "page.css").read_text(),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _section(job: Job, diagnosis: JobDiagnosis | None) -> SimpleNamespace:
    """What the page shows of one job."""
    functions = totals.function_totals(job)
    volumes = traffic.function_volumes(job.ranks)
    busiest = [each.name for each in functions if each.name not in LIFECYCLE_FUNCTIONS]
    is_said = diagnosis and any(isinstance(each, Imbalance) for each in diagnosis.findings[:1])
    sites, hot = site_totals(job.ranks), hot_totals(job.ranks)[:_HOT_FUNCTIONS]
    shown = [each.place for each in sites[:_SITES]] + [each.place for each in hot]
    facts = overview.facts(job, functions, volumes) + ([] if is_said else call_tree.busiest(job))
    split = split_collectives(job.ranks)
    return SimpleNamespace(
        job=job,
        notes=overview.notes(job) + places.missing_lines(shown),
        diagnosis=diagnosis,
        facts=facts + arrivals.facts(split, facts),
        split=split,
        waits=wait_graph.of_verdict(diagnosis),
        stacks=stack_tree(job) if has_stacks(job) else None,
        flames=flame.of_job(job),
        observed=sum(rank.observed_seconds for rank in job.ranks),
        ranks=charts.rank_chart(job),
        functions=functions,
        histograms=charts.histograms(job, busiest[:_HISTOGRAMS]),
        extrapolated=charts.extrapolated(job),
        sites=sites,
        hot_functions=hot,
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
        places=places,
        arrivals=arrivals,
        overview=overview,
        messages=messages,
        stack_tree=stack_words,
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
