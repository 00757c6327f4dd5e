"""The help texts, and what a command line that is nearly right is told."""

import re
import shlex

import click
import pytest
from click.testing import CliRunner

from mpitrace.cli.main import main

VERBS = main.list_commands(click.Context(main))


def invoke(*arguments):
    return CliRunner().invoke(main, arguments, prog_name="mpitrace", terminal_width=78)


def test_each_verb_is_listed_with_a_whole_sentence_on_one_line():
    listing = invoke("--help").output.partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in listing] == VERBS
    assert all(re.search(r"\w\.$", line) for line in listing), listing


@pytest.mark.parametrize("verb", VERBS)
def test_help_has_examples_whose_options_exist(verb):
    text = invoke(verb, "--help").output
    assert "4194304" not in text
    examples = re.findall(rf"mpitrace {verb}\b([^)>|\n]*)", re.split("Examples?:", text)[1])
    assert examples
    known = {name for each in main.get_command(None, verb).params for name in each.opts}
    for example in examples:
        own = shlex.split(re.split(r" -- |\$\(", example)[0])
        assert {word for word in own if word.startswith("-")} <= known, example


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("atach", "Did you mean `attach`?"),
        ("diag", "Did you mean `diagnose`?"),
        ("help", "`mpitrace --help`"),
        ("1234", "mpitrace attach --pid 1234"),
        ("env ./solver", "mpitrace run -- COMMAND"),
        ("attach 1234", "--pid 1234 for a process, or --job 1234 for a job"),
        ("attach --duration 5 4812.0", "give --job 4812.0"),
        ("diagnose 1234", "--pid 1234 for a process"),
        ("trace 1234", "--pid 1234 for a process"),
        ("diagnose env -i ./solver", "Put `--` before a command"),
        ("attach --pid solver", "'solver' is not a process id"),
        ("attach --pid 0", "'0' is not a process id"),
    ],
)
def test_a_near_miss_gets_a_hint(arguments, hint):
    result = invoke(*arguments.split())
    assert result.exit_code == 2 and hint in result.output, result.output


def test_a_profile_may_be_named_by_a_number(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "4812").write_text("")
    result = invoke("diagnose", "4812")
    assert result.exit_code == 1 and "4812 is empty" in result.output
