"""Each table is the same through CSV, JSON and Python, and Python's caller is left alone."""

import csv
import io
import json
import pickle
import subprocess
import sys
from typing import get_args

import pytest
from click.testing import CliRunner

import mpitrace as api
from mpitrace.api import TableName
from mpitrace.cli.main import main
from mpitrace.output.file import save
from mpitrace.output.show import TABLES
from support.paths import ROOT
from support.profiles import awkward_profile, talking_profile

EVERY_FIELD = ROOT / "tests/profile/every-field.json"
RELEASED = ROOT / "tests/profile/released"


def report(*arguments):
    result = CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def is_cell_of(cell, value):
    if isinstance(value, bool):
        return cell == str(value).lower()
    if isinstance(value, str):
        return cell.replace("'", "") == value.replace("'", "")
    return cell == "" if value is None else type(value)(cell) == value


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_the_same_through_csv_json_and_python(name):
    table = api.load(EVERY_FIELD).table(name)
    assert table["rank"]
    assert json.loads(report(EVERY_FIELD, "--format", "json", "--table", name)) == table
    header, *rows = csv.reader(io.StringIO(report(EVERY_FIELD, "--format", "csv", "--table", name)))
    assert header == list(table)
    for cells, values in zip(rows, zip(*table.values(), strict=True), strict=True):
        assert all(map(is_cell_of, cells, values)), (cells, values)


def test_the_tables_hold_the_profiles_figures(tmp_path):
    whole = talking_profile(4)
    save(whole, tmp_path / "p.json")
    tables = {name: api.load(tmp_path / "p.json").table(name) for name in get_args(TableName)}
    ranks = whole.jobs[0].ranks
    assert tuple(tables) == TABLES
    assert tables["ranks"]["mpi_seconds"] == pytest.approx([rank.mpi_seconds for rank in ranks])
    calls = sum(stats.calls for rank in ranks for stats in rank.functions.values())
    assert sum(tables["functions"]["calls"]) == sum(tables["sites"]["calls"]) == calls
    outside = sum(tables["hot"]["seconds"])
    assert sum(tables["paths"]["seconds"]) == pytest.approx(
        sum(tables["ranks"]["mpi_seconds"]) + outside
    )
    assert tables["history"]["elapsed_seconds"] == pytest.approx([*range(1, 61)] * 4)
    assert tables["peers"]["peer"] == [peer.rank for rank in ranks for peer in rank.peers]
    assert report(tmp_path / "p.json", "--format", "csv") == report(
        tmp_path / "p.json", "--format", "csv", "--table", "functions"
    )


@pytest.mark.parametrize("name", sorted({*TABLES} - {"history"}))
def test_hostile_names_stay_text_in_a_spreadsheet(name, tmp_path):
    save(awkward_profile(), tmp_path / "p.json")
    text = report(tmp_path / "p.json", "--format", "csv", "--table", name)
    rows = list(csv.reader(io.StringIO(text)))
    assert len(rows) == len(text.splitlines()) > 1 and "'=SUM" in text and "\x1b" not in text
    parts = [part for row in rows for cell in row for part in cell.split(";")]
    assert not [part for part in parts if part.lstrip(' "').startswith(("=", "+", "-", "@"))]


def test_the_verdict_has_the_fields_of_the_json():
    verdict = api.diagnose(api.load(RELEASED / "hang.json"))
    shown = CliRunner().invoke(main, ["diagnose", str(RELEASED / "hang.json"), "--format", "json"])
    assert verdict == json.loads(shown.stdout) == pickle.loads(pickle.dumps(verdict))
    assert verdict.verdict == "hung" and verdict.findings[0].culprits
    assert api.Diagnosis.__annotations__.keys() <= verdict.keys()
    assert api.Finding.__annotations__.keys() <= verdict.findings[0].keys()


def test_errors_are_one_family(tmp_path):
    (tmp_path / "cut.json").write_text(EVERY_FIELD.read_text()[:500])
    for path in (tmp_path / "absent", tmp_path / "cut.json", tmp_path):
        with pytest.raises(api.ProfileError):
            api.load(path)
    with pytest.raises(api.UnknownTableError, match="functions, ranks"):
        api.load(EVERY_FIELD).table("function")
    assert all(issubclass(e, api.MpitraceError) for e in (api.ProfileError, api.UnknownTableError))


CALLER = """
import gc, os, signal, sys, threading
import mpitrace
assert not {"numpy", "click", "mpitrace.api"} & sys.modules.keys()
import numpy, psutil

def state():
    me = psutil.Process()
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return (gc.isenabled(), gc.get_freeze_count(), gc.get_threshold(), handlers, dict(os.environ),
            threading.enumerate(), me.children(), me.num_fds(), signal.pthread_sigmask(0, []))

gc.disable()
before = state()
for path in sys.argv[1:]:
    profile = mpitrace.load(path)
    assert profile.table("functions")["calls"] and mpitrace.diagnose(profile).verdict
assert state() == before, (state(), before)
assert not {"bcc", "pandas"} & sys.modules.keys()
"""


def test_the_callers_process_is_left_alone():
    paths = [EVERY_FIELD, RELEASED / "run", ROOT / "tests/run/version_1"]
    done = subprocess.run([sys.executable, "-c", CALLER, *paths], capture_output=True, timeout=100)
    assert (done.returncode, done.stdout, done.stderr.decode()) == (0, b"", "")
