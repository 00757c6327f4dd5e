"""Lower bounds, functions that were not watched, and calls in flight, in every output."""

import csv
import io
import json
import re
from collections import defaultdict
from dataclasses import replace

import pytest

from mpitrace.analysis.comparison import compare
from mpitrace.analysis.diagnose import diagnose
from mpitrace.cluster.query import Series
from mpitrace.cluster.ranks import node_ranks
from mpitrace.output.comparison import comparison_json, comparison_text
from mpitrace.output.file import save
from mpitrace.output.findings.job import evidence, job_notes
from mpitrace.output.interval import measure
from mpitrace.output.live import LiveView
from mpitrace.output.prometheus import ProfileCollector
from mpitrace.output.screen import frame
from mpitrace.output.show import show_profile
from mpitrace.profile.model import Call, CallSite, FunctionStats, Peer
from mpitrace.profile.values import Location
from support.profiles import changed, payload, profile, rank

HALO = Location("solver", 0x10, "exchange", "/src/halo.c", 88)
BARRIERS = {"MPI_Barrier": FunctionStats(5, 1.0)}
LIFECYCLE = {"MPI_Init": FunctionStats(1, 0.2), "MPI_Finalize": FunctionStats(1, 0.1)}


def shown(what, format="text"):
    stream = io.StringIO()
    show_profile(what, format, stream)
    return stream.getvalue()


def row(text, start):
    lines = (re.split(r"  +", line) for line in text.splitlines())
    return next(cells for cells in lines if cells[0] == start)


def html_row(page, table):
    body = re.search(rf'(?s)<table class="{table}">.*?<tbody>(.*?)</tr>', page)[1]
    return [cell.replace("&#8805;", "≥") for cell in re.findall(r">([^<]*)</td>", body)]


def csv_row(what):
    [only] = csv.DictReader(io.StringIO(shown(what, "csv")))
    return only


def compared(before, after):
    comparison = compare(before, after)
    return "\n".join(comparison_text(comparison, 120)), json.loads(comparison_json(comparison))


def sender(number=0, observed=10.0, calls=30_912, **fields):
    sites = (CallSite(HALO, calls, observed / 2),)
    stats = FunctionStats(calls, observed / 2, sites=sites, **fields)
    return rank(
        number,
        observed_seconds=observed,
        mpi_seconds=observed / 2,
        mpi_seconds_exact=stats.seconds_exact,
        functions={"MPI_Send": stats},
    )


def shed(number=0, **fields):
    return sender(number, calls_exact=False, seconds_exact=False, state="sampled", **fields)


def uncertain(number=0, **fields):
    return sender(number, calls_exact=False, seconds_exact=False, calls_may_be_high=True, **fields)


def test_a_count_of_the_calls_that_were_seen_is_a_lower_bound():
    job = profile(shed())
    text, page = shown(job), shown(job, "html")
    site = row(text, "exchange (halo.c:88) > MPI_Send")
    counts = row(text, "MPI_Send")[1], row(text, "0")[3], site[1]
    assert {*counts, html_row(page, "functions")[2], html_row(page, "sites")[3]} == {"≥30,912"}
    assert "≥ a lower bound" in text
    assert (csv_row(job)["calls_lower_bound"], csv_row(job)["calls_per_second"]) == ("true", "")
    assert '"calls_lower_bound":true' in shown(job, "json")
    assert row(shown(profile(shed(calls=0))), "MPI_Send")[1] == "?"


def test_a_count_that_may_hold_the_librarys_calls_is_no_lower_bound():
    assert row(shown(profile(uncertain(), sender(1))), "MPI_Send")[1] == "~61,824"
    assert csv_row(profile(uncertain()))["calls_lower_bound"] == "false"
    assert row(shown(profile(uncertain(), shed(1))), "MPI_Send")[1] == "?"
    assert row(shown(profile(uncertain(state="sampled"))), "MPI_Send")[1] == "?"


def test_a_measured_rate_is_shown_as_an_estimate():
    job = profile(shed(calls_per_second=1_234_567.0))
    assert row(shown(job), "Unprobed")[1].endswith("MPI_Send ~1,200,000")
    assert csv_row(job)["calls_per_second"] == "1234567"


