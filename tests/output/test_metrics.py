"""The Prometheus collector and its server."""

import random
import re
import socket
from collections import Counter

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import generate_latest

from mpitrace.cli._options import listen_option, parse_address
from mpitrace.cli.agent import DEFAULT_MAX_SERIES
from mpitrace.errors import MpitraceError
from mpitrace.monitor.metrics import Address, metrics_server
from mpitrace.output.families import Exposition
from mpitrace.output.prometheus import ProfileCollector
from mpitrace.profile.model import Call, FunctionStats, Profile
from mpitrace.profile.values import Location
from support.paths import ROOT
from support.profiles import (
    awkward_profile,
    job,
    payload,
    profile,
    rank,
    realistic_profile,
    talking_profile,
)
from support.prometheus import check_metrics, get, samples
from support.strategies import jobs, seeded


class Scraper:
    """Scrapes one collector, and fails if a series is doubled or a counter ever falls."""

    def __init__(self, **options):
        self.now = 0.0
        self.collector = ProfileCollector(lambda: self.profile, clock=lambda: self.now, **options)
        self.highest = {}

    def __call__(self, snapshot):
        self.profile = snapshot
        families = self.collector.collect()
        self.samples = [sample for family in families for sample in family.samples]
        assert len(set(map(series, self.samples))) == len(self.samples)
        for family in families:
            for sample in family.samples if family.type != "gauge" else ():
                assert sample.value >= self.highest.get(series(sample), 0), sample
                self.highest[series(sample)] = sample.value
        return self

    def by(self, name, label="launch", **labels):
        """Like PromQL's `sum by`."""
        sums = Counter()
        for sample in self.samples:
            if sample.name == f"mpitrace_{name}" and labels.items() <= sample.labels.items():
                sums[sample.labels.get(label)] += sample.value
        return dict(sums)


def series(sample):
    return sample.name, *sorted(sample.labels.items())


def caller(number=0, **functions):
    return rank(number, functions={f"MPI_{name}": stats for name, stats in functions.items()})


def exposition(snapshot):
    return generate_latest(ProfileCollector(lambda: snapshot)).decode()


def test_totals_by_function_and_by_rank():
    ranks = caller(0, Send=FunctionStats(7, 1.0)), caller(None, Send=FunctionStats(11, 0.5))
    scrape = Scraper()(profile(*ranks, size=64))
    assert scrape.by("calls_total", "function", job_id="4812", launch="4812.0") == {"MPI_Send": 18}
    assert scrape.by("call_seconds_total", "function") == {"MPI_Send": 1.5}
    assert scrape.by("rank_calls_total", "rank", function="MPI_Send") == {"0": 7, "n01:1000": 11}
    assert scrape.by("rank_mpi_seconds_total", "rank") == {"0": 2.5, "n01:1000": 2.5}
    assert scrape.by("job_size") == {"4812.0": 64}
    assert scrape.by("function_state", "state") == {"timed": 1}
    assert scrape.by("function_accuracy_info", "seconds", calls="exact") == {"exact": 1}


def test_each_bound_holds_exactly_the_calls_below_it():
    histogram = tuple((exponent, 1) for exponent in range(40))
    stats = FunctionStats(41, 9.0, timed_seconds=8.0, histogram=histogram)
    scrape = Scraper()(profile(caller(Send=stats)))
    buckets = scrape.by("call_duration_seconds_bucket", "le")
    assert len(buckets) == 12
    for bound, calls in buckets.items():
        assert calls == sum(2 ** (exponent + 1) / 1e9 <= float(bound) for exponent in range(40))
    assert scrape.by("call_duration_seconds_count") == {"4812.0": 40}
    assert scrape.by("call_duration_seconds_sum") == {"4812.0": 8.0}


def sender(number, data, **fields):
    stats = FunctionStats(data.sized_calls + data.unsized_calls, 1.0, payload=data, **fields)
    return rank(number, functions={"MPI_Send": stats, "MPI_Wait": FunctionStats(1, 1.0)}, peers=())


def test_bytes_sizes_and_errors():
    sizes = {size: 1 for power in range(26) for size in (2**power - 1, 2**power)}
    scrape = Scraper()(profile(sender(0, payload(sizes), errors=3), sender(1, payload({}, 7))))
    assert scrape.by("sent_bytes_total", "function") == {"MPI_Send": sum(sizes)}
    assert scrape.by("rank_sent_bytes_total", "rank") == {"0": sum(sizes)}
    assert scrape.by("unsized_calls_total", "function") == {"MPI_Send": 7}
    assert scrape.by("call_errors_total", "function") == {"MPI_Send": 3}
    assert scrape.by("message_size_bytes_sum") == {"4812.0": sum(sizes)}
    buckets = scrape.by("message_size_bytes_bucket", "le")
    assert len(buckets) == 12
    assert buckets == {bound: sum(size <= float(bound) for size in sizes) for bound in buckets}


