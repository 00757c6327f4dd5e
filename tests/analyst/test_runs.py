"""`report --scaling`, `--fail-above` and a window of time, on made-up runs."""

import csv
import io
import json

import pytest
from click.testing import CliRunner

import mpitrace
from mpitrace.cli.main import main
from mpitrace.output.file import save
from mpitrace.profile.ending import Ending
from mpitrace.profile.model import Checkpoint, FunctionStats, Pauses
from mpitrace.profile.pauses import figures_of
from support.profiles import changed, profile
from support.studies import START, run_of


@pytest.fixture
def report(tmp_path):
    """report(*profiles and words, status=0) -> its stdout, or for an error all its output"""

    def report(*arguments, status=0):
        words = []
        for index, each in enumerate(arguments):
            if not isinstance(each, str):
                save(each, tmp_path / f"{index}.json")
                each = tmp_path / f"{index}.json"
            words.append(str(each))
        result = CliRunner().invoke(main, ["report", *words], env={"COLUMNS": "200"})
        assert result.exit_code == status, (result.output, result.exception)
        return result.stdout if status in (0, 5) else f"{result.output}{result.exception}"

    return report


STRONG = run_of(4, 4.0, 2.0), run_of(1, 8.0, 0.0), run_of(2, 4.0, 1.0)


def test_strong_scaling_has_speedups_factors_and_what_grows(report):
    study = json.loads(report("--scaling", *STRONG, "--format", "json"))
    names = ["ranks", "wall_seconds", "speedup", "parallel_efficiency", "computation_scalability"]
    assert [[run[name] for name in names] for run in study["runs"]] == [
        pytest.approx(row)
        for row in ([1, 8, 1, 1, 1], [2, 5, 1.6, 0.8, 1], [4, 6, 4 / 3, 2 / 3, 0.5])
    ]
    assert study["runs"][2]["global_efficiency"] == pytest.approx(1 / 3)
    assert study["functions"] == [
        {
            "function": "MPI_Allreduce",
            "seconds": [0, 1, 2],
            "excess_seconds": 2,
            "seconds_exact": True,
        }
    ]
    assert {(*path["frames"], path["function"]) for path in study["paths"]} == {
        ("main", "norm", "MPI_Allreduce"),
        ("main", "sweep", None),
    }
    text = report("--scaling", *STRONG)
    assert "a speed-up of 1.33 from 1 to 4 ranks" in text and "main > norm > MPI_Allreduce" in text
    rows = csv.DictReader(io.StringIO(report("--scaling", *STRONG, "--format", "csv")))
    assert [float(row["speedup"]) for row in rows] == pytest.approx([1, 1.6, 4 / 3])


def test_weak_scaling_expects_a_constant_time(report):
    runs = run_of(2, 4.0, 0.0), run_of(8, 4.0, 1.0)
    study = json.loads(report("--scaling", "--weak", *runs, "--format", "json"))
    last = study["sizes"][1]
    assert (last["efficiency"], last["speedup"], last["computation_scalability"]) == (0.8, 3.2, 1)
    assert [path["function"] for path in study["paths"]] == ["MPI_Allreduce"]


def test_a_constant_time_in_init_is_not_said_to_grow(report):
    runs = (run_of(n, 4 / n, 0.0, functions={"MPI_Init": FunctionStats(1, 0.5)}) for n in (1, 4))
    assert json.loads(report("--scaling", *runs, "--format", "json"))["functions"] == []


def test_repeats_give_a_median_and_a_range_though_their_launches_share_a_name(report):
    runs = [run_of(2, work, 1.0) for work in (3.0, 9.0, 4.0)]
    halves = [profile(rank, size=2) for rank in runs[0].jobs[0].ranks]
    arguments = "--scaling", STRONG[1], *halves, *runs[1:], runs[2]
    size = json.loads(report(*arguments, "--format", "json"))["sizes"][1]
    names = "repeats", "wall_seconds", "min_wall_seconds", "max_wall_seconds"
    assert [size[name] for name in names] == [3, 5, 4, 10]
    assert "4.00 s to 10.0 s" in report(*arguments)


