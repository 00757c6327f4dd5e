"""The page of a scaling study, in a real browser."""

import pytest

from mpitrace.analysis.scaling import runs_in, scaling
from mpitrace.output.html.page import render_scaling
from support.profiles import AWKWARD_TEXT
from support.studies import run_of

CENTRE = "(box => [box.x + box.width / 2, box.y + box.height / 2])(e.getBoundingClientRect())"


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (400, "dark")])
def test_the_plots_draw_the_tables_figures(show, browser, width, scheme):
    runs = [(1, 8.0, 0.0), (2, 4.0, 1.0), (2, 4.0, 0.5), (2, 4.0, 2.0), (4, 2.0, 2.0)]
    profiles = [("run", run_of(*each, command=AWKWARD_TEXT)) for each in runs]
    show(render_scaling(scaling(runs_in(profiles), is_weak=False)), width=width, scheme=scheme)
    assert "<script>alert(1)</script>" in browser.each("dd")[0]
    assert browser.each("figure h2")[:3] == ["Wall time", "Speed-up", "POP factors"]
    assert browser.each(".changes tr:nth-child(2) td")[:4] == [
        "2",
        "3",
        "5.00 s",
        "4.50 s to 6.00 s",
    ]

    wall = "figure:first-child"
    assert browser.each(f"{wall} circle title")[1] == "Wall time at 2: 5.00 s"
    (x1, y8), (x2, y5), (x4, y4) = browser.each(f"{wall} circle", CENTRE)
    assert x2 - x1 == pytest.approx(x4 - x2, rel=0.01) and x2 > x1
    assert y5 - y8 == pytest.approx(3 * (y4 - y5), rel=0.01) and y4 > y8
    labels = dict(
        zip(browser.each(f"{wall} text"), browser.each(f"{wall} text", CENTRE), strict=True)
    )
    assert labels["8.00 s"][1] == pytest.approx(y8, abs=3)
    assert len(browser.each(f"{wall} .range")) == 1
    assert len(set(browser.each("figure:nth-child(3) circle", "getComputedStyle(e).fill"))) == 5