@pytest.mark.parametrize("launches", [1, 16, 128])
def test_messages_stay_under_the_cap_and_lose_no_byte(launches):
    ranks = talking_profile(128, functions=50, checkpoints=1).jobs[0].ranks
    cap = DEFAULT_MAX_SERIES + 2000 * (launches == 128)
    node = Profile(tuple(job(*ranks[n::launches], launch=f"{n}.0") for n in range(launches)))
    scrape = Scraper(max_series=cap, per_rank_functions=False)(node)
    assert len(scrape.samples) <= cap
    sent = sum(s.payload.sent_bytes for each in ranks for s in each.functions.values() if s.payload)
    by_rank = scrape.by("rank_sent_bytes_total")
    assert sum(by_rank.values()) == sent
    assert scrape.by("sent_bytes_total").items() <= by_rank.items()
    assert launches > 1 or scrape.by("sent_bytes_total") == by_rank


def test_unknown_is_absent_and_estimates_are_marked():
    counted = rank(
        0, mpi_seconds=None, functions={"MPI_Send": FunctionStats(5, None, state="counted")}
    )
    scrape = Scraper()(profile(counted, size=None))
    absent = "errors bytes call_seconds rank_mpi_seconds rank_overhead rank_last job_size"
    assert not re.search("|".join(absent.split()), " ".join(each.name for each in scrape.samples))
    assert scrape.by("function_accuracy_info", "seconds") == {"unknown": 1}
    sampled = rank(1, mpi_seconds_exact=False, functions={"MPI_Send": FunctionStats(5, 1.0)})
    scrape(profile(counted, sampled))
    assert scrape.by("function_accuracy_info", "seconds") == {"estimated": 1}
    assert scrape.by("function_state", "state") == {"counted": 1}
    assert scrape.by("rank_estimated", "rank") == {"1": 1}


def test_the_current_call_and_the_end_of_a_rank():
    call = Call("MPI_Recv", Location(function="main", file="a.c", line=7), 12.0)
    scrape = Scraper()(
        profile(
            rank(0, current_call=call, stalled_seconds=5.0),
            rank(1, current_call=call, state="died"),
        )
    )
    labels = {"function": "MPI_Recv", "site": "main (a.c:7)"}
    assert scrape.by("rank_current_call_seconds", "rank", **labels) == {"0": 12.0}
    assert scrape.by("rank_stalled_seconds", "rank") == {"0": 5.0}
    assert scrape.by("rank_ended", "rank", state="died") == {"1": 1}


def test_counters_hold_when_a_rank_leaves_or_an_estimate_falls():
    scrape = Scraper()
    scrape(profile(caller(0, Send=FunctionStats(7, 3.0)), caller(1, Send=FunctionStats(5, 1.0))))
    scrape(profile(caller(0, Send=FunctionStats(8, 2.0))))
    assert scrape.by("calls_total") == {"4812.0": 13}
    assert scrape.by("call_seconds_total") == {"4812.0": 4.0}
    scrape(profile(caller(0, Send=FunctionStats(8, 3.5)), caller(1, Send=FunctionStats(6, None))))
    assert scrape.by("calls_total") == {"4812.0": 14}
    assert scrape.by("call_seconds_total") == {"4812.0": 4.5}
    assert [each.name for each in scrape(Profile(())).samples] == ["mpitrace_attach_failures_total"]


def test_observed_time_goes_on_rising_when_a_late_init_restarts_it():
    scrape = Scraper()

    def observed(started_at, seconds):
        snapshot = profile(rank(started_at=started_at, observed_seconds=seconds, mpi_seconds=0.0))
        return scrape(snapshot).by("rank_observed_seconds_total")["4812.0"]

    assert observed(1000.0, 60.0) == 60
    assert [observed(1070.0, seconds) for seconds in (5.0, 20.0, 19.0, 35.0)] == [65, 80, 80, 95]


@seeded
@given(st.lists(jobs(["1.0"]), min_size=2, max_size=4), st.none() | st.integers(0, 150))
def test_no_counter_falls_whatever_the_snapshots(snapshots, cap):
    scrape = Scraper(max_series=cap)
    for snapshot in snapshots:
        scrape(Profile((snapshot,)))


@pytest.fixture(scope="module")
def full_node():
    return realistic_profile(128, functions=50, checkpoints=1).jobs[0].ranks


@pytest.mark.parametrize(
    ("launches", "per_rank"), [(1, False), (1, True), (16, True), (128, False)]
)
def test_a_full_node_stays_under_the_cap_and_loses_no_call(full_node, launches, per_rank):
    node = Profile(tuple(job(*full_node[n::launches], launch=f"{n}.0") for n in range(launches)))
    scrape = Scraper(max_series=DEFAULT_MAX_SERIES, per_rank_functions=per_rank)(node)
    assert 1800 < len(scrape.samples) <= 2000
    assert len(scrape.by("rank_mpi_seconds_total", "rank")) == 128
    calls = sum(stats.calls for each in full_node for stats in each.functions.values())
    functions = scrape.by("calls_total", "function")
    assert sum(functions.values()) == calls
    assert "MPI_Allreduce" in functions
    assert ("other" in functions) == (launches > 1)
    if (launches, per_rank) == (1, False):
        assert len(scrape.by("call_duration_seconds_count", "function").keys() - {"other"}) == 44
        assert scrape.by("folded_series") == {"0.0": 6 * 14}


