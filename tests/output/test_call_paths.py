"""Call paths in the text report, in folded stacks and in comparisons, on made-up profiles."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import click
import pytest

from mpitrace.analysis.comparison import compare
from mpitrace.analysis.diagnose import diagnose
from mpitrace.analysis.excess import busiest_excess
from mpitrace.analysis.stack_tree import stack_tree
from mpitrace.errors import ProfileError
from mpitrace.output.comparison import comparison_json, comparison_text
from mpitrace.output.file import save
from mpitrace.output.folded import folded_lines
from mpitrace.output.html.page import render, render_comparison
from mpitrace.output.stack_tree import stacks_json
from mpitrace.output.text import report
from mpitrace.output.verdict import verdict_lines
from mpitrace.profile.file import load
from mpitrace.profile.model import CallPath, FunctionStats, Thread
from mpitrace.profile.values import ELIDED, MAX_STACK_FRAMES, Location, Stack
from support.call_paths import frame, rank_with_paths, stack, with_many_paths
from support.profiles import AWKWARD_TEXT, profile, rank, realistic_profile, realistic_rank

# Debian has the FlameGraph project's script only as a part of this package.
FLAMEGRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
RADIATION = "main:3 step:9 radiation:20 global_sum:4 MPI_Allreduce"
ASSEMBLE = "main:3 step:9 radiation:19 assemble:88"
FLUX = "main:3 step:10 dynamics:29 flux:4"
COMMON = {
    "main:3 step:10 dynamics:30 global_sum:4 MPI_Allreduce": 0.4,
    "main:3 step:11 dynamics:31 halo:7 MPI_Waitall": 0.3,
    "main:5 MPI_Bcast": 0.05,
    "other MPI_Send": 0.25,
    FLUX: 3.0,
}


def model(extra=4.1, **fields):
    """Rank 1 assembles for longer, and the other two wait for it."""
    shares = [(0.9, extra), (0.9 + extra, 0.0), (0.9, extra)]
    return profile(
        *(
            rank_with_paths(number, {**COMMON, ASSEMBLE: work, RADIATION: wait}, **fields)
            for number, (work, wait) in enumerate(shares)
        )
    )


def block(lines, title):
    """The cells of the table with that title. A tree's lines are spelled in ASCII."""
    text = click.unstyle("\n".join(lines)).translate(str.maketrans("├└│─", "+`|-"))
    rows = text.partition(f"\n{title}")[2].partition("\n\n")[0].splitlines()[1:]
    return [re.split(r"(?<=[^ |]) {2,}", row) for row in rows]


def test_the_tree_tells_callers_of_one_wrapper_apart():
    lines = list(report(model(), 120))
    assert block(lines, "MPI time by call path (estimated)") == [
        ["main > step", "~10.3 s", "~92.0%"],
        ["+- radiation > global_sum > MPI_Allreduce", "~8.20 s", "~73.2%", "solver.c:9"],
        ["`- dynamics", "~2.10 s", "~18.8%", "solver.c:10,11"],
        ["   +- global_sum > MPI_Allreduce", "~1.20 s", "~10.7%", "solver.c:30"],
        ["   `- halo > MPI_Waitall", "~900 ms", "~8.0%", "solver.c:31"],
        ["other", "~900 ms", "~8.0%"],
    ]


@pytest.mark.parametrize("width", [40, 80, 120])
def test_a_tree_of_many_long_paths_fits(width):
    lines = list(report(profile(with_many_paths(realistic_rank(0))), width))
    assert max(len(click.unstyle(line)) for line in lines) <= width
    if width > 40:
        rows = block(lines, "MPI time by call path")
        assert 10 < len(rows) <= 24 and any(row[0].endswith("- other") for row in rows)


