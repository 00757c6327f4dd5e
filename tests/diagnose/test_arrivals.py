"""Waiting and transfer in collectives: against known durations, and a program's own timers."""

import json
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from mpitrace.analysis.arrivals import split_collectives
from mpitrace.analysis.diagnose import diagnose
from mpitrace.analysis.lateness import latecomers
from mpitrace.output.file import save
from mpitrace.output.show import show_profile
from mpitrace.output.verdict import verdict_json
from mpitrace.profile.file import load
from mpitrace.profile.model import Call, CallPath
from mpitrace.profile.values import Location, Stack
from support.collectives import loop, ranks_in
from support.mpis import MPICH4, OPENMPI4
from support.product import mpitrace_command, ranks_of
from support.profiles import changed, profile


@pytest.fixture
def chance():
    return np.random.default_rng(1)


def alone_in(calls, work):
    """The ranks of a job with that one loop."""
    return ranks_in([calls], len(work), float((work + calls.seconds)[0].sum()))


def true_waiting(calls):
    return (calls.seconds - calls.seconds.min(axis=0)).sum()


def findings(ranks):
    found = json.loads(verdict_json(diagnose(profile(*ranks))))["findings"]
    return {each["kind"]: each | {"evidence": "\n".join(each["evidence"])} for each in found}


