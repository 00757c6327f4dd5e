"""Which frame leads, and how a place is worded, on made-up stacks."""

import csv
import io
import re
from dataclasses import replace

import pytest

from mpitrace.analysis.attribution import Places
from mpitrace.analysis.places import running_place, trimmed, user_place
from mpitrace.analysis.sites import costliest_site, hot_totals, site_totals
from mpitrace.capture.sites import with_line_sites
from mpitrace.output.places import chain, frame_name
from mpitrace.output.show import show_profile
from mpitrace.output.table import shorten
from mpitrace.profile.model import Call, CallPath, CallSite, FunctionStats, Thread
from mpitrace.profile.values import ELIDED, Location, Stack
from support.profiles import payload, profile, rank


def own(function, line, **fields):
    return Location("solver", 16 * line, function, "/home/ada/io.c", line, "user", **fields)


def foreign(module, function=None, owner="library"):
    return Location(module, 64, function, owner=owner)


def python(function, path, owner):
    return Location(function=function, file=path, line=7, owner=owner)


MAIN, WRITE = own("main", 12), own("write_step", 88)
START = foreign("libc.so.6", "__libc_start_main", "runtime")
INTERPRETER = foreign("python3.11", "_PyEval_EvalFrameDefault", "runtime")
HDF5 = [foreign("libhdf5.so.103"), foreign("libhdf5.so.103", "H5Dwrite")]
BINDING = foreign("libmpi_mpifh.so.40", "pmpi_barrier_", "binding")
INSIDE_MPI = [own("my_operator", 3), foreign("libmpi.so.40", "PMPI_Barrier", "mpi")]
SUM = own("global_sum", 6)


@pytest.mark.parametrize(
    ("frames", "place"),
    [
        ([*HDF5, WRITE, MAIN, START], "write_step (io.c:88) > H5Dwrite"),
        ([*INSIDE_MPI, BINDING, WRITE, MAIN], "write_step (io.c:88)"),
        ([HDF5[0], WRITE], "write_step (io.c:88) > libhdf5.so.103"),
        ([*HDF5, ELIDED], "H5Dwrite (libhdf5.so.103+0x40)"),
        (
            [*HDF5, foreign("libwave.so", "dump"), foreign("wave", "main")],
            "dump (libwave.so+0x40) > H5Dwrite",
        ),
        (
            [
                *(*HDF5, foreign("h5d.so", "__pyx_pw_write"), INTERPRETER),
                python("__setitem__", "/v/site-packages/h5py/dataset.py", "library"),
                python("save", "/home/ada/run.py", "user"),
            ],
            "save (run.py:7) > __setitem__ > H5Dwrite",
        ),
        # Older profiles have no owners.
        (
            [replace(at, owner=None) for at in (BINDING, *HDF5, WRITE, START)],
            "write_step (io.c:88) > H5Dwrite",
        ),
    ],
)
def test_the_user_s_frame_leads(frames, place):
    assert chain(user_place(Stack(frames), "MPI_Barrier")) == f"{place} > MPI_Barrier"


def test_a_call_with_no_known_place_is_its_function_alone():
    assert chain(user_place(Location(), "MPI_Barrier")) == "MPI_Barrier"
    assert chain(user_place(Stack([]), "MPI_Barrier")) == "MPI_Barrier"


def test_outside_mpi_the_call_that_ran_follows():
    printing = [foreign("libc.so.6", name, "runtime") for name in ("write", "fprintf")]
    assert chain(running_place([*printing, WRITE])) == "write_step (io.c:88) > fprintf"
    inner = foreign("libhdf5.so.103", "H5Z_pipeline")
    place = "write_step (io.c:88) > H5Dwrite > H5Z_pipeline"
    assert chain(running_place([*printing, inner, *HDF5, WRITE])) == place


def test_a_tree_leaves_out_bindings_and_start_up():
    frames = [*INSIDE_MPI, BINDING, *HDF5, WRITE, MAIN, START]
    shown = trimmed(frames, "MPI_Barrier", inside_libraries=False)
    assert list(map(frame_name, shown)) == ["main", "write_step", "H5Dwrite"]


def test_an_extension_module_s_unnamed_frames_show_only_where_they_run():
    glue = foreign("defs.cpython-311-x86_64-linux-gnu.so")
    script = python("save", "/home/ada/run.py", "user")
    for function in ("MPI_Barrier", None):
        shown = trimmed([HDF5[1], glue, script], function)
        assert list(map(frame_name, shown)) == ["save", "H5Dwrite"]
    assert list(map(frame_name, trimmed([glue, script]))) == ["save", glue.module]
    assert user_place([*HDF5, glue, INTERPRETER], "MPI_Barrier").frame == HDF5[1]


def summing(callers, site=SUM, other_lines=(), work=(), **fields):
    """A rank whose one Allreduce site has {caller: seconds}."""
    seconds = sum(callers.values())
    stats = FunctionStats(101, seconds, sites=(CallSite(site, 101, seconds),))
    functions = {"MPI_Allreduce": stats}
    for name, line in other_lines:
        functions[name] = FunctionStats(7, 0.0, sites=(CallSite(own(site.function, line), 7, 0.0),))
    paths = [CallPath("MPI_Allreduce", Stack([site, at, MAIN]), s) for at, s in callers.items()]
    paths += [CallPath(None, Stack(frames), 1.0) for frames in work]
    return rank(functions=functions, paths=tuple(paths), **fields)


