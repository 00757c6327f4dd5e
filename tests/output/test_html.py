"""The HTML report, as Chromium shows it."""

import pytest

from mpitrace.profile.model import Checkpoint, FunctionStats, Peer
from support.profiles import (
    awkward_profile,
    payload,
    profile,
    rank,
    realistic_profile,
    talking_profile,
)


def test_the_charts_show_the_profiles_figures(show, browser):
    functions = {
        "MPI_Init": FunctionStats(1, 9.0, histogram=((33, 1),)),
        "MPI_Bcast": FunctionStats(5, 2.0, histogram=((10, 4), (12, 1))),
        "MPI_Send": FunctionStats(1, 0.5),
    }
    history = (Checkpoint(105.0, 5.0, 0.5), Checkpoint(110.0, 10.0, 2.5))
    timed = rank(0, functions=functions, history=history, started_at=100.0, unobserved_seconds=1.0)
    unseen = (Checkpoint(100.0, 0.0, 0.0), Checkpoint(105.0, 5.0, 0.0, 4.0))
    show(profile(timed, rank(1, mpi_seconds=None, history=unseen)))
    assert browser.each(".heat i", "e.title") == ["10.0%", "40.0%", "unknown", "unknown"]
    assert len(set(browser.each(".heat i", "getComputedStyle(e).backgroundColor"))) == 3
    widths = "[e.className, Math.round(100 * e.offsetWidth / e.parentElement.offsetWidth)]"
    assert browser.each(".bar i", widths) == [
        ["point-to-point", 5],
        ["collective", 20],
        ["application", 65],
        ["unknown", 10],
        ["unknown", 100],
    ]
    assert browser.each("figcaption") == ["MPI_Bcast 5 calls"]
    assert browser.each(".columns i", "e.style.height") == ["100%", "25%"]
    assert browser.each(".share") == ["25.0%", "?"]


def test_a_hot_polls_histogram_is_marked_as_an_estimate(show, browser):
    polls = FunctionStats(900, 1.0, seconds_exact=False, state="counted", histogram=((6, 890),))
    show(profile(rank(0, backend="native", functions={"MPI_Test": polls})))
    assert browser.each("figcaption") == ["MPI_Test ~890 calls, estimated from those timed"]


def test_the_verdict_and_the_efficiency_tree(show, browser):
    show(profile(rank(0, mpi_seconds=1.0), rank(1, mpi_seconds=9.1)))
    assert browser.each(".verdict h2")[0].startswith("INEFFICIENT: ")
    factors = dict(
        browser.each(".factor", "[e.firstElementChild.innerText, e.lastElementChild.innerText]")
    )
    expected = {"Parallel efficiency": "49.5%", "Load balance": "55.0%", "Communication": "90.0%"}
    assert expected.items() <= factors.items()
    assert browser.each(".poor > :first-child") == [
        "Parallel efficiency",
        "Load balance",
        "Within nodes",
    ]


def test_call_sites_sort_by_value_and_by_name(show, browser):
    show(realistic_profile(2))

    def after_a_click(column):
        browser.evaluate(f"document.querySelector('.sites th:nth-child({column}) button').click()")
        return browser.each(f".sites td:nth-child({column})")

    calls = [int(text.replace(",", "")) for text in after_a_click(4)]
    assert calls == sorted(calls, reverse=True)
    assert [int(text.replace(",", "")) for text in after_a_click(4)] == sorted(calls)
    assert after_a_click(1) == [f"Grid::step_{n} (grid.cpp:{40 + n})" for n in range(40)]


def test_ten_thousand_ranks_fit_a_screen_and_keep_their_outlier(show, browser):
    ranks = [rank(n, mpi_seconds=0.1 if n == 7001 else 6.0) for n in range(10_000)]
    assert show(profile(*ranks)).stat().st_size < 100_000
    assert browser.each(".ranks", "e.offsetHeight")[0] < 800
    assert browser.each(".label")[0] == "7001"
    assert browser.each(".share") == ["1.0%"] + ["60.0%"] * 39


PLACE_IN_MATRIX = """(([cell, whole]) => [
    Math.round(ROWS * (cell.top - whole.top) / whole.height),
    Math.round(ROWS * (cell.left - whole.left) / whole.width),
])([e, e.parentElement].map(each => each.getBoundingClientRect()))"""


def test_the_heat_map_places_each_pair_and_hatches_an_unseen_rank(show, browser):
    stats = FunctionStats(9, 2.0, payload=payload({8: 8, 4096: 2}), errors=5)
    first = rank(0, functions={"MPI_Send": stats}, peers=(Peer(2, 2, 8192), Peer(1, 8, 64)))
    show(profile(first, rank(2, peers=(Peer(0, 1, 1024), Peer(3, 1, 8, 0, "0x84")))))
    place = PLACE_IN_MATRIX.replace("ROWS", "3")
    assert browser.each(".matrix i[title]", f"[e.textContent, {place}]") == [
        ["64 B", [0, 1]],
        ["8.00 KiB", [0, 2]],
        ["1.00 KiB", [2, 0]],
    ]
    assert len(set(browser.each(".matrix i[title]", "getComputedStyle(e).backgroundColor"))) == 3
    assert browser.each(".matrix .unknown", place) == [[1, 0]]
    assert browser.each(".apart td")[0] == "2 to rank 3 of 0x84"
    assert browser.each(".data td")[:5] == ["MPI_Send", "8.06 KiB", "826 B", "4.03 KiB/s", "0.0%"]
    assert browser.each(".data .sizes [title]", "[e.title, e.firstChild.style.height]") == [
        ["8 B to under 16 B: 8 calls", "100%"],
        ["4.00 KiB to under 8.00 KiB: 2 calls", "25%"],
    ]
    assert browser.each(".functions td:last-child") == ["5"]


def test_the_heat_map_of_ten_thousand_ranks_fits_a_screen(show, browser):
    ranks = [rank(n, peers=(Peer(n ^ 1, 1, 8), Peer(7001, 1, 800))) for n in range(10_000)]
    assert show(profile(*ranks)).stat().st_size < 150_000
    assert 400 < browser.each(".matrix", "e.offsetHeight")[0] < 600
    column = browser.each(".matrix i[title*='to 6908-7064']", PLACE_IN_MATRIX.replace("ROWS", "64"))
    assert column == [[row, 44] for row in range(64)]


@pytest.mark.parametrize(("scheme", "paper"), [("light", 255), ("dark", 20)])
def test_both_colour_schemes_on_a_narrow_screen(show, browser, scheme, paper):
    show(talking_profile(6), scheme=scheme, width=420)
    assert browser.each("body", "getComputedStyle(e).backgroundColor")[0].startswith(
        f"rgb({paper},"
    )


def test_a_users_text_stays_text(show, browser):
    show(awkward_profile())
    assert len(browser.each("script")) == 1
    for selector in (
        "title",
        "h1",
        ".label",
        "figcaption",
        ".sites td",
        ".functions td",
        ".hot td",
        ".data td",
        ".data-sites td",
        ".apart td",
        ".warning",
    ):
        assert "<script>alert(1)</script>\\x1b" in browser.each(selector)[0]
    assert "<script>alert(1)" in browser.each(".label", "e.title")[0]
