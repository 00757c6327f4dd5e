"""The page's drawing of who waits for whom, as Chromium shows it."""

from dataclasses import replace

from support.hangs import collective, receive, recorded, world
from support.profiles import AWKWARD_TEXT, profile, realistic_rank

# The rows in which an arrow begins and ends.
ENDS = (
    "[0, e.getTotalLength()].map(at => [...document.querySelectorAll('.waits li')].findIndex("
    "row => row.getBoundingClientRect().bottom >"
    " e.ownerSVGElement.getBoundingClientRect().top + e.getPointAtLength(at).y))"
)


def cycle_before_a_barrier(size, name="MPI_COMM_WORLD"):
    communicators = (replace(world(size), name=name),)
    calls = [receive(1), receive(0), *[collective("Barrier")] * (size - 2)]
    return profile(*(recorded(number, communicators, call) for number, call in enumerate(calls)))


def test_like_ranks_share_a_row_and_arrows_join_the_rows(show, browser):
    show(cycle_before_a_barrier(500))
    assert browser.each(".waits li", "[e.querySelector('b').textContent, e.className]") == [
        ["rank 0", "culprit"],
        ["rank 1", "culprit"],
        ["ranks 2-499", ""],
    ]
    assert "receive from rank 1, tag 7" in browser.each(".waits li")[0]
    assert browser.each(".waits path", ENDS) == [[0, 1], [1, 0], [2, 0], [2, 1]]


def test_a_communicators_name_stays_text_in_a_narrow_window(show, browser):
    show(cycle_before_a_barrier(3, AWKWARD_TEXT), width=420)
    assert "<script>" in browser.each(".waits li")[0]
    assert browser.each(".waits script") == []


def test_a_job_that_moves_has_no_graph(show, browser):
    show(profile(realistic_rank(0), realistic_rank(1)))
    assert browser.each(".waits") == []