def test_what_is_no_scaling_study_gets_a_clear_message(report):
    assert "only one size" in report("--scaling", STRONG[0], run_of(4, 5.0, 1.0), status=1)
    other = run_of(2, 1.0, 1.0, command="mesher")
    assert "different programs: mesher" in report("--scaling", STRONG[0], other, status=1)
    assert "failed" in report("--scaling", STRONG[0], run_of(2, 1.0, 1.0, state="died"), status=1)


def test_the_gate_fails_above_its_limit_and_says_why(report):
    runs = run_of(2, 8.0, 4.0), "--baseline", run_of(2, 8.0, 2.0), "--fail-above"
    assert report(*runs, "20%").startswith("PASSED")
    first, functions, paths = report(*runs, "19.9", status=5).splitlines()[:3]
    assert "10.0 s -> 12.0 s, +20.0%" in first and functions.endswith("MPI_Allreduce +2.00 s")
    assert paths.endswith("main > norm > MPI_Allreduce")
    gate = json.loads(report(*runs, "0", "--format", "json", status=5))["gate"]
    assert (gate["passed"], gate["functions"]) == (False, {"MPI_Allreduce": 2})
    assert "SLOWER" in report(*runs, "5", "--format", "html", status=5)


def test_the_gate_names_code_outside_mpi_of_a_renamed_build(report):
    slower = run_of(2, 11.0, 2.0, command="solver-new")
    text = report(slower, "--baseline", run_of(2, 8.0, 2.0), "--fail-above", "10", status=5)
    assert "code outside MPI +3.00 s" in text and "+3.00 s  main > sweep" in text


@pytest.mark.parametrize(
    ("unfair", "cause"),
    [
        (run_of(2, 1.0, 1.0, state="died"), "failed"),
        (run_of(2, 1.0, 1.0, ending=Ending("finalized", START + 2, exit_status=3)), "failed"),
        (run_of(2, 1.0, 1.0, state="running"), "ends before"),
        (run_of(2, 1.0, 1.0, backend="bpf"), "begins after"),
        (profile(run_of(2, 1.0, 1.0).jobs[0].ranks[0], size=2), "only 1 of its 2 ranks"),
        (run_of(4, 1.0, 1.0), "one size"),
        (run_of(2, 1.0, 0.0, command="mesher"), "one program"),
    ],
)
def test_an_unfair_comparison_is_an_error_on_either_side(report, unfair, cause):
    for one, other in ((unfair, STRONG[2]), (STRONG[2], unfair)):
        assert cause in report(one, "--baseline", other, "--fail-above", "900", status=1)


def test_an_older_run_in_the_folder_cannot_pass_the_gate_for_a_newer(report, tmp_path):
    (folder := tmp_path / "tonight").mkdir()
    save(run_of(2, 4.0, 1.0), folder / "old.json")
    words = str(folder), "--baseline", STRONG[2], "--fail-above", "10"
    assert report(*words).startswith("PASSED")
    save(run_of(2, 40.0, 1.0), folder / "new.json")
    assert "no one wall time" in report(*words, status=1)
    (folder / "new.json").write_text((folder / "new.json").read_text()[:200])
    assert "one of its files was left out" in report(*words, status=1)


def test_the_gate_names_all_the_files_that_hold_two_launches(report, tmp_path):
    other = profile(*STRONG[2].jobs[0].ranks, launch="other")
    error = report(STRONG[2], other, "--baseline", STRONG[2], "--fail-above", "10", status=1)
    assert f"{tmp_path}/0.json {tmp_path}/1.json holds 2 launches" in error


def with_pause(run, seconds):
    """The same run, after a paused set-up."""
    return profile(
        *(
            changed(
                rank,
                started_at=START - seconds,
                pauses=Pauses(1, seconds, False, True, figures_of(rank)),
            )
            for rank in run.jobs[0].ranks
        )
    )


