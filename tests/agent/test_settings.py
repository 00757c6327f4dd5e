"""The configuration file, the variables and the flags."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from mpitrace.cli import agent
from mpitrace.cli.main import main
from support.paths import ROOT

EXAMPLE = ROOT / "deploy/agent.toml"


@pytest.fixture
def config(tmp_path):
    def config(text):
        path = tmp_path / "agent.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(path)

    return config


@pytest.fixture
def refusal(monkeypatch):
    """refusal(*arguments, env=) -> the message. No agent starts, even if nothing is refused."""
    monkeypatch.setattr(agent.command, "callback", lambda **_: None)

    def refusal(*arguments, env=None):
        result = CliRunner().invoke(main, ["agent", *arguments], env=env)
        assert isinstance(result.exception, SystemExit), result.exception
        return result.output

    return refusal


def settings(*arguments):
    return agent.command.make_context("agent", list(map(str, arguments))).params


def test_a_flag_beats_a_variable_which_beats_the_file(config, monkeypatch):
    path = config('max_series = 101\nsample_rate = 11\nreturns = "on"\nusers = ["a b", 7]')
    monkeypatch.setenv("MPITRACE_CONFIG", path)
    monkeypatch.setenv("MPITRACE_MAX_SERIES", "102")
    monkeypatch.setenv("MPITRACE_SAMPLE_RATE", "12")
    found = settings("--max-series", "103")
    assert (found["max_series"], found["sample_rate"], found["returns"]) == (103, 12, "on")
    assert found["users"] == ("a b", "7")


def test_the_example_has_every_key_and_states_the_true_defaults(config):
    example, defaults = settings("--config", EXAMPLE), settings("--config", config(""))
    assert example.pop("listen") == ("0.0.0.0", 10971)
    assert {k: v or None for k, v in example.items()} == {
        k: v or None for k, v in defaults.items() if k != "listen"
    }
    for key in defaults:
        assert f"{key} = " in EXAMPLE.read_text()
        assert f"| `{key}` |" in (ROOT / "docs/agent.md").read_text()


def test_a_file_saved_on_windows_means_the_same(config):
    saved = b"\xef\xbb\xbf" + EXAMPLE.read_bytes().replace(b"\n", b"\r\n")
    assert settings("--config", config(saved)) == settings("--config", EXAMPLE)


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("messages = true", "messages", True),
        ("returns = false", "returns", "off"),
        ('overhead = "0.5 %"', "overhead", 0.005),
        ("overhead = false", "overhead", None),
        ("spool = false", "spool", None),
        ('spool-size = "1.5 GiB"', "spool_size", 3 << 29),
        ("keep_finished = 90", "keep_finished", 90),
        ("spool = '~no-such-user/x'", "spool", Path("~no-such-user/x")),
        ("functions = ['pmpi_send', '*reduce']", "functions", ("MPI_send", "*reduce")),
        ("listen = 9000", "listen", ("127.0.0.1", 9000)),
        ('commands = "lmp*, wrf.exe"', "commands", ("lmp*", "wrf.exe")),
    ],
)
def test_other_spellings(config, line, key, value):
    assert settings("--config", config(line))[key] == value


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("max_serie = 5", ["unknown key `max_serie`", "Did you mean `max_series`"]),
        ("[agent]\nreturns = 'on'", ["section [agent]"]),
        ("max_series = 5", ["`max_series`", "5 is not in the range"]),
        ("max_series = 2000.5", ["`max_series`", "2000.5"]),
        ("returns = 'sometimes'", ["`returns`", "sometimes"]),
        ("overhead = -1", ["`overhead`", "percentage"]),
        ("spool_size = 500", ["`spool_size`", "unit"]),
        ("spool = true", ["`spool`", "path"]),
        ("spool = ['/a', '/b']", ["`spool`", "list"]),
        ("textfile = '/tmp/metrics.txt'", ["`textfile`", ".prom"]),
        ("users = { name = 'x' }", ["`users`"]),
        ("exclude_commands = ['/opt/bin/wrf']", ["`exclude_commands`", "without its folder"]),
        ("functions = 'all'", ["`functions`", "MPI_"]),
        ("max_series = 200\nmax-series = 300", ["`max_series` twice"]),
        ("\nreturns = off", ["not valid TOML", "line 2"]),
        ("returns = 'off'".encode("utf-16"), ["not UTF-8"]),
        pytest.param("#" * (2 << 20), ["larger than 1 MiB"], id="huge"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(config, refusal, text, words):
    message = refusal("--config", config(text), "--max-series", "2000")
    assert all(word in message for word in ["agent.toml", *words]), message


def test_a_bad_variable_and_a_missing_file_are_named(refusal):
    assert "MPITRACE_KEEP_FINISHED" in refusal(env={"MPITRACE_KEEP_FINISHED": "soon"})
    assert "/nowhere.toml: No such file" in refusal("--config", "/nowhere.toml")


def test_a_broken_link_in_the_default_place_is_not_taken_for_no_file(
    refusal, monkeypatch, tmp_path
):
    link = tmp_path / "agent.toml"
    link.symlink_to("on-a-disk-that-is-not-mounted")
    monkeypatch.setattr(agent, "AGENT_CONFIG", link)
    assert f"cannot read {link}" in refusal()
