"""A report says what ran, and a comparison what differs."""

import json
import time
from dataclasses import replace

import pytest

from mpitrace.analysis.comparison import compare
from mpitrace.analysis.run_summary import summarize
from mpitrace.output.comparison import comparison_json, titles
from mpitrace.output.encoding import encode
from mpitrace.output.html.page import render_comparison
from mpitrace.output.run_summary import facts
from mpitrace.output.show import show_profile
from mpitrace.profile.invocation import Invocation
from mpitrace.profile.surroundings import Surroundings, Usage
from support.profiles import AWKWARD_TEXT, changed, profile, rank

START = 1_800_000_000.0
DATE = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(START))


def ranks(arguments=("./solver", "-i", "big mesh"), threads=2, cpus=("0-1", "2-3"), seconds=10.0):
    """Two on each of two nodes, whose clocks are an hour apart."""
    usage = Usage(
        START, seconds, 1.5 * seconds, 0.1 * seconds, read_bytes=1 << 20, written_bytes=1 << 30
    )
    return [
        rank(
            number,
            host=f"n{number // 2}",
            backend="native",
            state="finalized",
            mpi="MPICH 4.0.2",
            started_at=START + 3600 * (number // 2),
            ended_at=START + 3600 * (number // 2) + seconds,
            invocation=Invocation(arguments, {"OMP_NUM_THREADS": str(threads)}, "srun"),
            surroundings=Surroundings(
                usage,
                cpus=cpus[number % 2],
                working_threads=threads,
                peak_resident_bytes=number << 30,
            ),
        )
        for number in range(4)
    ]


def lines(some):
    return dict(facts(summarize(some)))


def differing(before, after):
    return [text for _, text in titles(compare(profile(*before), profile(*after)))[2:]]


def test_a_report_says_what_ran(capsys):
    assert lines(ranks()) == {
        "Command": "./solver -i 'big mesh'",
        "Ran": f"{DATE}; wall time 10.0 s; started by srun",
        "Layout": "2 nodes with 2 ranks and 4 working threads each; "
        "each rank has 2 CPUs of its own",
        "Used": "160% CPU a rank, 10% in the kernel; peak memory 3.00 GiB a rank, "
        "5.00 GiB summed over a node; read 4.00 MiB, wrote 4.00 GiB",
        "Variables": "OMP_NUM_THREADS=2",
    }
    for format in ("text", "html"):
        show_profile(profile(*ranks()), format)
        assert "OMP_NUM_THREADS=2" in capsys.readouterr().out
    show_profile(profile(*ranks()), "json")
    ran = json.loads(capsys.readouterr().out)["jobs"][0]["ran"]
    assert (ran["wall_seconds"], ran["threads_per_node"]) == (10.0, {"min": 4, "max": 4})


@pytest.mark.parametrize(
    ("cpus", "words"),
    [
        (("0-7", "0-7"), "the ranks of a node share 8 CPUs"),
        (("0-3", "2-7"), "each rank may use 4 to 6 CPUs, of which some are shared"),
        (("0-3", None), "working threads each"),
    ],
)
def test_binding(cpus, words):
    assert lines(ranks(cpus=cpus))["Layout"].endswith(words)


def test_what_was_partly_seen_is_a_lower_bound_and_what_was_not_is_left_out():
    attached = lines([changed(each, backend="bpf") for each in ranks()])
    assert attached["Ran"].startswith(f"watched from {DATE}; wall time ≥10.0 s")
    first, *rest = ranks()
    assert "wrote ≥3.00 GiB" in lines([replace(first, surroundings=None), *rest])["Used"]
    assert lines([rank(0)]) == {"Layout": "1 node with 1 rank"}


def test_ranks_that_were_started_differently():
    first, *rest = ranks()
    found = lines([replace(first, invocation=Invocation(("./ocean",), {}, "srun")), *rest])
    assert found["Command"] == "./solver -i 'big mesh' (3 ranks); ./ocean (1 rank)"
    assert found["Variables"] == "OMP_NUM_THREADS=2 or (unset)"


def test_a_file_has_an_invocation_once():
    document = json.loads("".join(encode(profile(*ranks()))))
    assert len(document["invocations"]) == 1
    assert [each["invocation"] for each in document["jobs"][0]["ranks"]] == [0] * 4


def test_a_comparison_leads_with_what_differs():
    after = ranks(("./solver", "-i", "small"), threads=8, cpus=("0-3", "0-3"), seconds=30.0)
    assert differing(ranks(), after) == [
        "command: ... -i 'big mesh' -> ... -i small",
        "working threads a node: 4 -> 16",
        "binding of a rank: CPUs of its own -> none",
        "CPUs that a rank may use: 2 -> 4",
        "OMP_NUM_THREADS: 2 -> 8",
        "wall time: 10.0 s -> 30.0 s",
    ]
    document = json.loads(comparison_json(compare(profile(*ranks()), profile(*after))))
    assert document["differences"]["variables"] == ["OMP_NUM_THREADS"]
    assert document["current"]["ran"]["variables"] == {"OMP_NUM_THREADS": ["8"]}


def test_neither_chance_nor_an_unknown_is_a_difference():
    alike = "nothing that is known of how the runs were started"
    assert differing(ranks(), ranks(seconds=10.2)) == [alike]
    old = [replace(each, invocation=None) for each in ranks()]
    assert differing(old, ranks()) == [alike, "in one of the runs: command, launcher, variables"]


def test_a_command_line_and_a_value_stay_text(capsys):
    invocation = Invocation(("solver", AWKWARD_TEXT), {AWKWARD_TEXT: AWKWARD_TEXT}, None)
    awkward = profile(*(replace(each, invocation=invocation) for each in ranks()))
    for format in ("text", "json", "html"):
        show_profile(awkward, format)
        out = capsys.readouterr().out
        assert "alert(1)" in out and "\x1b" not in out and "\x9b" not in out
    page = render_comparison(compare(profile(*ranks()), awkward))
    assert "alert(1)" in page and "<script>alert" not in page + out
    assert "\x1b" not in "".join(differing(ranks(), awkward.jobs[0].ranks))
