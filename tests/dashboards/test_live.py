"""The shipped dashboards and rules, on real jobs that span two nodes."""

import math

from pytest import approx

from support.grafana import DASHBOARDS, panels, query_variables, transformation
from support.product import mpitrace_command

JOB_ID = "48+1.a:b\"c'd\\e(é|ƒ)[${x}`"
JOB_LABEL = "48+1.a:b\"c'd\\e(é|ƒ)[\\x24{x}\\x60"


def needs_timed_calls(panel):
    return "Needs timed calls" in panel["description"]


def needs_messages(panel):
    return "`--messages`" in panel["description"]


def needs_hooks(panel):
    return needs_timed_calls(panel) or needs_messages(panel)


def is_always_filled(panel):
    # test_rules.py fills these two.
    is_for_trouble = panel["title"] in ("Slow jobs, by cause", "Jobs short of memory")
    return not (needs_hooks(panel) or is_for_trouble)


def test_a_job_that_works_then_waits_for_one_rank_then_deadlocks(site, mpitrace):
    job = site.start_job(JOB_ID)
    assert site.chosen["job_id"] == JOB_LABEL
    job.advance_to("serial", count=1)
    site.eventually(lambda: check_headlines_of_the_serial_phase(site))
    site.eventually(lambda: check_stall(site, level=1, jobs=0))
    site.eventually(lambda: check_variables(site))
    site.eventually(lambda: check_queries(site, is_always_filled))
    for panel in filter(needs_hooks, panels(DASHBOARDS["job"])):
        assert site.view().lines(panel) == {}
    # Past the time at which a deadlock would have paged.
    site.prometheus.wait_for(f"launch:mpitrace_stalled_seconds:min > {9 * 60 / site.speed}")
    assert not site.prometheus.query('count_over_time(ALERTS{severity="critical"}[1h])')

    job.release()
    [(alert, _)] = site.prometheus.wait_for(
        'ALERTS{alertname="MpiJobStalled", alertstate="firing"}'
    )
    assert (alert["job_id"], alert["severity"]) == (JOB_LABEL, "critical")
    site.eventually(lambda: check_stall(site, level=2, jobs=1))
    # The alert's advice works, under the name that the user gave the job.
    mpitrace("diagnose", "--prometheus", site.prometheus.url, "--job", JOB_ID, status=3)

    job.close()
    site.eventually(lambda: check_the_end(site))

    site.start_job(
        "4813", steps=10**6, wrapper=[mpitrace_command(), "run", "--messages", "--"]
    ).release()
    site.eventually(lambda: check_queries(site, needs_hooks))
    assert site.view().stat(site.panel("job", "MPI time is")) == 0
    site.eventually(lambda: check_messages(site))


def check_messages(site):
    """Every rank reduces one int in each step."""
    view = site.view()
    assert view.lines(site.panel("job", "Calls of unknown size")) == {"MPI_Allreduce": 0}
    assert view.lines(site.panel("job", "Ranks that send most")).keys() == set("012")
    moved = view.lines(site.panel("job", "Data by function"))["MPI_Allreduce"]
    calls = view.lines(site.panel("job", "Calls by function"))["MPI_Allreduce"]
    assert moved == approx(4 * calls, rel=0.1)


