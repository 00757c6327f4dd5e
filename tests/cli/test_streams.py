"""Output that cannot be written, narrow windows, NO_COLOR, and progress."""

import json
import os
import re

import pytest

from mpitrace.output.file import save
from support import profiles
from support.mpis import MPICH4
from support.processes import run
from support.product import mpitrace_command
from support.programs import barriers
from support.terminal import Terminal


@pytest.fixture
def shell(workdir):
    save(profiles.awkward_profile(), workdir / "p.json")

    def shell(line, status=0):
        script = f'set -o pipefail; "$0" {line}'
        return run(["bash", "-c", script, mpitrace_command()], status, cwd=workdir)

    return shell


@pytest.mark.parametrize(
    "line", ["--version >/dev/full", "run --help >/dev/full", "report p.json >&-"]
)
def test_a_result_that_cannot_be_written_is_an_error(shell, line):
    messages = shell(line, status=1).stderr.splitlines()
    assert messages[-2].startswith("Error: cannot write to standard output: ")
    assert not any("Traceback" in message or "Exception" in message for message in messages)


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_a_warning_that_cannot_be_written_does_not_cost_the_result(shell, redirection):
    assert json.loads(shell(f"report p.json --format json {redirection}").stdout)["jobs"]


def test_an_error_that_cannot_be_written_keeps_its_status(shell):
    shell("report --no-such-option 2>/dev/full", status=2)


def test_a_job_inherits_a_closed_stdout(shell):
    assert "closed" in shell("run -- sh -c 'test -e /proc/$$/fd/1 || echo closed >&2' >&-").stderr


@pytest.mark.parametrize(
    ("line", "words"), [("doctor", "Backends that work here"), ("diagnose p.json", "INEFFICIENT")]
)
def test_sentences_wrap_and_obey_no_color(line, words, workdir):
    save(profiles.realistic_profile(2), workdir / "p.json")
    command = ["script", "-qec", f"'{mpitrace_command()}' {line}", os.devnull]
    env = {"COLUMNS": "40", "TERM": "xterm", "NO_COLOR": "1"}
    output = run(command, status=None, env=env, cwd=workdir).stdout
    assert "\x1b" not in output and words in output
    assert max(map(len, output.splitlines())) <= 40


def test_ps_fits_a_narrow_window_and_keeps_the_pid(launch, mpitrace, pid_namespace):
    prefix = pid_namespace.prefix
    job = launch(MPICH4, barriers(MPICH4), 1, env={"SLURM_JOB_ID": "\x1b[2J"}, prefix=prefix)
    job.wait_at("ready")
    output = mpitrace("ps", env={"COLUMNS": "40"}, prefix=prefix).stdout
    assert "\x1b" not in output and max(map(len, output.splitlines())) <= 40
    assert re.search(r" \d+ .*barriers", output)


def test_long_work_shows_progress_on_a_terminal_and_leaves_none(workdir, cleanup):
    os.mkfifo(slow := workdir / "slow.json")
    terminal = cleanup.enter_context(Terminal([mpitrace_command(), "report", slow], workdir))
    terminal.wait_for("Reading the profile: ")
    save(profiles.realistic_profile(1, functions=1), slow)
    screen = terminal.wait_for("status 0")
    assert screen.startswith("Job ") and "Reading" not in screen
    assert terminal.state("cursor_flag") == "1"
