"""Cases for `promtool test rules`, whose input the real collector makes from made-up ranks."""

import json
import re
from collections import defaultdict
from dataclasses import replace

import pytest

from mpitrace.output.prometheus import ProfileCollector
from mpitrace.profile.model import Call, FunctionStats, Profile
from mpitrace.profile.surroundings import MemoryLimit, Surroundings, Usage
from mpitrace.profile.values import Location
from support import profiles
from support.grafana import DASHBOARDS, panels
from support.paths import ROOT
from support.processes import run
from support.profiles import changed
from support.requirements import require_program

INTERVAL = 30
JOB_ID = 'a+b "é"\\&x'
EVER_FIRED = 'group by (alertname, instance) (count_over_time(ALERTS{alertstate="firing"}[1d]))'


def working(share, **fields):
    """A rank, as a function of time, that spends `share` of it in MPI and makes progress."""

    def at(seconds):
        figures = {"observed_seconds": seconds, "mpi_seconds": share and share * seconds}
        return profiles.rank(**{**figures, "stalled_seconds": 0.0, **fields})

    return at


def stuck(function=None, share=None, period=10**6):
    """In that call, or outside MPI. It makes progress once in each `period` of seconds."""
    call = function and Call(function, Location())
    rank = working(float(bool(function)) if share is None else share, current_call=call)
    return lambda seconds: replace(rank(seconds), stalled_seconds=seconds % period)


def until(end, rank, **fields):
    """The rank's figures stand still from `end` on, but for `fields`."""
    return lambda seconds: rank(seconds) if seconds < end else changed(rank(end), **fields)


def ending(end, rank, state="finalized"):
    return until(end, rank, state=state, stalled_seconds=None, current_call=None)


def costing(overhead):
    return lambda seconds: replace(working(0.1)(seconds), overhead_seconds=overhead * seconds)


def using(memory):
    def at(seconds):
        usage = Usage(seconds, seconds, charged_bytes=memory)
        return working(0.1, surroundings=Surroundings(usage, memory_limit=MemoryLimit(100)))(
            seconds
        )

    return at