TWO_CALLERS = {own("radiation", 23): 3.0, own("dynamics", 28): 1.0}
RADIATION = "radiation (io.c:23) > global_sum (io.c:6) > MPI_Allreduce"
WRAPPER_ALONE = "global_sum (io.c:6) > MPI_Allreduce"


def test_a_shared_wrapper_s_time_is_divided_and_its_calls_are_not():
    first, second = site_totals([summing(TWO_CALLERS)] * 2)
    assert (chain(first.place), first.seconds, second.seconds) == (RADIATION, 6.0, 2.0)
    assert (first.calls, first.seconds_exact) == (None, False)


def test_machine_code_shows_a_wrapper_whose_other_callers_were_never_sampled():
    one_caller = {own("radiation", 23): 3.0}
    assert chain(costliest_site([summing(one_caller, replace(SUM, wrapper=True))])) == RADIATION
    [total] = site_totals([summing(one_caller)])
    assert (chain(total.place), total.calls, total.seconds_exact) == (WRAPPER_ALONE, 101, True)


@pytest.mark.parametrize(
    "thick", [{"other_lines": [("MPI_Isend", 4), ("MPI_Irecv", 5)]}, {"work": [[SUM, MAIN]]}]
)
def test_a_function_with_a_logic_or_work_of_its_own_is_no_wrapper(thick):
    total = site_totals([summing(TWO_CALLERS, **thick)])[0]
    assert (chain(total.place), total.calls, total.seconds) == (WRAPPER_ALONE, 101, 4.0)


def test_a_stray_sample_in_a_short_job_leaves_a_wrapper_one():
    short = summing(TWO_CALLERS, work=[[own("radiation", 22), MAIN]])
    stray = CallPath(None, Stack([SUM, MAIN]), 0.07)
    assert chain(costliest_site([replace(short, paths=(*short.paths, stray))])) == RADIATION


def test_a_call_in_flight_is_not_put_down_to_a_likely_caller():
    call = Call("MPI_Allreduce", SUM, 9.0)
    unseen = summing(TWO_CALLERS)
    assert chain(Places([unseen]).of_call(unseen, call)) == WRAPPER_ALONE
    seen = replace(unseen, threads=(Thread(1, True, call, Stack([SUM, own("dynamics", 28)])),))
    assert chain(Places([seen]).of_call(seen, call)).startswith("dynamics (io.c:28) > ")


def test_a_caller_that_only_other_calls_show_is_marked():
    writer = summing({WRITE: 1.0}, HDF5[1])
    place = Places([writer]).of_call(writer, Call("MPI_Allreduce", HDF5[1]))
    assert chain(place) == "~write_step (io.c:88) > H5Dwrite > MPI_Allreduce"


def test_a_packaged_function_without_lines_is_one_row():
    sites = [CallSite(Location("libmd.so", at, "send", owner="library"), at, 1.0) for at in (5, 7)]
    [total] = site_totals([rank(functions={"MPI_Send": FunctionStats(12, 2.0, sites=(*sites,))})])
    assert (chain(total.place), total.calls, total.ranks) == ("send (libmd.so) > MPI_Send", 12, 1)


def test_a_function_s_time_in_the_runtime_is_its_own_and_in_a_library_apart():
    sine = foreign("libm.so.6", "sin", "runtime")
    work = [[own("relax", 30), MAIN], [own("relax", 31), MAIN], [sine, own("relax", 32), MAIN]]
    totals = hot_totals([summing({}, work=[*work, [*HDF5, own("relax", 33), MAIN]])])
    found = [(chain(total.place), total.seconds) for total in totals]
    assert found == [("relax (io.c:30)", 3.0), ("relax (io.c:33) > H5Dwrite", 1.0)]


def test_the_copies_of_one_line_are_one_site_with_exact_sums():
    sites = (
        CallSite(own("halo", 9), 5, 4.0, 0.5, 2.0),
        CallSite(replace(SUM, offset=900, inlined=True), 7, 3.0, 0.25, 1.0, payload({8: 7})),
        CallSite(SUM, 11, 2.0, 0.125, 0.5, payload({8: 11}), 0.75),
    )
    merged = with_line_sites(rank(functions={"MPI_Send": FunctionStats(23, 9.0, sites=sites)}))
    joined = CallSite(SUM, 18, 5.0, 0.125, 1.0, payload({8: 18}), 0.75)
    assert merged.functions["MPI_Send"].sites == (joined, sites[0])


def shown(one_rank, format="text"):
    stream = io.StringIO()
    show_profile(profile(one_rank), format, stream)
    return stream.getvalue()


def test_a_long_place_goes_on_in_the_next_row(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    rows = r"(?m)^radiation \(io.c:23\) +\? +~3.00 s +~30.0%\n  > global_sum \(io.c:6\)"
    assert re.search(rows, shown(summing(TWO_CALLERS)))
    assert shorten(RADIATION, 40) == "radiation (io.c:23) > MPI_Allreduce"


def test_a_place_stays_text_in_a_spreadsheet():
    [row] = csv.DictReader(io.StringIO(shown(summing({MAIN: 1.0}, own("=SUM", 6)), "csv")))
    assert row["place"] == "'=SUM (io.c:6) > MPI_Allreduce"


@pytest.mark.parametrize("format", ["text", "html"])
def test_how_to_get_lines_is_said_once(format):
    bare = Location("solver", 96, "global_sum", owner="user")
    report = shown(summing({MAIN: 1.0}, bare, work=[[bare]]), format)
    assert report.count("No debug information was found for solver.") == 1
    assert "No debug information" not in shown(summing(TWO_CALLERS), format)