def test_a_long_chain_keeps_its_ends_and_recursion_is_one_step():
    callers = " ".join(f"long_function_name_{letter}" for letter in "abbbcdefgh")
    lines = report(profile(rank_with_paths(0, {f"main {callers} MPI_Recv": 1.0})), 120)
    [[chain, *_]] = block(lines, "MPI time by call path")
    assert chain.startswith(
        "main > long_function_name_a > long_function_name_b > long_function_name_c"
    )
    assert chain.endswith(" > ... > MPI_Recv")


def test_a_profile_without_paths_has_no_tree():
    assert "call path" not in "\n".join(report(realistic_profile(2), 120))


def test_the_report_and_the_verdict_say_where_the_busiest_rank_spends_more():
    said = "rank 1 spends ~4.10 s more in assemble (solver.c:88) than the rest"
    said += ": ~5.00 s against ~900 ms"
    assert f"Busiest   {said}" in map(click.unstyle, report(model(), 120))
    assert ("Excess", said) in verdict_lines(diagnose(model()).jobs[0])


def test_an_excess_in_a_library_leads_with_the_users_line():
    solving = Stack([Location("libpetsc.so", 1, "KSPSolve", owner="library"), frame("main:24")])

    def timed(number, seconds):
        plain = rank_with_paths(number, {"main:24": seconds, "main MPI_Barrier": 9 - seconds})
        return replace(plain, paths=(CallPath(None, solving, seconds), plain.paths[1]))

    text = click.unstyle("\n".join(report(profile(timed(0, 1), timed(1, 8)), 120)))
    assert "rank 1 spends ~7.00 s more in main (solver.c:24) > KSPSolve than the rest" in text


def excess_of(busy, rest, **fields):
    def timed(number, paths):
        return rank_with_paths(number, {**paths, "main MPI_Barrier": 20 - sum(paths.values())})

    found = busiest_excess([replace(timed(0, rest), **fields), timed(1, busy)])
    return found and {part.frame.function: round(part.seconds, 2) for part in found[1]}


@pytest.mark.parametrize(
    ("busy", "named"),
    [
        # The hottest function is the same on both, and is not the difference.
        ({"main flux": 8, "main step assemble": 5}, {"assemble": 4}),
        # It is spread over what one function calls, or over the callers of one.
        ({"main flux": 8, **{f"main step assemble part{c}_": 1 for c in "abcde"}}, {"assemble": 4}),
        ({"main flux": 8, **{f"main by{c}_ assemble": 1 for c in "abcde"}}, {"assemble": 4}),
        ({"main flux": 11, "main step assemble": 3}, {"flux": 3, "assemble": 2}),
        ({"main flux": 8.3, "main step assemble": 1.2}, None),
    ],
)
def test_the_excess_is_named_by_the_function_that_explains_it(busy, named):
    assert excess_of(busy, {"main flux": 8, "main step assemble": 1}) == named


def test_no_excess_is_claimed_from_what_was_not_seen():
    assert excess_of({"main flux": 12}, {"main flux": 8}) == {"flux": 4}
    assert excess_of({"main flux": 12}, {"other": 11}) is None
    assert (
        excess_of({"main flux": 12}, {"main flux": 1}, unobserved_seconds=11.0, mpi_seconds=8.0)
        is None
    )
    # Rank 0 was attached to later.
    parts = [{"main flux": 4 * n, "main MPI_Barrier": n} for n in (1, 2)]
    assert not busiest_excess([rank_with_paths(n, p, backend="bpf") for n, p in enumerate(parts)])


def test_folded_stacks_sum_a_folders_ranks_in_microseconds(workdir, mpitrace):
    for each in model().jobs[0].ranks:
        init = CallPath("MPI_Init", each.paths[0].stack, 9.0)
        each = replace(each, functions={**each.functions, "MPI_Init": FunctionStats(1, 9.0)})
        save(
            profile(replace(each, paths=(*each.paths, init)), size=3), workdir / f"{each.rank}.json"
        )
    result = mpitrace("report", ".", "--format", "folded")
    assert not result.stderr and result.stdout.splitlines() == [
        "main;MPI_Bcast 150000",
        "main;step;dynamics;flux 9000000",
        "main;step;dynamics;global_sum;MPI_Allreduce 1200000",
        "main;step;dynamics;halo;MPI_Waitall 900000",
        "main;step;radiation;assemble 6800000",
        "main;step;radiation;global_sum;MPI_Allreduce 8200000",
        "other;MPI_Send 750000",
    ]


