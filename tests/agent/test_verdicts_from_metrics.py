"""What `diagnose --prometheus` makes of scrapes that lie far apart, and of ranks that have ended.

The series are made up, since real ones of this kind take minutes.
"""

import re

import pytest

from mpitrace.analysis.diagnose import diagnose
from mpitrace.cluster.prometheus import read_job
from mpitrace.cluster.query import PrometheusApi, Series
from mpitrace.errors import MpitraceError

NOW = 1_800_000_000.0
AGE = 3600


@pytest.fixture
def stored(monkeypatch):
    """By metric, the series that Prometheus answers with."""
    stored = {}
    monkeypatch.setattr(
        PrometheusApi,
        "query",
        lambda _, expression, at=None: stored.get(re.search(r"mpitrace_(\w+)", expression)[1], []),
    )
    return stored


def add_rank(stored, rank, *, scraped_ago=0, scrapes=10, waited=None, died_ago=None, timed=True):
    """A rank on a node of its own, which is scraped every 30 s."""
    labels = {"job_id": "7", "launch": "7.0", "instance": f"n{rank}", "rank": str(rank)}
    times = [NOW - scraped_ago - 30 * n for n in reversed(range(scrapes))]

    def gauge(name, value, **more):
        stored.setdefault(name, []).append(Series(labels | more, value=(NOW, value)))

    for kind, share in (("observed", 1), ("mpi", 0.05 * timed), ("unobserved", 0)):
        values = [(at, share * (AGE + min(at - NOW, -(died_ago or 0)))) for at in times]
        stored.setdefault(f"rank_{kind}_seconds_total", []).append(Series(labels, values))
    gauge("rank_info", 1, pid="11")
    gauge("job_size", 2)
    if timed:
        gauge("rank_estimated", 1)
    if died_ago:
        gauge("rank_ended", 1, state="died")
    else:
        gauge("rank_stalled_seconds", waited or 0)
    if waited:
        gauge("rank_current_call_seconds", waited, function="MPI_Recv")


def judged():
    [result] = diagnose(read_job("http://127.0.0.1:1", "7", 300)).jobs
    return result


@pytest.mark.parametrize(("waited", "is_hung"), [(15, False), (60, True)])
def test_waits_are_a_deadlock_only_if_they_were_at_the_same_time(stored, waited, is_hung):
    add_rank(stored, 0, waited=waited)
    add_rank(stored, 1, waited=waited, scraped_ago=20)
    assert (judged().verdict == "hung") == is_hung


def test_a_rank_that_died_is_the_culprit(stored):
    add_rank(stored, 0, waited=100)
    add_rank(stored, 1, died_ago=100)
    result = judged()
    [finding] = result.findings
    assert (result.verdict, finding.kind, finding.culprit_numbers) == ("hung", "dead_rank", [1])
    assert result.job.ranks[1].ended_at == NOW - 100


def test_a_rank_that_died_before_the_window_is_the_culprit(stored):
    add_rank(stored, 0, waited=1000)
    add_rank(stored, 1, died_ago=1000)
    assert [finding.kind for finding in judged().findings] == ["dead_rank"]


def test_a_counter_that_stands_still_because_it_is_unknown_is_no_zero(stored):
    for rank in (0, 1):
        add_rank(stored, rank, timed=False)
    result = judged()
    assert [rank.mpi_seconds for rank in result.job.ranks] == [None, None]
    assert result.verdict == "inconclusive"


@pytest.mark.parametrize(("functions", "verdict"), [("all", "healthy"), ("chosen", "inconclusive")])
def test_a_job_is_not_called_healthy_from_some_of_its_functions(stored, functions, verdict):
    for rank in (0, 1):
        add_rank(stored, rank)
    stored["agent_info"] = [Series({"instance": f"n{n}", "functions": functions}) for n in (0, 1)]
    assert judged().verdict == verdict


def test_a_window_with_one_scrape_is_refused(stored):
    for rank in (0, 1):
        add_rank(stored, rank, waited=2, scrapes=1)
    with pytest.raises(MpitraceError, match="two scrapes"):
        judged()
