"""`--strict`, and what `run` says when it has recorded nothing."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from mpitrace.cli.main import main
from mpitrace.output.file import save
from support.mpis import MPICH5
from support.profiles import profile, rank
from support.programs import build


@pytest.mark.parametrize("verb", ["report", "diagnose"])
@pytest.mark.parametrize("gap", ["unhooked", "undecoded", None])
def test_a_function_that_is_left_out_is_a_warning_or_with_strict_an_error(verb, gap, tmp_path):
    path = str(tmp_path / "p.json")
    save(profile(rank(0), rank(1, **{gap: ("MPIX_Novel",)} if gap else {})), path)
    lenient, strict = (CliRunner().invoke(main, [verb, path, *more]) for more in ([], ["--strict"]))
    assert (lenient.exit_code, strict.exit_code) == (0, 1 if gap else 0)
    for result in (lenient, strict):
        assert "Job  " in result.output
        assert ("missing: MPIX_Novel." in result.output) == bool(gap)


@pytest.mark.parametrize(("flags", "status"), [(["--messages"], 1), ([], 0)])
def test_run_is_strict_about_a_real_call_that_it_cannot_read(flags, status, mpitrace):
    command = MPICH5.command(build(MPICH5, Path(__file__).with_name("novel_send.c")), ranks=1)
    text = mpitrace("run", "--strict", *flags, "--", *command, env=MPICH5.env, status=status).stderr
    assert "1 call returned an error: MPIX_Send_enqueue 1" in text
    assert (
        ("bytes are missing: MPIX_Send_enqueue." in text) == ("--strict forbids" in text) == status
    )


def test_diagnose_says_when_there_are_no_messages_to_judge_by(tmp_path):
    for peers in (None, ()):
        save(profile(rank(0, peers=peers)), path := tmp_path / "p.json")
        output = CliRunner().invoke(main, ["diagnose", "--messages", str(path)]).output
        assert ("--messages adds nothing" in output) == (peers is None)


def test_a_command_that_fails_is_not_taken_for_a_static_program(mpitrace):
    message = mpitrace("run", "--", "sh", "-c", "exit 5", status=5).stderr
    assert "the command failed" in message and "static" not in message