def test_flamegraph_pl_reads_the_folded_stacks():
    if not FLAMEGRAPH.exists():
        pytest.skip("libdevel-nytprof-perl is not installed: run scripts/test")
    awkward = Stack([Location("a", 1, "Grid<a; b>::at 7"), frame("main")])
    ranks = [*model().jobs[0].ranks, rank(3, paths=(CallPath(None, awkward, 1.0),))]
    folded = "".join(folded_lines(profile(*ranks)))
    drawn = subprocess.run(
        ["perl", FLAMEGRAPH], input=folded, capture_output=True, text=True, check=True
    )
    assert not drawn.stderr
    titles = {title.text for title in ElementTree.fromstring(drawn.stdout).findall(".//{*}title")}
    assert titles >= {
        "all (28,000,000 samples, 100%)",
        "radiation (15,000,000 samples, 53.57%)",
        "MPI_Allreduce (8,200,000 samples, 29.29%)",
        "Grid(a: b)::at_7 (1,000,000 samples, 3.57%)",
    }


def test_without_paths_folded_stacks_have_the_sites_and_a_warning(workdir, mpitrace):
    older = realistic_profile(1, functions=1)
    save(older, workdir / "older.json")
    result = mpitrace("report", "older.json", "--format", "folded")
    figures = dict(line.rsplit(" ", 1) for line in result.stdout.splitlines())
    seconds = older.jobs[0].ranks[0].mpi_seconds
    assert int(figures["[...];Grid::step_0;MPI_Allreduce"]) == round(0.75e6 * seconds)
    assert "1 rank has no call paths" in result.stderr


@pytest.mark.parametrize(
    ("frames", "line"),
    [
        ([Location("a", 1, "a;b\nc 7\x1b")], r"a:b\nc 7\x1b 1000000"),
        ([Location("a", 1, "phase 2")], "phase_2 1000000"),
        ([Location("a", 1, "# x")], "_# x 1000000"),
        ([Location("solver", 1), Location("solver", 2), frame("main")], "main;[solver] 1000000"),
        ([frame("deep"), ELIDED], "[...];deep 1000000"),
        ([ELIDED, frame("main")], "main;other 1000000"),
    ],
)
def test_a_frame_is_one_field_of_one_folded_line(frames, line):
    one = profile(rank(0, paths=(CallPath(None, Stack(frames), 1.0),)))
    assert list(folded_lines(one)) == [f"{line}\n"]


def test_frame_names_stay_text_on_a_terminal():
    awkward = Stack([Location(AWKWARD_TEXT, 16, AWKWARD_TEXT, AWKWARD_TEXT, 3)] * 2)
    paths = (CallPath(AWKWARD_TEXT, awkward, 2.5), CallPath(None, awkward, 7.5))
    idle = rank(1, mpi_seconds=10.0, has_stacks=True)
    lines = [click.unstyle(line) for line in report(profile(rank(0, paths=paths), idle), 300)]
    assert all(line.isprintable() for line in lines)
    assert sum("<script>" in line for line in lines) == 4


def changes(baseline, current):
    document = json.loads(comparison_json(compare(baseline, current)))
    return {" ".join([*e["frames"], e["function"] or ""]).strip(): e for e in document["paths"]}


