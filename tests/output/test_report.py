"""The report, as text and as CSV, and comparisons."""

import csv
import io
import json
import os
import re

import pytest
from hypothesis import given
from rich.cells import cell_len

from mpitrace.analysis.comparison import compare
from mpitrace.output.comparison import comparison_text
from mpitrace.output.file import save
from mpitrace.output.show import FORMATS, show_profile
from mpitrace.output.table import shorten
from mpitrace.output.wording import duration
from mpitrace.profile.model import Call, CallSite, FunctionStats, HotFunction
from mpitrace.profile.notes import Note
from mpitrace.profile.values import Location
from support.processes import run
from support.product import mpitrace_command
from support.profiles import awkward_profile, profile, rank, realistic_profile
from support.strategies import profiles, seeded

HALO = Location("solver", 0x10, "exchange", "/src/halo.c", 88)


@pytest.fixture(autouse=True)
def _no_width_from_the_environment(monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)


def shown(what, format="text"):
    stream = io.StringIO()
    show_profile(what, format, stream)
    return stream.getvalue()


def rows(text, start):
    """The cells of the lines that begin with `start`."""
    return [re.split(r"  +", line) for line in text.splitlines() if line.startswith(start)]


def sender(number, calls, seconds, **fields):
    stats = FunctionStats(calls, seconds, sites=(CallSite(HALO, calls, seconds),))
    return rank(number, mpi_seconds=seconds, functions={"MPI_Send": stats}, **fields)


def test_figures_over_ranks_count_a_rank_that_never_called_as_zero():
    hot = (HotFunction(Location("solver", 64, "relax"), 6.0),)
    ranks = sender(0, 1009, 1.0), sender(1, 7, 5.0), rank(2, mpi_seconds=0.0, hot_functions=hot)
    text = shown(profile(*ranks))
    assert rows(text, "MPI_Send") == [
        ["MPI_Send", "1,016", "6.00 s", "20.0%", "0 s", "2.00 s", "5.00 s", "1"]
    ]
    assert rows(text, "1 ") == [["1", "n01", "1001", "7", "5.00 s", "50.0%", "MPI_Send", "running"]]
    assert rows(text, "exchange") == [
        ["exchange (halo.c:88) > MPI_Send", "1,016", "6.00 s", "20.0%"]
    ]
    assert rows(text, "relax") == [["relax (solver)", "~6.00 s", "~20.0%", "~6.00 s", "2"]]
    assert "20.0% of the time; min 0.0% (rank 2), max 50.0% (rank 1)" in text


def test_unknown_is_never_zero_and_a_partly_known_sum_is_an_estimate():
    unknown = shown(profile(sender(0, 5, None)))
    assert rows(unknown, "MPI_Send") == [["MPI_Send", "5", *"??????"]]
    assert rows(unknown, "In MPI") == [["In MPI", "unknown"]]
    partly = shown(profile(sender(0, 5, None), sender(1, 6, 2.0)))
    assert rows(partly, "MPI_Send")[0][1:3] == ["11", "~2.00 s"]
    assert "~ marks an estimate" in partly
    assert "~" not in shown(profile(sender(0, 5, 1.0)))


def test_dead_and_missing_ranks_notes_and_overhead():
    call = Call("MPI_Recv", HALO)
    ranks = [
        rank(n, state="died", current_call=call, notes=(Note("other", sentence="Sampled."),))
        for n in (0, 1, 2)
    ]
    last = rank(5, state="died", last_call=call, overhead_seconds=0.15, dropped_records=3)
    text = shown(profile(*ranks, last, size=10**9))
    assert [cells[1] for cells in rows(text, "Died")] == [
        "rank 5 after exchange (halo.c:88) > MPI_Recv",
        "ranks 0-2 during exchange (halo.c:88) > MPI_Recv",
    ]
    assert "999,999,996 ranks, left out of every figure: 3-4,6-999999999" in text
    assert "On ranks 0-2: Sampled." in text
    assert "dropped 3 records" in text
    assert "~1.5%" in rows(text, "Overhead")[0][1]


def test_a_large_job_is_as_short_as_a_small_one_and_shows_its_outlier():
    small, large = (
        shown(profile(*(sender(n, 5, 0.1 if n == size - 9 else 5.0) for n in range(size))))
        for size in (17, 5000)
    )
    assert len(large.splitlines()) == len(small.splitlines())
    assert rows(large, "4991 ")[0][5] == "1.0%"
    assert "4,984 more ranks" in large


@pytest.mark.parametrize("width", [40, 60, 80])
def test_narrow_windows_keep_whole_figures(width, monkeypatch):
    job = profile(sender(0, 123_456_789, 1.0, host="漢字" * 30))
    monkeypatch.setenv("COLUMNS", str(width))
    assert max(map(cell_len, (shown(job) + shown(realistic_profile(20))).splitlines())) <= width
    assert rows(shown(job), "MPI_Send")[0][1] == "123,456,789"


