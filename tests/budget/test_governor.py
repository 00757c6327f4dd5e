"""The governor's policy, on simulated ranks."""

from hypothesis import given, settings
from hypothesis import strategies as st

from mpitrace.capture.governor import BURST_SECONDS, Decision, Usage, charge, govern

BUDGET, TICK = 0.02, 0.05
PRICE = {"sampled": 0.0, "counted": 1e-6, "timed": 2e-6}


class Rank:
    """Makes calls at given rates, in calls a second of its own time, and is slowed by probes."""

    def __init__(self, best="timed"):
        self.best, self.decision = best, Decision()
        self.ticks, self.spent, self.changes = 0, 0.0, []

    def state(self, name):
        return self.decision.shed.get(name, self.best)

    def run(self, seconds, **rates):
        for _ in range(round(seconds / TICK)):
            self.ticks += 1
            load = sum(rate * PRICE[self.state(name)] for name, rate in rates.items())
            own = TICK / (1 + load)
            calls = {n: round(r * own) for n, r in rates.items() if self.state(n) != "sampled"}
            unprobed = [n for n in self.decision.shed if self.state(n) == "sampled"]
            peeked = {n: rates.get(n, 0) for n in unprobed} if self.ticks % 20 == 0 else {}
            before, now = self.decision.shed, self.ticks * TICK
            self.spent += load * own
            self.decision = govern(
                charge(self.decision, BUDGET, TICK, load * own),
                BUDGET,
                Usage(now, TICK, calls, peeked),
                dict.fromkeys([*rates, *before], PRICE),
                self.best,
            )
            if self.decision.shed != before:
                self.changes.append(now)
        return self


def test_a_job_within_the_budget_keeps_every_probe():
    assert not Rank().run(600, send=4000, recv=4000).changes


def test_a_short_burst_is_traced_in_full():
    assert not Rank().run(0.05, send=500_000).run(10).run(0.05, send=500_000).changes


def test_a_hot_function_is_shed_within_a_quarter_of_a_second_and_alone():
    rank = Rank().run(0.25, poll=5e6, reduce=500)
    assert rank.decision.shed == {"poll": "sampled"}


def test_a_burst_beside_a_hot_function_is_spared():
    rank = Rank().run(0.05, poll=5e6, bcast=200_000).run(1, poll=5e6)
    assert rank.decision.shed == {"poll": "sampled"}


def test_the_dearest_goes_first():
    assert Rank().run(30, send=15_000, recv=2000).decision.shed == {"send": "sampled"}


def test_counts_are_kept_where_giving_up_times_is_enough():
    cheap_counts = {"sampled": 0.0, "counted": 0.5e-6, "timed": 2e-6}
    usage = Usage(1.0, 0.25, {"send": 3750})
    decision = govern(Decision(credit=0.0), BUDGET, usage, {"send": cheap_counts}, "timed")
    assert decision.shed == {"send": "counted"}


def test_counts_over_a_long_time_do_not_decide_how_far_to_shed():
    drained, prices = Decision(credit=0.0), {"send": PRICE}
    decision = govern(drained, BUDGET, Usage(2.0, 2.0, {"send": 25_000}), prices, "timed")
    assert not decision.shed
    decision = govern(decision, BUDGET, Usage(2.005, 0.005, {"send": 2000}), prices, "timed")
    assert decision.shed == {"send": "sampled"}


def test_a_function_that_cools_is_restored():
    rank = Rank().run(5, send=1e6).run(4, send=100)
    assert rank.state("send") == "timed" and len(rank.changes) == 2


def test_a_rate_near_the_budget_does_not_flap():
    assert len(Rank().run(600, send=10_500).changes) == 1


def test_a_job_with_phases_is_restored_ever_more_rarely():
    rank = Rank()
    for _ in range(50):
        rank.run(1, send=1e6).run(5, send=0)
    assert len(rank.changes) == 3


def test_a_rank_with_no_return_probes_is_restored_to_counting():
    rank = Rank("counted").run(1, send=1e6)
    assert rank.state("send") == "sampled"
    assert rank.run(5).state("send") == "counted"


rates = st.dictionaries(st.sampled_from("abcdefgh"), st.floats(0, 7).map(lambda power: 10**power))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 10), rates), min_size=1, max_size=6))
def test_any_job_keeps_to_the_budget_and_keeps_its_rare_calls(phases):
    rank = Rank()
    for seconds, phase in phases:
        rank.run(seconds, rare=100, **phase)
        assert rank.state("rare") == "timed"
    allowance = BURST_SECONDS + (len(rank.changes) + 1) * (BURST_SECONDS / 4 + 2 * TICK)
    assert rank.spent <= BUDGET * rank.ticks * TICK + allowance


@settings(derandomize=True, max_examples=12, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 5), rates), max_size=4), st.sampled_from(["timed", "counted"])
)
def test_after_any_past_a_job_that_calms_down_gets_every_probe_back(phases, best):
    rank = Rank(best)
    for seconds, phase in phases:
        rank.run(seconds, **phase)
        assert 0 <= rank.decision.credit <= BURST_SECONDS
        assert best not in rank.decision.shed.values()
    assert rank.run(36, **dict.fromkeys("abcdefgh", 50)).decision.shed == {}


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(rates.filter(bool), min_size=1, max_size=4), st.floats(0, 0.99))
def test_no_job_within_the_budget_loses_a_probe(phases, share):
    rank = Rank()
    for phase in phases:
        scale = share * BUDGET / PRICE["timed"] / sum(phase.values())
        rank.run(3, **{name: rate * scale for name, rate in phase.items()})
    assert not rank.changes