def test_runs_of_which_only_some_pause_are_said_to_be_unlike(report):
    one, two = with_pause(STRONG[1], 1.0), with_pause(STRONG[2], 1.0)
    assert "unlike parts" in report("--scaling", STRONG[1], two)
    assert "unlike parts" not in report("--scaling", one, two)
    gate = with_pause(run_of(2, 4.0, 1.0), 3.0), "--fail-above", "10", "--baseline"
    assert "unlike parts" in report(*gate, STRONG[2], status=5)
    assert "unlike parts" not in report(*gate, two, status=5)


def test_the_table_of_ranks_says_how_much_was_paused(report):
    for run, seconds in ((STRONG[2], 0), (with_pause(STRONG[2], 1.5), 1.5)):
        table = json.loads(report(run, "--format", "json", "--table", "ranks"))
        assert table["paused_seconds"] == [seconds] * 2


@pytest.mark.parametrize(
    "words",
    [
        "--fail-above 5",
        "--baseline b --fail-above nan",
        "--baseline b --fail-above -1",
        "--weak",
        "--scaling --baseline b",
        "--scaling --format folded",
        "--table ranks --format html",
        "--from 5 --to 2",
        "--from 5 --format csv --table sites",
    ],
)
def test_options_that_do_not_go_together_are_refused(report, words):
    assert "Error" in report("absent.json", *words.split(), status=2)


def test_a_window_has_what_the_history_holds_and_no_more(report):
    history = tuple(
        Checkpoint(START + at, at, min(at, 4) * 0.9 + max(at - 4, 0) * 0.1) for at in range(11)
    )
    whole = run_of(2, 5.8, 4.2)
    run = profile(*(changed(rank, history=history) for rank in whole.jobs[0].ranks))
    table = json.loads(report(run, "--from", "4.5", "--format", "json", "--table", "ranks"))
    assert table["observed_seconds"] == [5.5] * 2 and table["mpi_share"] == [0.1] * 2
    assert table["mpi_seconds_exact"] == [False] * 2
    text = report(run, "--from", "0", "--to", "4s")
    assert "~90.0% of the time" in text and "no functions" in text and "MPI_Allreduce" not in text
    assert "ends at 10 s" in report(run, "--from", "1m", status=1)
    assert "steps of 1 s" in report(run, "--from", "1", "--to", "1.5", status=1)
    assert "no history" in report(whole, "--from", "1", status=1)


def steady(seconds):
    return tuple(Checkpoint(START + at, at, at / 2) for at in range(seconds + 1))


def test_a_rank_that_ends_in_a_window_has_its_own_end(report):
    early, late = (run_of(2, n / 2, n / 2, history=steady(n)).jobs[0].ranks for n in (6, 10))
    words = profile(early[0], late[1]), "--format", "json", "--table", "ranks", "--from"
    table = json.loads(report(*words, "2", "--to", "8"))
    assert (table["state"], table["wall_seconds"]) == (["finalized", "running"], [4, 6])
    table = json.loads(report(*words, "7"))
    assert (table["state"], table["wall_seconds"]) == (["finalized"] * 2, [0, 3])
    assert table["wall_seconds_exact"] == [False] * 2 and table["paused_seconds"] == [None] * 2


def test_a_window_marks_its_observed_time_and_tells_of_pauses(report):
    run = run_of(2, 5.0, 5.0, history=steady(10))
    text = report(run, "--from", "4")
    assert "~6.00 s a rank" in text and "Paused" not in text
    assert "Paused" in report(with_pause(run, 1.0), "--from", "4")


