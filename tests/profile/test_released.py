"""Profiles that release 0.1 wrote of real jobs, and the verdicts that it gave. Never edit them."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from mpitrace.cli.main import main
from mpitrace.output.file import save
from mpitrace.output.notes import sentence
from mpitrace.profile.coverage import Coverage
from mpitrace.profile.file import load
from support.profiles import contains

RELEASED = Path(__file__).with_name("released")
VERDICTS = json.loads(Path(__file__).with_name("released-verdicts.json").read_text())
FILES = sorted(RELEASED.rglob("*.json"))


def ranks(name):
    return load([RELEASED / name]).jobs[0].ranks


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(RELEASED)))
def test_every_value_survives_loading_and_saving(path, tmp_path):
    loaded, copy = load([path]), tmp_path / "copy.json"
    save(loaded, copy)
    assert contains(json.loads(copy.read_text()), json.loads(path.read_text()))
    assert load([copy]) == loaded


@pytest.mark.parametrize("name", VERDICTS)
def test_the_verdict_is_the_releases(name):
    def gist(document):
        fields = ("kind", "culprits", "waiting", "confidence", "summary")
        return document["verdict"], [[each[at] for at in fields] for each in document["findings"]]

    result = CliRunner().invoke(main, ["diagnose", str(RELEASED / name), "--format", "json"])
    document = json.loads(result.stdout)
    if name == "abort":
        # The release had no verdict for it.
        assert document["verdict"] == "failed" and document["findings"][0]["kind"] == "aborted_rank"
    else:
        assert gist(document) == gist(VERDICTS[name])
    assert document["efficiency"] == pytest.approx(VERDICTS[name]["efficiency"])


def test_the_coverage_is_derived():
    def coverage(name):
        return ranks(name)[0].coverage

    assert coverage("run") == Coverage(from_start=True)
    assert coverage("sample.json") == Coverage(has_counts=False, has_times=False, has_stacks=True)
    assert coverage("hang.json") == Coverage(has_stacks=True)
    assert coverage("bpf.json").counts("MPI_Send") and not coverage("bpf.json").has_arguments
    assert coverage("messages.json").has_arguments
    assert coverage("functions.json").patterns is None
    assert not coverage("functions.json").watches("MPI_Send")


def test_the_endings_are_derived():
    assert [rank.ending for rank in ranks("bpf.json")] == [None, None]
    finalized, (killed, aborted) = ranks("run")[0], ranks("abort")
    endings = [
        (rank.ending.how, rank.ending.location.line) for rank in (finalized, killed, aborted)
    ]
    assert endings == [("finalized", 49), ("unknown", 11), ("aborted", 10)]
    assert aborted.ending.at == aborted.ended_at and aborted.state == "died"


def test_a_sentence_gets_its_code_and_stays_as_it_was():
    [note] = ranks("sample.json")[0].notes
    [rank, _] = json.loads((RELEASED / "sample.json").read_text())["jobs"][0]["ranks"]
    assert (note.code, [sentence(note)]) == ("sampled", rank["notes"])