@pytest.mark.parametrize(
    ("ranks", "rate"),
    [
        ([shed(observed=12.0)], "?"),
        ([shed(observed=12.0, calls_per_second=0.0)], "?"),
        ([shed(observed=12.0, calls=30_915)], "≥1"),
        ([shed(observed=12.0, calls_per_second=1_234_567.0)], "~1,200,000"),
        ([shed(observed=12.0, calls_per_second=900.0), sender(1, 12.0, 31_112)], "~1,000"),
        ([shed(observed=12.0, calls_per_second=900.0), shed(1, observed=12.0)], "?"),
        ([shed(observed=12.0), sender(1, 12.0, 31_112)], "≥100"),
    ],
)
def test_the_live_rate_is_an_estimate_only_where_one_was_measured(ranks, rate):
    before, now = profile(sender(0), sender(1)), profile(*ranks)
    pipe = io.StringIO()
    with LiveView(pipe) as view:
        view.update(before)
        view.update(now)
    assert pipe.getvalue().endswith(f" at {rate} calls/s\n")
    screen = "\n".join(text for text, _ in frame(measure(before, now), 2.0, 80, 24, "#."))
    assert row(screen, "MPI_Send")[2] == rate


def test_late_samples_give_no_share_above_the_whole():
    late = replace(shed(observed=14.0), observed_seconds=11.0)
    [interval] = measure(profile(shed()), profile(late))
    assert interval.functions[0].share == 1.0


def test_metrics_tell_a_lower_bound_from_an_estimate_and_give_the_rate():
    def scraped(*ranks):
        families = ProfileCollector(lambda: profile(*ranks)).collect()
        last = {sample.name: sample for family in families for sample in family.samples}
        rate = last.get("mpitrace_unprobed_calls_per_second")
        return last["mpitrace_function_accuracy_info"].labels["calls"], rate and rate.value

    assert scraped(shed(), sender(1)) == ("lower_bound", None)
    assert scraped(uncertain(), sender(1)) == ("estimated", None)
    assert scraped(sender(), rank(1, unhooked=("MPI_Send",))) == ("lower_bound", None)
    rated = [shed(number, calls_per_second=500.0) for number in (0, 1)]
    assert scraped(*rated) == ("lower_bound", 1000.0)
    assert scraped(*rated, shed(2)) == ("lower_bound", None)


@pytest.mark.parametrize(
    "env", [{"LC_ALL": "C"}, {"PYTHONIOENCODING": "latin-1"}], ids=["locale", "stream"]
)
def test_a_terminal_that_is_not_utf8_gets_an_ascii_mark(workdir, mpitrace, env):
    save(profile(shed()), workdir / "job.json")
    text = mpitrace("report", "job.json", env=env).stdout
    assert text.isascii()
    assert ">= a lower bound" in text
    heading, line = (x for x in text.splitlines() if x.startswith(("Function", "MPI_Send")))
    assert line[: heading.index("Calls") + len("Calls")].endswith(" >=30,912")


@pytest.mark.parametrize(
    ("ranks", "accuracy", "own"),
    [(1, "lower_bound", "≥60"), (2, "lower_bound", "?"), (2, "exact", "~30")],
)
def test_a_nodes_count_is_no_lower_bound_once_it_is_shared_among_ranks(ranks, accuracy, own):
    node, send = defaultdict(list), {"function": "MPI_Send"}
    for labels in ({"rank": str(number)} for number in range(ranks)):
        node["rank_info"].append(Series(labels))
        node["rank_observed_seconds_total"].append(Series(labels, [(1.0, 50.0), (9.0, 58.0)]))
    node["calls_total"].append(Series(send, [(1.0, 100.0), (9.0, 160.0)]))
    node["function_accuracy_info"].append(Series(send | {"calls": accuracy}))
    assert row(shown(profile(*node_ranks(node, "n01", 0.0))), "0")[3] == own


def test_lower_bounds_have_no_difference():
    def mover(each, calls):
        stats = replace(each.functions["MPI_Send"], payload=payload({8: calls}))
        return profile(changed(each, functions={"MPI_Send": stats}, peers=(Peer(0, calls, 8),)))

    text, document = compared(mover(sender(calls=100), 100), mover(shed(calls=10), 10))
    assert row(text, "MPI_Send")[1] == "100 -> ≥10"
    assert row(text.partition("Data by")[2], "MPI_Send")[1:3] == ["800 B -> ≥80 B", "?"]
    change = document["functions"]["MPI_Send"]
    assert change["bytes_change"] is None
    assert change["current"]["calls_lower_bound"] and change["current"]["bytes_lower_bound"]


