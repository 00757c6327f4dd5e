"""Merging, and its laws."""

from hypothesis import given

from mpitrace.analysis.diagnose import diagnose
from mpitrace.output.encoding import encode
from mpitrace.output.file import save
from mpitrace.output.notes import sentence
from mpitrace.profile.decoding import Decoder
from mpitrace.profile.file import load
from mpitrace.profile.inspection import Inspection, Snapshot
from mpitrace.profile.merge import merge
from mpitrace.profile.model import Profile
from support.profiles import profile, rank
from support.strategies import profiles, seeded


def test_nodes_join_in_rank_order_and_launches_stay_apart():
    parts = [
        profile(rank(10), rank(None, pid=5), size=None),
        profile(rank(2), size=16),
        profile(rank(2), launch="4812.1"),
    ]
    first, second = merge(parts).jobs
    assert (first.size, [each.label for each in first.ranks]) == (16, ["2", "10", "n01:5"])
    assert (second.launch, len(second.ranks)) == ("4812.1", 1)


def test_what_each_profile_lacks_is_kept():
    first = Profile((), warnings=("a",), attach_failures=2, silent_nodes=("n02",))
    second = Profile((), warnings=("b",), silent_nodes=("n01", "n02"))
    assert merge([first, second]) == Profile((), ("a", "b"), 2, ("n01", "n02"))


def test_a_copy_is_dropped_silently():
    assert merge([profile(rank()), profile(rank())]) == profile(rank())


def test_the_fuller_figures_of_a_rank_win_with_a_warning():
    whole, later = rank(ended_at=100.0), rank(ended_at=200.0, observed_seconds=3.0)
    merged = merge([profile(later), profile(whole)])
    assert merged.jobs[0].ranks == (whole,)
    assert "more than once" in sentence(merged.warnings[0])


def test_a_later_look_at_a_hang_or_a_death_is_kept_beside_the_fuller_figures(workdir):
    def loaded(*copies):
        paths = [workdir / f"{number}.json" for number in range(len(copies))]
        for copy, path in zip(copies, paths, strict=True):
            save(profile(copy), path)
        return load(paths)

    whole = rank(ended_at=100.0)
    stopped = Inspection(tuple(Snapshot(at, "stopped") for at in (197.0, 198.0, 199.0)))
    hung = rank(ended_at=200.0, observed_seconds=3.0, stalled_seconds=3.0, inspection=stopped)
    dead = rank(ended_at=200.0, observed_seconds=3.0, state="died")
    for later in (hung, dead):
        [(_, merged)] = loaded(later, whole).each_rank()
        assert (merged.observed_seconds, merged.ended_at) == (whole.observed_seconds, 200.0)
        assert (merged.inspection, merged.state) == (later.inspection, later.state)
        assert merged.coverage.may_miss_calls
    whole = rank(started_at=90.0, ended_at=100.0)
    assert diagnose(loaded(whole, hung)).jobs[0].verdict == "hung"
    moved_on = rank(ended_at=300.0, observed_seconds=3.0)
    assert loaded(hung, whole, moved_on).jobs[0].ranks == (whole,)


def test_of_two_saves_during_finalize_the_later_wins():
    """Observed time stands still in MPI_Finalize."""
    saved, last = rank(ended_at=100.0, state="running"), rank(ended_at=101.0, state="finalized")
    assert merge([profile(last), profile(saved)]).jobs[0].ranks == (last,)


@seeded
@given(profiles, profiles, profiles)
def test_order_grouping_and_repeats_do_not_matter_and_no_rank_is_lost(a, b, c):
    merged = merge([a, b, c])
    assert merge([c, a, b, a]) == merged
    assert merge([a, merge([b, c])]) == merged
    given_ranks = {(job.launch, rank.label) for p in (a, b, c) for job, rank in p.each_rank()}
    assert sorted((job.launch, rank.label) for job, rank in merged.each_rank()) == sorted(
        given_ranks
    )

    # Each rank is one that was given, and none that covers more is dropped.
    every = [(job.launch, rank) for part in (a, b, c) for job, rank in part.each_rank()]
    has_rival = False
    for job, kept in merged.each_rank():
        same = [r for launch, r in every if (launch, r.label) == (job.launch, kept.label)]
        assert kept in same
        assert kept.observed_seconds == max(rank.observed_seconds for rank in same)
        has_rival |= any(rank != kept for rank in same)
    assert bool(merged.warnings) == has_rival


@seeded
@given(profiles)
def test_a_profile_survives_its_file(original):
    assert Decoder().decode("".join(encode(original)).encode(), "file") == original