def test_a_baseline_compares_paths_of_builds_whose_lines_differ():
    before, after = model(), model(extra=1.1, build=3)
    first, second, *rest, last = changes(before, after).values()
    assert (first["frames"][-2:], first["function"]) == (
        ["radiation", "global_sum"],
        "MPI_Allreduce",
    )
    assert [each["seconds_change"] for each in (first, second, *rest)] == pytest.approx(
        [-2, -1, 0, 0, 0, 0]
    )
    assert (last["frames"], last["seconds_change"]) == (["other"], None)
    assert block(comparison_text(compare(before, after), 120), "MPI time by call path")[-1] == [
        "main > step > radiation > global_sum > MPI_Allreduce",
        *("~2.73 s -> ~733 ms", "~-2.00 s", "~-18.1 pt"),
    ]


def test_changes_that_cancel_out_are_both_shown():
    before, after = ({"main a_ x_": n, "main a_ y_": 10 - n} for n in (2, 7))
    runs = (profile(rank_with_paths(0, paths)) for paths in (before, after))
    rows = block(comparison_text(compare(*runs), 120), "Time outside MPI")
    assert {row[0][-2:]: row[2] for row in rows} == {
        "a_": "~0 s",
        "x_": "~+5.00 s",
        "y_": "~-5.00 s",
    }


@pytest.mark.parametrize(
    ("paths", "fields", "seconds"),
    [
        ({"main flux": 5}, {}, 0),
        ({"main flux": 5}, {"paths": ()}, None),
        ({"main flux": 5}, {"patterns": ("MPI_Send",)}, None),
        ({"main flux": 5, "other MPI_Bcast": 2}, {}, None),
    ],
    ids=["never taken", "no paths", "not watched", "may be in other"],
)
def test_a_path_that_a_run_lacks_is_zero_only_if_it_would_have_shown(paths, fields, seconds):
    before = profile(rank_with_paths(0, paths, **fields))
    after = profile(rank_with_paths(0, {"main flux": 5, "main remesh MPI_Bcast": 2}))
    change = changes(before, after)["main remesh MPI_Bcast"]
    assert change["baseline"]["seconds"] == seconds
    assert change["seconds_change"] == (None if seconds is None else 2)
    text = "\n".join(comparison_text(compare(before, after), 200))
    assert ("remesh" in text) == (seconds == 0)
    assert ("The baseline has no call paths" in text) == ("paths" in fields)


def test_packed_paths_give_the_same_reports_and_a_bad_index_is_refused(tmp_path):
    ranks = [with_many_paths(realistic_rank(number), 32) for number in range(4)]
    for each in ranks:
        save(profile(each, size=4), tmp_path / f"{each.rank}.json")
    whole, packed = load([tmp_path]), load([tmp_path], totals_only=True)
    assert [each.paths for each in packed.jobs[0].ranks] == [each.paths for each in ranks]
    assert list(report(packed, 120)) == list(report(whole, 120))
    assert list(folded_lines(packed)) == list(folded_lines(whole))

    damaged = tmp_path / "0.json"
    damaged.write_text(damaged.read_text().replace('"stack":3,', '"stack":999,'))
    with pytest.raises(ProfileError, match="index into `stacks`"):
        load([damaged], totals_only=True)


def test_the_deepest_stack_fits_every_output():
    deep = stack(" ".join(f"level_{depth}_" for depth in range(400)))
    one = rank_with_paths(
        0, {"main MPI_Recv": 1.0}, state="running", threads=(Thread(1, stack=deep),)
    )
    whole = profile(replace(one, paths=(CallPath("MPI_Recv", deep, 1.0),)))
    [line] = folded_lines(whole)
    assert line.count(";") <= MAX_STACK_FRAMES and ";[...];" in line
    assert block(report(whole, 120), "MPI time by")[0][0].endswith(" > ... > MPI_Recv")
    assert "level_399_" in render(whole, diagnose(whole))
    assert "level_399_" in render_comparison(compare(whole, whole))
    assert "level_399_" in stacks_json([stack_tree(whole.jobs[0])], whole)
