"""Notes, stacks and endings, in memory and in a file."""

import json
from typing import get_args

import pytest

from mpitrace.errors import ProfileError
from mpitrace.output.encoding import encode
from mpitrace.output.notes import sentence
from mpitrace.output.text import report
from mpitrace.profile.decoding import Decoder
from mpitrace.profile.merge import merge
from mpitrace.profile.model import Thread
from mpitrace.profile.notes import Code, Note
from mpitrace.profile.values import Location, Stack
from support.profiles import profile, rank

MAIN, SOLVE, READ = (Location("app", at, name) for at, name in enumerate(("main", "solve", "read")))


def document_of(whole):
    return json.loads("".join(encode(whole)))


def opened(document):
    return Decoder().decode(json.dumps(document).encode(), "file")


def stuck(number, *frames):
    return rank(number, threads=(Thread(7, stack=Stack(frames)),))


def with_fields(**fields):
    """The document of one rank, edited."""
    document = document_of(profile(stuck(0, SOLVE, MAIN)))
    document["jobs"][0]["ranks"][0] |= fields
    return document


def test_each_code_has_a_sentence_of_its_own_which_a_file_keeps():
    notes = tuple(Note(code, ("n01",), "{cause}") for code in get_args(Code) if code != "other")
    sentences = list(map(sentence, notes))
    assert all(sentences) and len(set(sentences)) == len(notes)
    document = document_of(profile(rank(notes=notes)))
    assert document["jobs"][0]["ranks"][0]["notes"] == sentences
    loaded = opened(document).jobs[0].ranks[0].notes
    assert [(n.code, sentence(n)) for n in loaded] == [(n.code, sentence(n)) for n in notes]


def test_a_later_releases_note_is_shown_and_saved_again():
    fields = {"notes": ["The GPU was {idle}."], "note_codes": ["gpu_idle"]}
    loaded = opened(with_fields(**fields))
    assert "The GPU was {idle}." in "\n".join(report(loaded, 100))
    assert fields.items() <= document_of(loaded)["jobs"][0]["ranks"][0].items()


@pytest.mark.parametrize(
    ("note", "watches"),
    [
        ("Only the calls that --functions chose are shown, and count as MPI time.", False),
        ("Only the functions that `run --functions` chose were recorded.", False),
        ("The kernel refused new probes (No space left), so counting ended early.", False),
        ("The figures stop early, because the rank's table is cut short.", False),
        ("Some MPI functions could not be hooked, and their calls are missing.", False),
        ("The figures come from Prometheus's metrics, which hold no stacks.", False),
        ("Some calls never returned, as after a longjmp, so their time is unknown.", True),
    ],
)
def test_only_a_file_without_a_coverage_is_judged_by_its_sentences(note, watches):
    def is_watched(**fields):
        [loaded] = opened(with_fields(notes=[note], **fields)).jobs[0].ranks
        return loaded.coverage.watches("MPI_Send")

    assert (is_watched(coverage=None), is_watched()) == (watches, True)


def test_the_state_decides_where_a_tool_has_changed_only_that():
    [loaded] = opened(with_fields(state="died")).jobs[0].ranks
    assert loaded.ending.how == "unknown"


def test_stacks_are_saved_once_and_survive_merging():
    nodes = [stuck(0, SOLVE, MAIN), stuck(1, SOLVE, MAIN)], [stuck(2, READ, MAIN)]
    merged = merge(opened(document_of(profile(*ranks, size=3))) for ranks in nodes)
    document = document_of(merged)
    assert [frame["function"] for frame in document["frames"]] == ["solve", "main", "read"]
    assert document["stacks"] == [[0, 1], [2, 1]]
    assert opened(document) == profile(*nodes[0], *nodes[1])


@pytest.mark.parametrize("index", [-1, 1, 2**70, 0.5, True, "x", [0]])
def test_a_wrong_index_of_a_stack_is_refused(index):
    with pytest.raises(ProfileError, match=r"index into `stacks`.*threads\[0\]\.stack"):
        opened(with_fields(threads=[{"id": 1, "stack": index}]))


@pytest.mark.parametrize("stack", [[-1], [2], [2**63 - 1], [None], [0] * 257])
def test_a_wrong_index_of_a_frame_is_refused(stack):
    with pytest.raises(ProfileError, match=r"not a valid profile.*\$\.stacks"):
        opened(with_fields() | {"stacks": [stack]})