@pytest.mark.parametrize(
    ("brief", "cause"),
    [
        (with_pause(run_of(2, 3e-5, 0.0), 0.3), "paused it for all but a moment"),
        (with_pause(run_of(2, 0.02, 0.0), 60.0), "paused it for all but a moment"),
        (run_of(2, 3e-5, 0.0), "next to no time"),
    ],
)
def test_a_run_with_next_to_no_observed_time_is_refused(report, brief, cause):
    assert cause in report("--scaling", STRONG[1], brief, status=1)
    for one, other in ((brief, STRONG[2]), (STRONG[2], brief)):
        assert cause in report(one, "--baseline", other, "--fail-above", "900", status=1)


def test_a_short_phase_after_a_long_pause_is_measured(report):
    runs = (with_pause(run_of(n, 1 / n, 0.0), 3600.0) for n in (1, 2))
    study = json.loads(report("--scaling", *runs, "--format", "json"))
    assert study["runs"][1]["speedup"] == pytest.approx(2)


def test_next_to_no_computation_has_no_scalability(report):
    study = json.loads(report("--scaling", STRONG[1], run_of(2, 1e-5, 4.0), "--format", "json"))
    last = study["runs"][1]
    assert (last["computation_scalability"], last["global_efficiency"]) == (None, None)
    assert last["speedup"] == pytest.approx(2, rel=1e-4)


def test_a_launch_is_not_its_own_baseline_but_its_name_and_pids_may_recur(report):
    def shifted(by):
        ranks = STRONG[2].jobs[0].ranks
        return profile(*(changed(r, started_at=START + by, ended_at=START + by + 5) for r in ranks))

    gate = "--baseline", STRONG[2], "--fail-above", "10"
    assert "the same launch" in report(STRONG[2], *gate, status=1)
    assert "the same launch" in report(shifted(0.01), *gate, status=1)
    assert report(shifted(60), *gate).startswith("PASSED")


def test_an_empty_path_is_not_the_current_folder(report, tmp_path, monkeypatch):
    save(STRONG[2], tmp_path / "here.json")
    monkeypatch.chdir(tmp_path)
    for words in ([""], ["here.json", "--baseline", ""], ["--scaling", "here.json", ""]):
        assert "is empty" in report(*words, status=1)
    assert "is empty" in report("--job", "1", "--spool", "", status=2)
    assert "is empty" in CliRunner().invoke(main, ["stacks", ""]).output
    assert "is empty" in CliRunner().invoke(main, ["diagnose", ".", "--output", ""]).output


@pytest.mark.parametrize("path", ["", "a\0", "a\ud800", "a" * 5000], ids=range(4))
def test_load_raises_its_own_error_for_an_impossible_path(path, tmp_path, monkeypatch):
    save(STRONG[2], tmp_path / "here.json")
    monkeypatch.chdir(tmp_path)
    for paths in ([path], ["here.json", path]):
        with pytest.raises(mpitrace.ProfileError):
            mpitrace.load(*paths)


def test_a_comparison_says_that_the_runs_paused_for_different_times(report):
    short, long = (with_pause(run_of(2, 4.0, 1.0), seconds) for seconds in (1.0, 3.0))
    for format in ("text", "html"):
        text = report(long, "--baseline", short, "--format", format)
        assert "paused for different times, 1.00 s and 3.00 s" in text
    assert "paused for different times" in report(long, "--baseline", STRONG[2])
    alike = report(long, "--baseline", with_pause(STRONG[2], 3.01))
    assert "paused time" in alike and "different times" not in alike
    assert "pause" not in report(STRONG[2], "--baseline", run_of(2, 4.0, 2.0))
    both = json.loads(report(long, "--baseline", short, "--format", "json"))
    assert [both[side]["paused_seconds"] for side in ("baseline", "current")] == [1, 3]


def test_the_calls_of_a_saved_window_are_unknown(report, tmp_path):
    run = run_of(2, 5.0, 5.0, history=steady(10))
    (saved := tmp_path / "window.json").write_text(report(run, "--from", "4", "--format", "json"))
    text = report(str(saved))
    assert "The MPI calls are unknown." in text and "No MPI call" not in text
    both = json.loads(report(str(saved), "--baseline", run, "--format", "json"))
    assert both["current"]["paused_seconds"] is None