def scrapes(nodes, minutes, size, job_id):
    """{series: {step: value}} of one launch, given the ranks of each node."""
    series = defaultdict(dict)
    first = 0
    for number, ranks in enumerate(nodes, 1):
        current = []
        collector = ProfileCollector(current.pop, per_rank_functions=False)
        for step in range(minutes * 60 // INTERVAL + 1):
            now = [
                replace(rank(float(step * INTERVAL)), rank=index, pid=index)
                for index, rank in enumerate(ranks, first)
            ]
            current.append(Profile((profiles.job(*now, job_id=job_id, size=size),)))
            samples = [each[:3] for family in collector.collect() for each in family.samples]
            for name, labels, value in [
                *samples,
                ("mpitrace_agent_overhead_budget_ratio", {}, 0.02),
            ]:
                series[name + selector(instance=f"n{number}", **labels)][step] = value
        first += len(ranks)
    return series


def selector(**labels):
    pairs = (f"{name}={json.dumps(text, ensure_ascii=False)}" for name, text in labels.items())
    return "{" + ",".join(pairs) + "}"


@pytest.fixture
def promtool(tmp_path):
    def check(nodes, minutes, queries, size=None, more_series=(), alerts=(), job_id=JOB_ID):
        """`queries` gives, for each expression, its (labels, value) pairs at the end."""
        steps = range(minutes * 60 // INTERVAL + 1)
        series = scrapes(nodes, minutes, size or sum(map(len, nodes)), job_id)
        values = {
            name: " ".join(str(at.get(step, "stale" if step - 1 in at else "_")) for step in steps)
            for name, at in series.items()
        } | dict(more_series)
        end = {"eval_time": f"{minutes}m"}
        case = {
            "interval": f"{INTERVAL}s",
            "input_series": [{"series": name, "values": text} for name, text in values.items()],
            "promql_expr_test": [
                {"expr": query, "exp_samples": [{"labels": k, "value": v} for k, v in pairs], **end}
                for query, pairs in queries.items()
            ],
            "alert_rule_test": [alert | end for alert in alerts],
        }
        groups = ["launches", "functions", "tracer", "alerts"]
        document = {
            "rule_files": [str(ROOT / f"deploy/prometheus/{n}.yml") for n in ("rules", "alerts")],
            "evaluation_interval": f"{INTERVAL}s",
            "group_eval_order": [f"mpitrace-{group}" for group in groups],
            "tests": [case],
        }
        (tmp_path / "case.yml").write_text(json.dumps(document, ensure_ascii=False))
        run([require_program("promtool"), "test", "rules", tmp_path / "case.yml"])

    return check


def fired(*alerts):
    """Each is a name, or NAME@NODE."""
    labels = (dict(zip(("alertname", "instance"), a.split("@"), strict=False)) for a in alerts)
    return {EVER_FIRED: [(selector(**each), 1) for each in labels]}


RECV, BARRIER, SERIAL = stuck("MPI_Recv"), stuck("MPI_Barrier"), stuck()
POLLING = stuck("MPI_Test")
EVEN = [working(0.5)] * 4

# The ranks of each node, the minutes that they run, and every alert that fires meanwhile.
CASES = {
    "healthy": ([[working(0.1)] * 2] * 3, 45, []),
    "deadlock": ([[RECV], [BARRIER]], 8, ["MpiJobStalled"]),
    "short deadlock": ([[RECV], [BARRIER]], 6, []),
    "wait for a dead rank": ([[RECV], [ending(60, SERIAL, "died")]], 8, ["MpiJobStalled"]),
    "serial phase": ([[SERIAL], [BARRIER] * 4, [BARRIER] * 4], 29, []),
    "very long serial phase": ([[SERIAL], [BARRIER] * 4, [BARRIER] * 4], 45, ["MpiJobWaiting"]),
    "every rank computes": ([[SERIAL], [SERIAL]], 45, []),
    "long write": ([[stuck("MPI_File_write_all")]] * 2, 20, []),
    "finished": ([[ending(60, RECV)], [ending(60, BARRIER)]], 45, []),
    "polls between progress": ([[stuck("MPI_Iprobe", period=1200)]] * 2, 45, []),
    "computes and polls": ([[stuck("MPI_Test", share=0.05)]] * 2, 45, []),
    "polls for ever": ([[POLLING], [RECV]], 45, ["MpiJobWaiting"]),
    "idle rank beside working ones": ([[RECV], [working(0.1)] * 3], 45, []),
    "progress of one rank unknown": ([[RECV], [working(1.0, stalled_seconds=None)]], 45, []),
    "imbalanced": ([[working(0.0), *[working(0.7)] * 7]], 35, ["MpiJobImbalanced"]),
    "briefly imbalanced": ([[working(0.0), *[working(0.7)] * 7]], 25, []),
    "even but slow": ([[working(0.7)] * 8], 35, []),
    "one share unknown": ([[working(None), *[working(0.7)] * 7]], 35, []),
    "slow node": ([EVEN, [working(0.25)] * 4, EVEN], 35, ["MpiNodeSlow@n2"]),
    "slightly slow node": ([EVEN, [working(0.4)] * 4, EVEN], 35, []),
    "two unlike nodes": ([[working(0.0)], [working(0.6)]], 35, []),
    "memory nearly full": ([[using(50)], [using(97)]], 7, ["MpiJobLowOnMemory"]),
    "over budget": ([[costing(0.01)], [costing(0.05)]], 20, ["MpitraceOverBudget@n2"]),
    "at the budget": ([[costing(0.022)]], 20, []),
}


@pytest.mark.parametrize("case", CASES)
def test_alerts(promtool, case):
    nodes, minutes, alerts = CASES[case]
    promtool(nodes, minutes, fired(*alerts))


def test_ranks_that_may_wait_for_an_unseen_one_do_not_page(promtool):
    promtool([[RECV, BARRIER]], 35, fired("MpiJobWaiting"), size=3)


def test_an_agent_that_stays_down_is_reported_and_a_restart_is_not(promtool):
    series = {
        'up{job="mpitrace",instance="n1"}': "1 0x20",
        'up{job="mpitrace",instance="n2"}': "1 0x4 1x15",
        'up{job="another",instance="n3"}': "0x21",
    }
    promtool([], 10, fired("MpitraceAgentDown@n1"), more_series=series)


def test_an_alert_keeps_the_job_id_as_text(promtool):
    expected = {
        "exp_labels": {"job_id": JOB_ID, "launch": "4812.0", "severity": "critical"},
        "exp_annotations": {
            "summary": r'Every rank of job "a+b \"é\"\\&x" is blocked in MPI.',
            "description": 'User "ada" runs "a\\"b", with no progress for at least 8m 0s. '
            "The longest wait is that of rank 0 on n1, in MPI_Recv. "
            "Next: sudo mpitrace ps, on that node, and then diagnose --pid",
            "dashboard": "/d/mpitrace-job?var-job_id=a%2Bb+%22%C3%A9%22%5C%26x&var-launch=4812.0",
        },
    }
    alerts = [{"alertname": "MpiJobStalled", "exp_alerts": [expected]}]
    promtool([[owned(RECV, 'a"b')]], 8, {}, alerts=alerts)


def owned(rank, command="solver"):
    return lambda seconds: replace(rank(seconds), user="ada", command=command)


def found(node, values, **labels):
    """An agent's verdict on job 4812."""
    labels = {"job_id": "4812", "launch": "4812.0", "instance": node, **labels}
    return {"mpitrace_verdict_info" + selector(**labels): values}


BLOCKED = {"kind": "blocked_rank", "rank": "1", "site": "load (io.c:8)"}


def test_an_alert_names_the_culprit_that_an_agent_found(promtool):
    expected = {
        "exp_labels": {"job_id": "4812", "launch": "4812.0", "severity": "warning"},
        "exp_annotations": {
            "summary": 'Ranks of job "4812" wait, and none makes progress.',
            "description": 'User "ada" runs "solver", with no progress for at least 8m 0s. An '
            'agent found blocked_rank. Look at rank 1 on n1, outside MPI at "load (io.c:8)". '
            "Next: sudo mpitrace diagnose --job 4812",
            "dashboard": "/d/mpitrace-job?var-job_id=4812&var-launch=4812.0",
        },
    }
    promtool(
        [[owned(BARRIER), owned(SERIAL)]],
        8,
        {},
        more_series=found("n1", "1x16", verdict="hung", **BLOCKED),
        alerts=[{"alertname": "MpiJobWaiting", "exp_alerts": [expected]}],
        job_id="4812",
    )


KILLED = [[ending(420, RECV, "died")], [ending(420, BARRIER, "died")]]
CRASHED = {"verdict": "failed", "kind": "crashed_rank", "rank": "1"}
# The ranks of each node, the agents' verdicts, and the row of the table.
CAUSES = {
    "deadlock across nodes, killed": (KILLED, {}, {"verdict": "hung", "kind": "unseen_ranks"}),
    "crashed": (KILLED, found("n2", "_x14 1x16", **CRASHED), CRASHED),
    "waits for another node": (
        [[BARRIER], [SERIAL]],
        found("n2", "1x30", verdict="inconclusive", **BLOCKED),
        {"verdict": "inconclusive", "kind": "blocked_rank", "rank": "1"},
    ),
    "one node idle": (
        [[working(0.1)], [SERIAL]],
        found("n2", "1x30", verdict="inconclusive", **BLOCKED),
        None,
    ),
    "went on": (
        [[stuck("MPI_Recv", period=600), stuck(period=600)]],
        found("n1", "1x18 stale", verdict="hung", **BLOCKED),
        None,
    ),
}


@pytest.mark.parametrize("case", CAUSES)
def test_the_table_of_causes_has_each_launchs_last_verdict(promtool, case):
    nodes, verdicts, row = CAUSES[case]
    [panel] = [p for p in panels(DASHBOARDS["cluster"]) if p["title"] == "Stuck and failed jobs"]
    query = panel["targets"][0]["expr"].replace("$__range", "1h")
    rows = {f"count by (verdict, kind, rank) ({query})": [(selector(**row), 1)] if row else []}
    promtool(nodes, 14, rows, more_series=verdicts, job_id="4812")


def test_slow_jobs_and_jobs_that_outgrow_their_memory_are_listed_and_alerted(promtool):
    def of(node, **labels):
        return selector(job_id="4812", launch="4812.0", instance=node, **labels)

    series = {
        "mpitrace_waste_ratio" + of("n1", kind="cpu_quota"): "0.3x34",
        "mpitrace_waste_ratio" + of("n2", kind="cpu_quota"): "0.5x34",
        "mpitrace_memory_full_timestamp_seconds" + of("n1"): "1500x34",
    }
    slow, memory = (
        [target["expr"] for target in panel["targets"]]
        for panel in panels(DASHBOARDS["cluster"])
        if panel["title"] in ("Slow jobs, by cause", "Jobs short of memory")
    )
    queries = {
        f"sum by (kind, instance, user) ({slow[0]})": [
            (selector(kind="cpu_quota", instance="n2", user="ada"), 0.5)
        ],
        f"sum({memory[0]})": [("{}", 0.6)],
        f"sum({memory[1]})": [("{}", 1500 - 17 * 60)],
        f"sum by (user) ({memory[2]})": [(selector(user="ada"), 1)],
        **fired("MpiJobHeldBack", "MpiJobLowOnMemory"),
    }
    promtool([[owned(using(60))] * 2] * 2, 17, queries, more_series=series, job_id="4812")


def unobserved(share, mpi):
    return lambda seconds: replace(working(mpi)(seconds), unobserved_seconds=share * seconds)


def losing_its_mpi_time(seconds):
    return working(0.5 if seconds < 60 else None)(seconds)


@pytest.mark.parametrize(
    "unknown",
    [working(None), losing_its_mpi_time, unobserved(1.0, mpi=0.0), ending(60, working(0.9))],
    ids=["never known", "no longer known", "never seen", "ended"],
)
def test_efficiency_leaves_out_a_rank_of_unknown_share(promtool, unknown):
    percents = {
        "parallel_efficiency:ratio": 60,
        "load_balance:ratio": 75,
        "communication_efficiency:ratio": 80,
        "cores_in_mpi:sum": 80,
        "measured_ranks:count": 200,
    }
    queries = {
        f"round(100 * sum(launch:mpitrace_{name}))": [("{}", value)]
        for name, value in percents.items()
    }
    promtool([[working(0.2), unknown], [unobserved(0.5, mpi=0.3)]], 5, queries)


def test_a_launch_of_unknown_shares_has_no_efficiency(promtool):
    promtool([[working(None)] * 2], 5, {'{__name__=~"launch:.*:(ratio|sum)"}': []})


@pytest.mark.parametrize("dashboard", ["job", "node"])
def test_the_graph_of_calls_marks_lower_bounds_and_estimates(promtool, dashboard):
    def calling(seconds):
        shed = FunctionStats(int(2 * seconds), seconds, calls_exact=False, state="sampled")
        functions = {
            "MPI_Bcast": FunctionStats(int(seconds), seconds),
            "MPI_Recv": shed,
            "MPI_Send": replace(shed, calls=7, calls_per_second=900.0),
        }
        return working(0.5, functions=functions)(seconds)

    [panel] = [p for p in panels(DASHBOARDS[dashboard]) if p["title"] == "Calls by function"]
    query = re.sub(r"\$\{.*?\}", ".*", panel["targets"][0]["expr"]).replace("$__range", "5m")
    lines = {"MPI_Bcast": 1, "≥ MPI_Recv": 2, "~ MPI_Send": 900}
    expected = [(selector(function=name), rate) for name, rate in lines.items()]
    promtool(
        [[calling]], 5, {f"round(sum by (function) ({query.replace(' @ end()', '')}))": expected}
    )