@pytest.mark.parametrize(
    ("site", "short"),
    [
        ("Lib::Comm::reverse (lib.so.0+0x2b0caa)", "Lib::Comm::reverse"),
        ("Lib::Comm::reverse (comm.cpp:88)", "reverse (comm.cpp:88)"),
        ("exchange_all_the_halos (halo.c:88)", "exchange_al..(halo.c:88)"),
    ],
)
def test_a_shortened_call_site_keeps_its_function_and_line(site, short):
    assert shorten(site, 24) == short


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 s"), (2.1e-8, "21.0 ns"), (0.99996, "1.00 s"), (0.0123, "12.3 ms"), (9e4, "90,000 s")],
)
def test_durations_have_three_digits(seconds, text):
    assert duration(seconds) == text


@pytest.mark.parametrize("format", FORMATS)
def test_a_users_text_cannot_drive_the_terminal(format):
    text = shown(awkward_profile(), format)
    assert text.replace("\n", "").isprintable()
    assert "SUM(A1)" in text


def test_csv_has_plain_figures_and_no_formula():
    [row] = csv.DictReader(
        io.StringIO(shown(profile(sender(3, 1009, None, command="a;=b")), "csv"))
    )
    expected = {"rank": "3", "function": "MPI_Send", "calls": "1009", "seconds": ""}
    assert (expected | {"seconds_exact": "false", "command": "a;'=b"}).items() <= row.items()
    for row in csv.DictReader(io.StringIO(shown(awkward_profile(), "csv"))):
        for column in ("job_id", "launch", "host", "command", "function"):
            assert row[column].startswith('\'=SUM(A1) "a",\\b\\n<script>')


@seeded
@given(profiles)
def test_any_profile_can_be_shown(any_profile):
    for format in FORMATS:
        assert shown(any_profile, format).replace("\n", "").isprintable()
    if any(job.ranks for job in any_profile.jobs):
        assert list(comparison_text(compare(realistic_profile(1), any_profile), 80))


@pytest.mark.parametrize(("no_color", "styled"), [(None, True), ("1", False)])
def test_styles_on_a_terminal_unless_no_color(workdir, no_color, styled):
    save(awkward_profile(), workdir / "job.json")
    command = ["script", "-qec", f"'{mpitrace_command()}' report job.json", os.devnull]
    output = run(command, cwd=workdir, env={"NO_COLOR": no_color, "TERM": "xterm"}).stdout
    assert set(re.findall("\x1b...", output)) == ({"\x1b[1m", "\x1b[0m"} if styled else set())


def test_a_closed_pipe_is_quiet_and_a_full_disk_is_not(workdir):
    save(realistic_profile(100), workdir / "job.json")
    script = 'set -o pipefail; "$0" report job.json --format csv | head -1'
    assert run(["bash", "-c", script, mpitrace_command()], cwd=workdir).stderr == ""
    script = '"$0" report job.json > /dev/full'
    full = run(["sh", "-c", script, mpitrace_command()], status=1, cwd=workdir)
    assert full.stderr.startswith("Error: cannot write to standard output: No space left")
    assert len(full.stderr.splitlines()) == 2


def test_a_damaged_file_is_a_warning_beside_others_and_an_error_alone(workdir, mpitrace):
    save(profile(rank(0), size=2), workdir / "0.json")
    (workdir / "1\x1b.json").write_text('{"format_version": 1, "jo')
    both = mpitrace("report", ".", "--format", "json")
    assert [each["rank"] for each in both.json()["jobs"][0]["ranks"]] == [0]
    assert both.stderr.startswith("Warning: A file was left out: 1\\x1b.json is damaged")
    alone = mpitrace("report", "1\x1b.json", status=1)
    assert re.fullmatch(r"Error: 1\\x1b.json is damaged: .*truncated.\nCopy .*\n", alone.stderr)


def test_a_change_too_small_to_show_is_not_negative(workdir, mpitrace):
    save(profile(sender(0, 101, 6.0001)), workdir / "before.json")
    save(profile(sender(0, 101, 6.0)), workdir / "after.json")
    text = mpitrace("report", "after.json", "--baseline", "before.json").stdout
    assert rows(text, "MPI_")[0][-1] == "+0.0 pt"


def test_a_baseline_compares_means_over_ranks(workdir, mpitrace):
    bcast = {"MPI_Bcast": FunctionStats(14, 1.0, seconds_exact=False)}
    save(profile(sender(0, 101, 6.0)), workdir / "before.json")
    save(profile(sender(0, 202, 4.0), rank(1, functions=bcast)), workdir / "after.json")
    arguments = ["report", "after.json", "--baseline", "before.json"]
    text = mpitrace(*arguments).stdout
    assert rows(text, "MPI_") == [
        ["MPI_Send", "101", "6.00 s -> 2.00 s", "-4.00 s", "60.0% -> 20.0%", "-40.0 pt"],
        ["MPI_Bcast", "0 -> 7", "0 s -> ~500 ms", "~+500 ms", "0.0% -> ~5.0%", "~+5.0 pt"],
    ]
    assert "compare shares" in text
    document = json.loads(mpitrace(*arguments, "--format", "json").stdout)
    assert (document["baseline"]["ranks"], document["current"]["ranks"]) == (1, 2)
    assert document["functions"]["MPI_Send"]["seconds_change"] == -4.0
    assert "text, json or html" in mpitrace(*arguments, "--format", "csv", status=2).stderr
