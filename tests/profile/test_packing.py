"""The quick ways of reading a large profile give what the plain ones do."""

import io
import json
from dataclasses import fields
from pathlib import Path

import pytest

from mpitrace.analysis import collective_sums
from mpitrace.analysis.arrivals import split_collectives
from mpitrace.errors import ProfileError
from mpitrace.output.encoding import encode
from mpitrace.output.text import report
from mpitrace.profile.collectives import Counts
from mpitrace.profile.decoding import Decoder
from mpitrace.profile.model import CallSite, FunctionStats, Profile
from mpitrace.profile.outline import outline_by_lines
from mpitrace.profile.packed_paths import path_totals
from support.profiles import job, profile, realistic_profile
from support.recorded import recorded_rank

SAMPLE = Path(__file__).with_name("every-field.json")


def text_of(whole):
    return "".join(encode(whole)).encode()


def decoded(text, totals_only):
    return Decoder(totals_only, checks_figures=True).decode(text, "job.json")


@pytest.fixture(scope="module")
def recorded():
    return profile(*(recorded_rank(number, 19) for number in range(19)))


def test_packed_functions_keep_every_figure():
    whole, totals = (decoded(SAMPLE.read_bytes(), each) for each in (False, True))
    figures = {each.name for each in fields(FunctionStats)} - {"histogram", "sites"}
    for (_, rank), (_, packed) in zip(whole.each_rank(), totals.each_rank(), strict=True):
        assert list(packed.functions) == list(rank.functions)
        for name, stats in rank.functions.items():
            twin = packed.functions[name]
            for figure in (*figures, "calls_accuracy"):
                assert getattr(twin, figure) == getattr(stats, figure)
            sites = (CallSite(*(getattr(s, f.name) for f in fields(CallSite))) for s in twin.sites)
            assert tuple(sites) == stats.sites


def test_the_report_is_the_same(recorded):
    assert list(report(decoded(text_of(recorded), True), 100)) == list(report(recorded, 100))


def test_some_ranks_do_not_get_the_sums_of_their_whole_file(recorded):
    plain, packed = recorded.jobs[0].ranks, decoded(text_of(recorded), True).jobs[0].ranks
    for chosen in (range(19), range(7), [0] * 19):
        expected = path_totals(plain[at] for at in chosen)
        assert path_totals(packed[at] for at in chosen) == pytest.approx(expected)


def test_batches_of_collectives_add_up(recorded, monkeypatch):
    whole = split_collectives(recorded.jobs[0].ranks).total
    monkeypatch.setattr(collective_sums, "_BATCH_ROWS", 1000)
    batched = split_collectives(recorded.jobs[0].ranks).total
    assert batched.waiting_seconds == pytest.approx(whole.waiting_seconds)
    assert batched.last.keys() == whole.last.keys()
    for number, lateness in whole.last.items():
        assert batched.last[number].caused_seconds == pytest.approx(lateness.caused_seconds)


def test_counts_may_be_large():
    assert Counts.of([7, 2**40]).tolist() == [7, 2**40]


def test_our_own_files_are_outlined_by_their_lines():
    ranks = realistic_profile(3).jobs[0].ranks
    text = text_of(Profile((job(*ranks[:2]), job(launch="7.0"), job(ranks[2], launch="8.0"))))
    jobs = outline_by_lines(io.BytesIO(text), "job.json").jobs
    assert [[json.loads(bytes(r))["rank"] for r in each.ranks] for each in jobs] == [
        [0, 1],
        [],
        [2],
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param(b',\n{"rank":2', b',{"rank":2', id="two ranks on a line"),
        pytest.param(b',"pid":1001', b',\n"pid":1001', id="a rank on two lines"),
        pytest.param(b"\n", b"\r\n", id="from Windows"),
        pytest.param(b'"invocations":', b'"future":\n{"rank":9}\n,"invocations":', id="no rank"),
    ],
)
def test_other_line_breaks_change_nothing(old, new):
    whole = realistic_profile(3)
    assert old in text_of(whole)
    assert decoded(text_of(whole).replace(old, new), False) == whole


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"line":41', b'"line":[]', r"ranks\[0\].functions\[...\].sites\[1\].location.line"),
        (b'"observed_seconds":1.0', b'"observed_seconds":-5', r"history\[0\].observed_seconds"),
        (b'"host":', b'"host"', "is damaged"),
        (b',\n{"rank":1', b'\n{"rank":1', "is damaged"),
    ],
)
def test_damage_is_found_and_placed(old, new, cause):
    with pytest.raises(ProfileError, match=cause):
        decoded(text_of(realistic_profile(2)).replace(old, new), True)