def test_sums_stay_true_as_jobs_come_and_go_and_functions_turn_hot():
    chance = random.Random(5)
    scrape = Scraper(max_series=150)
    calls = Counter()
    before, names = {}, ("calls_total", "rank_calls_total", "call_duration_seconds_count")
    for step in range(60):
        calls[f"F{chance.randrange(30)}"] += 1 + step**2
        stats = {name: FunctionStats(n, n / 7, histogram=((12, n),)) for name, n in calls.items()}
        visitors = [job(rank(), launch=f"{step}.{n}") for n in range(chance.randrange(6))]
        scrape(Profile((job(caller(**stats)), *visitors)))
        assert len(scrape.samples) <= 150
        for name in names:
            # A series that has ended keeps its last value, as it does for increase().
            latest = before.setdefault(name, {})
            if current := scrape.by(name, "function", launch="4812.0"):
                latest.update(current)
                assert sum(latest.values()) == calls.total()
    assert "other" in scrape.by("calls_total", "function")


def test_a_folded_function_returns_after_a_rest():
    scrape = Scraper(max_series=20, per_rank_functions=False)

    def calls(send, wait):
        scrape(profile(caller(Send=FunctionStats(send, None), Wait=FunctionStats(wait, None))))
        return scrape.by("calls_total", "function")

    assert calls(10, 1) == {"MPI_Send": 10, "other": 1}
    assert calls(10, 15) == {"MPI_Send": 10, "other": 15}
    assert calls(10, 100) == {"MPI_Wait": 85, "other": 15}, "a step would read as a burst of calls"
    assert calls(1000, 100) == {"MPI_Wait": 85, "other": 1005}
    scrape.now += 601
    assert calls(1100, 100) == {"MPI_Send": 110, "other": 1005}


def test_promtool_is_content_and_a_users_text_stays_text():
    text = exposition(Profile(awkward_profile().jobs + talking_profile(2).jobs))
    check_metrics(text)
    assert text.replace("\n", "").isprintable()
    command = samples(text, "mpitrace_rank_info")[0].labels["command"]
    assert command == '=SUM(A1) "a",\\b\\n<script>alert(1)</script>\\x1b[2J\\x9b[red]\\udcff'


def test_every_metric_is_documented():
    page = (ROOT / "docs/metrics.md").read_text()
    for family in Exposition()._families.values():
        assert f"`{family.name}{'_total' * (family.type == 'counter')}`" in page


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "[::1]:0"])
def test_the_server_says_where_it_is_and_frees_its_port(listen, capsys):
    with metrics_server(parse_address(listen), lambda: profile(rank())):
        address = re.fullmatch(
            r"Serving metrics at http://(.+)/metrics\n", capsys.readouterr().err
        )[1]
        silent_client = socket.create_connection(parse_address(address))
        assert samples(get(address), "mpitrace_rank_mpi_seconds_total")[0].value == 2.5
    silent_client.close()
    with metrics_server(parse_address(address), lambda: Profile(())):
        assert not samples(get(address), "mpitrace_rank_mpi_seconds_total")


def test_a_taken_address_is_an_error_only_if_it_was_asked_for(monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = Address(*other.getsockname())
        monkeypatch.setattr("mpitrace.monitor.metrics.DEFAULT_ADDRESS", taken)
        with metrics_server(None, profile):
            assert "Address already in use. Going on" in capsys.readouterr().err
        with pytest.raises(MpitraceError, match="already in use"), metrics_server(taken, profile):
            pass


@pytest.mark.parametrize("text", ["localhost", "::1:80", "host:99999", "host:", ""])
def test_a_bad_address_is_a_usage_error(text):
    command = click.command()(listen_option(lambda listen: None))
    with pytest.raises(click.BadParameter, match="is not HOST:PORT"):
        command(["--listen", text], standalone_mode=False)


def test_prometheus_computes_shares_and_quantiles(prometheus, capsys):
    snapshot = profile(caller(Send=FunctionStats(9, 1.0, histogram=((19, 9),))))
    with metrics_server(Address("127.0.0.1", 0), lambda: snapshot):
        server = prometheus(re.search("//(.+)/", capsys.readouterr().err)[1])
        share = "mpitrace_rank_mpi_seconds_total / mpitrace_rank_observed_seconds_total"
        assert server.wait_for(share)[0][1] == 0.25
        [(_, slowest)] = server.query(
            "histogram_quantile(1, mpitrace_call_duration_seconds_bucket)"
        )
        assert slowest == 2**20 / 1e9


def test_verdicts_keep_within_the_cap_and_a_culprit_comes_first():
    def findings(launch):
        culprit = "1" if launch.launch == "9.0" else ""
        return [("verdict_info", {"rank": culprit}, 1)]

    node = Profile(tuple(job(rank(), launch=f"{n}.0") for n in range(10)))
    scrape = Scraper(max_series=153, findings=findings)(node)
    assert scrape.by("verdict_info", "launch").keys() == {"9.0", "0.0"}
    assert sum(scrape.by("folded_series", "launch").values()) == 8
