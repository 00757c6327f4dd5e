"""The page's flame graph and its tree of stacks, as Chromium shows them."""

from dataclasses import replace

from mpitrace.analysis.comparison import compare
from mpitrace.output.html.page import render_comparison
from mpitrace.profile.model import CallPath, Thread
from mpitrace.profile.values import Location, Stack
from support.call_paths import rank_with_paths, stack, with_many_paths
from support.profiles import AWKWARD_TEXT, profile, rank, realistic_rank

WIDTH = "Math.round(100 * e.offsetWidth / e.parentElement.offsetWidth)"


def two_ranks(waiting=4.0, work=5.0, **fields):
    common = {"main dynamics flux": 4.0, "main dynamics sum MPI_Allreduce": 1.0}
    first = {**common, "main radiation assemble": 1.0, "main radiation sum MPI_Allreduce": waiting}
    second = {**common, "main radiation assemble": work}
    return profile(rank_with_paths(0, first, **fields), rank_with_paths(1, second, **fields))


def boxes(browser, selector=""):
    return [tuple(b) for b in browser.each(f".boxes button{selector}", f"[e.textContent, {WIDTH}]")]


def click(browser, selector, text):
    """With the mouse, so that a box that is covered or out of place fails."""
    browser.each(selector, f"e.textContent == {text!r} && e.scrollIntoView({{block: 'center'}})")
    places = browser.each(selector, "[e.textContent, e.getBoundingClientRect().toJSON()]")
    box = next(place for name, place in places if name == text)
    point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    for kind in ("mousePressed", "mouseReleased"):
        browser.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)


def choose(browser, name, value):
    browser.each(f"[name={name}]", f"(e.value = {value!r}, e.dispatchEvent(new Event('change')))")


def search(browser, text):
    browser.each("[name=search]", "(e.focus(), e.select())")
    browser.call("Input.insertText", text=text)
    return browser.each(".matched")[0]


def test_the_graph_zooms_searches_and_shows_one_rank(show, browser):
    show(two_ranks())
    assert boxes(browser) == [
        *[("All 2 ranks", 100), ("main", 100)],
        *[("dynamics", 50), ("flux", 40), ("sum", 10), ("MPI_Allreduce", 10)],
        *[("radiation", 50), ("assemble", 30), ("sum", 20), ("MPI_Allreduce", 20)],
    ]
    click(browser, ".boxes button", "radiation")
    zoomed = [("radiation", 100), ("assemble", 60), ("sum", 40), ("MPI_Allreduce", 40)]
    assert boxes(browser, ":not(.above)") == zoomed
    assert browser.each(".details") == ["radiation (solver.c): ~10.0 s, ~50.0%"]

    choose(browser, "graph", "Rank 1")
    assert boxes(browser, ":not(.above)") == [("radiation", 100), ("assemble", 100)]
    click(browser, "[name=reset]", "Reset zoom")
    assert dict(boxes(browser))["assemble"] == 50

    choose(browser, "graph", "All 2 ranks")
    assert search(browser, "SUM") == "~6.00 s, ~30.0%"
    assert boxes(browser, ".match") == [("sum", 10), ("sum", 20)]
    assert search(browser, "a") == "~20.0 s, ~100.0%"
    assert search(browser, "(") == "No match"

    choose(browser, "time", "mpi")
    assert {"dynamics": 33, "radiation": 67}.items() <= dict(boxes(browser)).items()
    assert "assemble" not in dict(boxes(browser))
    assert not browser.announced("Runtime.exceptionThrown")


def test_a_large_job_has_a_bounded_page_that_keeps_its_outlier(show, browser):
    usual = with_many_paths(realistic_rank(0, functions=4, checkpoints=1))
    odd = replace(usual, mpi_seconds=0.1, paths=(CallPath(None, stack("main remesh"), 59.0),))
    ranks = [replace(odd if n == 701 else usual, rank=n) for n in range(1000)]
    assert show(profile(*ranks), width=420).stat().st_size < 1_000_000
    assert len(browser.each("[name=graph] option")) == 1 + 128
    choose(browser, "graph", "Rank 0")
    assert boxes(browser, ".other")
    choose(browser, "graph", "Rank 701")
    assert boxes(browser) == [("Rank 701", 100), ("main", 100), ("remesh", 100)]


def test_a_narrow_box_keeps_the_end_of_a_scoped_name(show, browser):
    name = "Foam::fvMatrix<double>::solve"
    show(profile(rank_with_paths(0, {f"main {name}": 1.0, "main flux": 19.0})))
    click(browser, ".boxes button", "solve")
    assert boxes(browser)[-1] == (name, 100)


def test_frame_names_stay_text(show, browser):
    awkward = Stack([Location(AWKWARD_TEXT, 16, AWKWARD_TEXT, AWKWARD_TEXT, 3)])
    fields = {
        "paths": (CallPath("MPI_Send", awkward, 1.0),),
        "threads": (Thread(1, stack=awkward),),
    }
    both = profile(rank(0, **fields), rank(1, **fields))
    longer = profile(rank(0, paths=(CallPath("MPI_Send", awkward, 2.0),)))
    for page, table in ((both, ".stacks"), (render_comparison(compare(both, longer)), ".changes")):
        show(page)
        assert len(browser.each("script")) == 1
        for selector in (".boxes button", f"{table} td"):
            assert any("<script>alert(1)</script>\\x1b" in text for text in browser.each(selector))


def test_a_comparison_colours_what_changed(show, browser):
    show(render_comparison(compare(two_ranks(), two_ranks(waiting=1.0, work=7.0, build=3))))
    titles = dict(browser.each(".boxes button", "[e.textContent, [e.title, e.classList[1]]]"))
    assert titles["assemble"] == ["assemble: ~3.00 s -> ~4.00 s, ~+1.00 s", "slower"]
    assert titles["sum"] == ["sum: ~2.00 s -> ~500 ms, ~-1.50 s", "faster"]
    choose(browser, "graph", "Baseline")
    assert dict(boxes(browser))["assemble"] == 30
    assert titles["sum"][0] in browser.each(".boxes .faster", "e.title")
    assert "main > radiation > sum > MPI_Allreduce" in browser.each(".changes td")


def test_the_verdicts_page_has_the_tree_of_stacks(show, browser):
    def at(number):
        return Thread(1, stack=stack("main:5 load:88" if number == 17 else "main:6 solve:9"))

    show(profile(*(rank(number, threads=(at(number),)) for number in range(64)), size=65))
    assert browser.each(".stacks tbody tr", "[...e.cells].map(c => c.textContent)") == [
        ["17", "1", "├─ main (solver.c:5)"],
        ["17", "1", "│  load (solver.c:88)"],
        ["0-16,18-63", "63", "└─ main (solver.c:6)"],
        ["0-16,18-63", "63", "   solve (solver.c:9)"],
    ]
    assert browser.each(".odd td:first-child") == ["17", "17"]
    assert browser.each(".stacks dd")[-1] == "1 rank: 64"
    assert not browser.each(".flame")