@pytest.mark.parametrize(
    ("fields", "often"), [({}, "at least 3,091"), ({"calls_per_second": 2e6}, "~2,000,000")]
)
def test_a_finding_gives_a_rate_only_where_one_was_measured(fields, often):
    ranks = (shed(number, histogram=((9, 30_912),), **fields) for number in (0, 1))
    [finding] = [f for f in diagnose(profile(*ranks)).jobs[0].findings if f.kind == "short_calls"]
    assert evidence(finding)[0][1] == (
        f"{often} short calls a second on each rank; MPI_Send took ~768 ns while it was timed"
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"patterns": ("mpi_bar*",)},
        {"unhooked": ("MPI_Send",)},
        {"backend": "sample"},
        {"dropped_records": 1},
        {"has_gaps": True},
        # All that a file of the first release says.
        {"patterns": None},
    ],
    ids=str,
)
def test_a_function_that_was_not_watched_is_unknown_and_never_zero(fields):
    blind, full = profile(rank(functions=BARRIERS, **fields)), profile(sender())
    text, document = compared(blind, full)
    assert row(text, "MPI_Send")[1:] == ["? -> 30,912", "? -> 5.00 s", "?", "? -> 50.0%", "?"]
    change = document["functions"]["MPI_Send"]
    assert change["baseline"]["calls"] is change["seconds_change"] is None
    assert row(compared(full, blind)[0], "MPI_Send")[1] == "30,912 -> ?"
    mixed = shown(profile(sender(), rank(1, functions=BARRIERS, **fields)))
    assert row(mixed, "MPI_Send")[1] == "≥30,912"


def test_only_a_function_that_was_watched_can_be_zero():
    chosen = profile(rank(functions=BARRIERS, patterns=("MPI_Barrier", "MPI_S*")))
    text, _ = compared(chosen, profile(sender()))
    assert row(text, "MPI_Send")[1] == "0 -> 30,912"
    assert row(text, "time in MPI")[3] == "?"
    local = profile(rank(functions={"MPI_Wtime": FunctionStats(7, 0.1)}, patterns=("*",)))
    text, _ = compared(profile(sender()), local)
    assert (row(text, "MPI_Wtime")[1], row(text, "MPI_Send")[1]) == ("? -> 7", "30,912 -> 0")


@pytest.mark.parametrize(
    ("in_flight", "fields", "longest"),
    [
        ({}, {"current_call": Call("MPI_Recv", HALO, 8.0)}, "≥8.00 s"),
        ({"in_flight_seconds": 8.0}, {}, "≥8.00 s"),
        ({}, {"current_call": Call("MPI_Recv", HALO, 0.1)}, "500 ms"),
    ],
)
def test_the_longest_call_may_be_in_flight(in_flight, fields, longest):
    figures = {"max_seconds": 0.5, **in_flight}
    stats = FunctionStats(3, 9.0, sites=(CallSite(HALO, 3, 9.0, **figures),), **figures)
    job = profile(rank(mpi_seconds=9.0, functions={"MPI_Recv": stats}, **fields))
    assert html_row(shown(job, "html"), "sites")[-1] == longest
    cells = csv_row(job)
    assert float(cells["max_seconds"]) == 0.5
    expected = (0.5, "true") if longest == "500 ms" else (8.0, "false")
    assert (float(cells["longest_seconds"]), cells["longest_exact"]) == expected


@pytest.mark.parametrize("format", ["text", "html"])
def test_a_rank_with_no_calls_has_a_note_unless_functions_were_chosen(format):
    idle = rank(1, state="finalized", mpi_seconds=0.0, functions=LIFECYCLE)
    busy = rank(0, state="finalized", functions=LIFECYCLE | BARRIERS)
    note = "No MPI call was seen between Init and Finalize on rank"
    assert f"{note} 1:" in shown(profile(busy, idle), format)
    assert (
        "between Init and Finalize on rank 1"
        in list(job_notes(diagnose(profile(busy, idle)).jobs[0]))[-1]
    )
    for other in ({"patterns": ("MPI_Send",)}, {"backend": "sample"}, {"state": "running"}):
        assert note not in shown(profile(busy, changed(idle, **other)), format)
