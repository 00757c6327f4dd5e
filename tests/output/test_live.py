"""The live view."""

import io
import os
import re
import sys

import pytest
from rich.cells import cell_len

from mpitrace.output.interval import measure
from mpitrace.output.live import LiveView
from mpitrace.output.screen import frame
from mpitrace.profile.model import Call, FunctionStats, Profile
from mpitrace.profile.values import Location
from support.profiles import awkward_profile, job, profile, rank


class Terminal(io.StringIO):
    def isatty(self):
        return True


def sender(number, observed, seconds, calls, **fields):
    functions = {"MPI_Send": FunctionStats(calls, seconds)}
    return rank(
        number, observed_seconds=observed, mpi_seconds=seconds, functions=functions, **fields
    )


def drawn(before, now, width=80, height=24):
    return [text for text, _ in frame(measure(before, now), 3.0, width, height, "#.")]


def test_a_pipe_gets_plain_lines_about_the_latest_interval():
    stream = io.StringIO()
    with LiveView(stream) as view:
        view.update(profile(sender(0, 100.0, 0.0, 0), sender(1, 100.0, 90.0, 1000)))
        view.update(profile(sender(0, 102.0, 1.5, 60), sender(1, 102.0, 90.5, 1040)))
    assert stream.getvalue().splitlines()[1].partition(" s ")[2] == (
        "4812.0: 2 of 2 ranks running; in MPI 50.0% (min 25.0% on rank 1, max 75.0% on rank 0); "
        "MPI_Send 50.0% at 50 calls/s"
    )


def test_bars_and_whereabouts():
    call = Call("MPI_Recv", Location(function="main", file="a.c", line=7), 12.0)
    before = profile(sender(0, 10.0, 0.0, 1), sender(1, 10.0, None, 1), sender(2, 1.0, 0.0, 1))
    now = profile(
        sender(0, 12.0, 1.5, 2, current_call=call),
        sender(1, 12.0, None, 2, last_call=call),
        sender(2, 1.0, 0.0, 1, state="died"),
    )
    assert [re.split("  +", line.strip()) for line in drawn(before, now)[2:5]] == [
        ["0", "############....", "75.0%", "main (a.c:7) > MPI_Recv for 12.0 s"],
        ["1", "?", "last call main (a.c:7) > MPI_Recv"],
        ["2", "?", "died"],
    ]


@pytest.mark.parametrize(("width", "height"), [(80, 23), (40, 10), (200, 60), (10, 2)])
@pytest.mark.parametrize(("jobs", "size"), [(1, 2), (1, 1000), (30, 20)])
def test_the_view_fits_the_window_and_keeps_the_outlier(width, height, jobs, size):
    ranks = [sender(n, 1.0, 0.01 if n == size // 2 else 0.8, 5) for n in range(size)]
    now = Profile(tuple(job(*ranks, launch=f"{n}.0") for n in range(jobs)))
    lines = drawn(Profile(()), now, width, height)
    assert len(lines) <= height
    assert max(map(cell_len, lines)) <= width
    if height >= 10:
        assert any(re.match(rf" *{size // 2} .* 1\.0%", line) for line in lines)
        assert lines[-1].endswith("the report")


def test_a_terminal_is_redrawn_and_a_users_text_stays_text(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "400")
    terminal, pipe, stderr = Terminal(), io.StringIO(), sys.stderr
    for stream in (terminal, pipe):
        with LiveView(stream) as view:
            view.update(awkward_profile())
            view.update(awkward_profile())
        assert "\\x1b[2J\\x9b[red]" in stream.getvalue()
        assert "\x1b[2J" not in stream.getvalue()
    assert "\x1b[1A" in terminal.getvalue()
    assert "\x1b" not in pipe.getvalue()
    assert sys.stderr is stderr


def test_a_lost_reader_does_not_end_the_tracing():
    reading, writing = os.pipe()
    os.close(reading)
    with io.TextIOWrapper(io.FileIO(writing, "w")) as stream:
        with LiveView(stream) as view:
            view.update(profile(rank()))
        with pytest.raises(BrokenPipeError):
            os.write(writing, b"x")
