"""The command line: its inputs, its formats, and what it does with a job that it starts."""

import json
import signal

import pytest

from mpitrace.output.file import save
from support import profiles
from support.mpis import MPICH4, OPENMPI4
from support.processes import UNPRIVILEGED


@pytest.mark.smoke
def test_a_saved_profile_gives_the_same_verdict(program, running, mpitrace):
    job = running(OPENMPI4, program(OPENMPI4, "blocked_rank"), 2, ranks=3)
    live = mpitrace("diagnose", "--pid", job.pid, "--duration", 1.5, "--output", "p.json", status=3)
    job.close()
    assert mpitrace("diagnose", "p.json", status=3).stdout == live.stdout
    lines = live.stdout.splitlines()
    assert lines[0].startswith("HUNG: rank 2 is blocked outside MPI and 2 ranks wait")
    assert len(lines) <= 12
    assert "load_step" in mpitrace("diagnose", "p.json", "--format", "html", status=3).stdout


def test_a_command_that_hangs_is_ended(program, start_mpitrace):
    command = MPICH4.command(program(MPICH4, "point_to_point_deadlock"))
    tool = start_mpitrace(
        "diagnose", "--format", "json", "--", *command, env=MPICH4.env, user=UNPRIVILEGED
    )
    [finding] = tool.wait(3).json()["findings"]
    assert (finding["kind"], finding["proof"]) == ("point_to_point_deadlock", "cycle")
    assert "It will be ended on proof that it cannot go on" in tool.stderr
    assert "Ending the job" in tool.stderr and "running\n" in tool.stderr
    assert not tool.family()


def test_a_command_runs_to_its_end(program, mpitrace):
    command = OPENMPI4.command(program(OPENMPI4, "shapes.c"), 1, "late_finish")
    tool = mpitrace("diagnose", "--format", "json", "--", *command, env=OPENMPI4.env)
    causes = {finding["kind"]: finding["culprits"] for finding in tool.json()["findings"]}
    assert causes.get("load_imbalance") == [1], tool
    assert "Ending the job" not in tool.stderr


def test_ctrl_c_gives_a_verdict_and_ends_the_command(program, start_mpitrace):
    command = OPENMPI4.command(program(OPENMPI4, "stopped_rank"))
    tool = start_mpitrace("diagnose", "--", *command, env=OPENMPI4.env).wait_until_tracing()
    tool.wait_for_line("running")
    tool.send_signal(signal.SIGINT)
    assert "\nJob " in tool.wait(None).stdout and tool.returncode in (0, 3)
    assert not tool.family()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "Give one thing to diagnose"),
        (["p.json", "--", "true"], 2, "Give one thing to diagnose"),
        (["p.json", "--duration", "3"], 2, "--duration is for a running job"),
        (["--all", "--prometheus", "unused"], 2, "--prometheus needs --job"),
        (["absent.json"], 1, "absent.json"),
        (["--", "./absent"], 127, "cannot run ./absent"),
        (["--", "true"], 1, "ended before any rank was seen"),
    ],
)
def test_a_mistake_is_named(arguments, status, words, mpitrace):
    result = mpitrace("diagnose", *arguments, status=status)
    assert words in result.stderr and "Traceback" not in result.stderr


def test_a_users_text_stays_text(mpitrace, workdir):
    save(profiles.awkward_profile(), workdir / "p.json")
    text = mpitrace("diagnose", "p.json").stdout
    assert "<script>" in text and all(line.isprintable() for line in text.split("\n"))
    assert json.loads(mpitrace("diagnose", "p.json", "--format", "json").stdout)["jobs"]