def check_headlines_of_the_serial_phase(site):
    """Ranks 0 and 2 are in MPI_Barrier all the time, and rank 1 never is."""
    seconds = 4
    view = site.view(seconds)
    core_hours = seconds * site.speed / 3600
    expected = {
        ("cluster", "Jobs"): 1,
        ("cluster", "Ranks"): 3,
        ("cluster", "Ranks of unknown efficiency"): 0,
        ("cluster", "Agents down"): 0,
        ("cluster", "Efficiency (estimate)"): approx(1 / 3, abs=0.03),
        ("job", "Parallel efficiency"): approx(1 / 3, abs=0.03),
        ("job", "Load balance"): approx(1 / 3, abs=0.03),
        ("job", "Communication efficiency"): approx(1, abs=0.03),
        ("job", "Wasted core-hours (estimate)"): approx(2 * core_hours, rel=0.05),
        ("job", "MPI time is"): 1,
        ("health", "Agents up"): 2,
    }
    assert {key: view.stat(site.panel(*key)) for key in expected} == expected

    shares = view.lines(site.panel("job", "MPI share by rank"))
    assert shares == approx({"0": 1, "1": 0, "2": 1}, abs=0.05)
    classes = view.lines(site.panel("job", "Time by class"))
    assert classes["collective"] == approx(2, abs=0.1) == sum(classes.values())
    straggler = view.rows(site.panel("job", "Stragglers"))[0]
    assert (straggler["Rank"], straggler["Node"]) == ("1", site.instances[1])
    assert view.rows(site.panel("job", "Nodes"))[0]["Node"] == site.instances[1]
    [row] = view.rows(site.panel("cluster", "Jobs by wasted core-hours"))
    assert (row["Job"], row["User"], row["MPI time"]) == (JOB_LABEL, "root", 1)
    assert row["Wasted core-hours (estimate)"] == approx(2 * core_hours, rel=0.05)
    assert row["Efficiency"] == approx(1 / 3, abs=0.03)
    ranks = view.rows(site.panel("node", "Ranks now"))
    assert {row["Rank"]: row.get("Call") for row in ranks} == dict.fromkeys("02", "MPI_Barrier")


def check_stall(site, level, jobs):
    view = site.view()
    assert view.stat(site.panel("cluster", "Stalled jobs")) == jobs
    panel = site.panel("cluster", "Jobs without progress")
    assert view.result(panel, panel["targets"][0])
    [row] = view.rows(panel)
    assert (row["Job"], row["State"], row["Ranks"]) == (JOB_LABEL, level, 3)
    [row] = view.rows(site.panel("cluster", "Stuck and failed jobs"))
    # Neither node sees the whole job, so neither calls it hung for a rank outside MPI.
    if level == 1:
        assert (row["Verdict"], row["Cause"], row["Rank"]) == ("inconclusive", "blocked_rank", "1")
    else:
        assert row["Verdict"] == "hung"
    ranks = view.rows(site.panel("job", "Ranks to look at in a stall"))
    calls = {"0": "MPI_Barrier", "1": None, "2": "MPI_Barrier"}
    expected = calls if level == 1 else dict.fromkeys(calls, "MPI_Recv")
    assert {row["Rank"]: row.get("Call") for row in ranks} == expected


def check_variables(site):
    choices = {
        "job_id": [JOB_LABEL],
        "launch": [site.chosen["launch"]],
        "node": site.instances,
        "rank": ["0", "2"],
    }
    for dashboard in DASHBOARDS.values():
        for variable in query_variables(dashboard):
            assert sorted(site.view().options(variable)) == choices[variable["name"]]


def check_queries(site, is_wanted):
    view = site.view()
    wanted = [panel for each in DASHBOARDS.values() for panel in panels(each) if is_wanted(panel)]
    assert wanted
    for panel in wanted:
        for target in panel["targets"]:
            result = view.result(panel, target)
            points = [point for each in result for point in each.get("values") or [each["value"]]]
            assert points, (panel["title"], target["expr"])
            assert all(math.isfinite(float(value)) for _, value in points), target["expr"]
        if panel["type"] == "table":
            check_table(view, panel)
        elif panel["type"] != "stat":
            series = sum(len(view.result(panel, target)) for target in panel["targets"])
            assert len(view.lines(panel)) == series, f"legends repeat in {panel['title']}"


def check_table(view, panel):
    """Its queries join up: some row has a value under every heading."""
    headings = set(transformation(panel, "organize")["renameByName"].values())
    if "Cause" in headings:
        # The culprit is outside MPI.
        headings.remove("Call")
    assert headings in map(set, view.rows(panel)), panel["title"]


def check_the_end(site):
    """The job stops paging and running, and keeps its place among the wasteful."""
    view = site.view()
    assert not site.prometheus.query('ALERTS{severity="critical"}')
    assert view.stat(site.panel("cluster", "Jobs")) == 0
    assert view.stat(site.panel("cluster", "Efficiency (estimate)")) is None
    [row] = view.rows(site.panel("cluster", "Jobs by wasted core-hours"))
    assert row["Job"] == JOB_LABEL
    [row] = view.rows(site.panel("cluster", "Stuck and failed jobs"))
    assert (row["Job"], row["User"], row["Verdict"]) == (JOB_LABEL, "root", "hung")