def in_turn(size, steps, stride=1):
    work = np.full((size, steps), 1e-3)
    work[np.arange(steps) // stride % size, np.arange(steps)] += 4e-3
    return work


@pytest.mark.parametrize(("size", "steps"), [(2, 97), (4, 200_003), (64, 5003)])
@pytest.mark.parametrize("transfer", [1e-6, 2e-3, 5e-2])
def test_the_split_is_close_whatever_the_noise_and_the_length(size, steps, transfer, chance):
    work = in_turn(size, steps) * chance.lognormal(0, 0.3, (size, steps))
    calls = loop("MPI_Allreduce", 7, work, transfer * chance.lognormal(0, 0.5, steps))
    total = split_collectives(alone_in(calls, work)).total
    assert total.seconds == pytest.approx(calls.seconds.sum())
    error = 1e-6 if steps < 500 else 0.03
    assert total.waiting_seconds == pytest.approx(true_waiting(calls), abs=error * total.seconds)
    caused = sum(each.caused_seconds for each in total.last.values())
    assert caused == pytest.approx(total.waiting_seconds)


@pytest.mark.parametrize("stride", [1, 16, 1000])
def test_ranks_that_take_turns_share_the_blame(stride):
    work = in_turn(4, 100_000, stride)
    ranks = alone_in(loop("MPI_Allreduce", 7, work, 1e-5), work)
    total = split_collectives(ranks).total
    shares = [total.last[number].own_seconds / total.waiting_seconds for number in range(4)]
    assert shares == pytest.approx([0.25] * 4, abs=0.04)
    assert total.transfer_seconds > 0.99 * 4 * 1e-5 * 100_000
    [(kind, finding)] = findings(ranks).items()
    assert kind == "moving_imbalance"
    assert finding["wasted_core_seconds"] == pytest.approx(3 * 4e-3 * 100_000, rel=0.03)
    assert "of the waiting, mostly at step (solver.c:7) > MPI_Allreduce" in finding["evidence"]


def test_one_long_wait_in_a_long_run_is_not_missed_nor_is_one_long_transfer():
    work, transfer = np.full((3, 300_000), 1e-4), np.full(300_000, 1e-4)
    work[2, 1234], transfer[99_999] = 20.0, 30.0
    total = split_collectives(alone_in(loop("MPI_Allreduce", 7, work, transfer), work)).total
    assert total.waiting_seconds == pytest.approx(40, rel=0.01)
    assert total.transfer_seconds == pytest.approx(180, rel=0.01)
    assert [number for number, _ in total.latest()] == [2]


def test_a_rank_that_only_passes_a_delay_on_is_not_blamed(capsys):
    """On a grid of 2 by 2, rank 3 keeps rank 2 in their row, which so comes late to its column."""
    none, late = np.zeros(5003), np.full(5003, 2e-3)
    loops = [
        loop("MPI_Allreduce", 7, np.array([none, none]), 1e-5, (0, 1), ordinal=0),
        loop("MPI_Allreduce", 7, np.array([none, late]), 1e-5, (2, 3), ordinal=0),
        loop("MPI_Barrier", 9, np.array([none, late]), 1e-5, (0, 2), ordinal=1),
        loop("MPI_Barrier", 9, np.array([none, late]), 1e-5, (1, 3), ordinal=1),
    ]
    ranks = ranks_in(loops, 4, 11.0)
    total = split_collectives(ranks).total
    assert total.waiting_seconds == pytest.approx(30, rel=0.02)
    assert total.last[3].own_seconds == pytest.approx(20, rel=0.02)
    assert total.last[2].passed_on_seconds == pytest.approx(10, rel=0.02)
    assert list(findings(ranks)) == ["load_imbalance"]
    show_profile(profile(*ranks))
    text = " ".join(capsys.readouterr().out.split())
    assert re.search(r"Last rank 3 for ~67% .* rank 2 for ~33% .* itself kept longer", text), text


def test_a_rank_that_waits_elsewhere_like_most_answers_for_its_own_delay():
    none, late = np.zeros(2003), np.full(2003, 2e-3)
    loops = [
        loop("MPI_Allreduce", 7, np.array([late, late]), 2e-3, (0, 1), ordinal=0),
        loop("MPI_Allreduce", 7, np.array([none, late]), 1e-5, (2, 3), ordinal=0),
        loop("MPI_Barrier", 9, np.array([late / 4, none, none, none]), 1e-5),
    ]
    last = split_collectives(ranks_in(loops, 4, 12.0)).total.last
    assert last[0].own_seconds == pytest.approx(3, rel=0.05)


def test_work_that_delays_one_site_does_not_explain_the_delay_at_another():
    turns = np.zeros((2, 2001))
    turns[0, 1::2], turns[1, ::2] = 4e-3, 4.4e-3
    steady = np.array([[0.0], [2.15e-3]]).repeat(2001, axis=1)
    loops = [loop("MPI_Barrier", 7, turns, 1e-5), loop("MPI_Allgather", 9, steady, 1e-5, ordinal=0)]

    def working(rank, **seconds):
        frames = {name: Location("solver", 1, name, "solver.c", 1, "user") for name in seconds}
        paths = [CallPath(None, Stack([frames[name]]), s) for name, s in seconds.items()]
        return replace(rank, paths=tuple(paths))

    first, second = ranks_in(loops, 2, 12.8)
    ranks = [working(first, refine=4.0), working(second, refine=4.4, assemble=4.3)]
    late = latecomers(split_collectives(ranks))
    assert [part.frame.function for part in late.ranks[0].excess] == ["assemble"]
    assert [place.frame.function for place, _ in late.suspects] == ["refine"]


def test_a_call_in_flight_excuses_no_earlier_delay():
    work = np.array([[1e-3], [5e-3]]).repeat(2003, axis=1)
    early, late = alone_in(loop("MPI_Barrier", 7, work, 1e-5), work)
    call = Call("MPI_Recv", Location(), 60.0)
    stuck = changed(late, state="running", current_call=call, mpi_seconds=late.mpi_seconds + 60)
    assert split_collectives([early, stuck]).total.last[1].own_seconds == pytest.approx(8, rel=0.02)


def test_imbalance_says_who_came_last():
    work = np.array([[1e-3], [5e-3], [1e-3]]).repeat(2003, axis=1)
    [finding] = findings(alone_in(loop("MPI_Barrier", 7, work, 1e-5), work)).values()
    assert (finding["kind"], finding["culprits"]) == ("load_imbalance", [1])
    assert "Last: rank 1 for ~100% of the ~16.0 s of waiting" in finding["evidence"]


def test_ranks_may_call_from_different_lines():
    work = np.array([[1e-3], [5e-3]]).repeat(2003, axis=1)
    early, late = (alone_in(loop("MPI_Barrier", line, work, 1e-5), work) for line in (7, 9))
    first, second = split_collectives([early[0], late[1]]).sites.items()
    assert (first[0].frame.line, list(first[1].last), second[1].waiting_seconds) == (7, [1], 0)
    assert first[1].waiting_seconds == pytest.approx(2003 * 4e-3, rel=0.01)


def test_transfers_of_many_sizes_are_no_waiting_and_without_a_sample_that_is_unknown(chance):
    work = np.full((4, 5003), 1e-3)
    ranks = alone_in(loop("MPI_Alltoall", 7, work, chance.uniform(1e-4, 2e-2, 5003)), work)
    [finding] = findings(ranks).values()
    assert "of which ~0% is waiting for the last rank" in finding["evidence"]
    assert "evening out the work will not help" in finding["advice"]

    bare = [replace(rank, collective_sample=None) for rank in ranks]
    assert split_collectives(bare) is None
    assert "of which 99% is beyond the shortest call" in findings(bare)["communication"]["evidence"]


def test_nothing_is_split_where_a_member_was_not_seen():
    work = in_turn(4, 1009)
    ranks = alone_in(loop("MPI_Barrier", 7, work, 1e-5), work)
    assert split_collectives(ranks[:3]) is None
    assert split_collectives([*ranks[:3], replace(ranks[3], collective_sample=None)]) is None


def test_a_rank_that_was_saved_earlier_than_the_rest_is_not_taken_for_the_last():
    work = np.full((2, 20_000), 1e-3)
    whole, half = (alone_in(loop("MPI_Barrier", 7, w, 1e-3), w) for w in (work, work[:, :10_000]))
    split = split_collectives([whole[0], changed(half[1], state="running")])
    assert split.total.waiting_seconds == pytest.approx(0, abs=0.01)
    assert split.unsplit["MPI_Barrier"] == pytest.approx(10, rel=0.05)


def test_a_saved_profile_gives_the_same_split_in_every_format(tmp_path, capsys):
    work = in_turn(2, 2000)
    original = profile(*alone_in(loop("MPI_Barrier", 7, work, 1e-3), work))
    save(original, tmp_path / "job.json")
    loaded = load([tmp_path / "job.json"])
    assert loaded == original
    show_profile(loaded, "json")
    [site] = json.loads(capsys.readouterr().out)["jobs"][0]["collectives"]["sites"]
    assert (site["waiting_seconds"], site["transfer_seconds"]) == pytest.approx((8, 4), rel=0.03)
    for format in ("text", "html"):
        show_profile(loaded, format)
        assert capsys.readouterr().out.count(f"~{site['waiting_seconds']:.2f} s") >= 2


@pytest.mark.alone
@pytest.mark.parametrize(
    "mpi", [OPENMPI4, pytest.param(MPICH4, marks=pytest.mark.extended)], ids=str
)
def test_the_split_agrees_with_a_programs_own_timers(mpi, program, launch, mpitrace, workdir):
    run = [mpitrace_command(), "run", "--output-dir", workdir / "out", "--listen", 0, "--"]
    job = launch(mpi, program(mpi, "arrivals.c"), 2003, prefix=run)
    job.wait()
    waited = defaultdict(dict)
    for function, number, seconds in re.findall(r"^waited (\w+) (\d) (\S+)$", job.stdout, re.M):
        waited[function][int(number)] = float(seconds)
    document = mpitrace("report", workdir / "out", "--format", "json").json()

    sites = {site["function"]: site for site in document["jobs"][0]["collectives"]["sites"]}
    assert sites.keys() == waited.keys() == {"MPI_Barrier", "MPI_Allgather", "MPI_Allreduce"}
    # A rank that loses its CPU inside a call seems to wait, which the program's timers do not see.
    error = 0.1 * sum(site["waiting_seconds"] + site["transfer_seconds"] for site in sites.values())
    for function, site in sites.items():
        caused = {each["rank"]: each["caused_seconds"] for each in site["last"]}
        waiting = {number: caused.get(1 - number, 0.0) for number in (0, 1)}
        assert waiting == pytest.approx(waited[function], abs=error), function
    assert sites["MPI_Allreduce"]["transfer_seconds"] > sites["MPI_Allreduce"]["waiting_seconds"]
    for rank in ranks_of(document):
        assert sum(len(each["sequences"]) for each in rank["collective_sample"]["sites"]) == 511

    found = mpitrace("diagnose", workdir / "out", "--format", "json").json()["findings"]
    [evidence] = ["\n".join(f["evidence"]) for f in found if f["kind"] == "moving_imbalance"]
    assert re.search(r"Last: rank 1 .* more in assemble \(arrivals\.c", evidence), evidence
    assert "Late in: probably refine (arrivals.c" in evidence, evidence
