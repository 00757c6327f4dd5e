"""Real jobs that reach MPI through a wrapper or a library, under every way of watching them."""

import csv
import re
import shutil
import subprocess
from ctypes.util import find_library
from pathlib import Path

import pytest

from support.mpis import DEBIAN_MPIS, MPICH4, OPENMPI4
from support.product import mpitrace_command, ranks_of
from support.programs import build
from support.requirements import require_program

PROGRAMS = Path(__file__).with_name("programs")
WAYS = ("run", "bpf", "sample")
WIDE = {"COLUMNS": "200"}


@pytest.fixture
def profiled(launch, attach, workdir):
    """profiled(way, mpi, program) -> the path of its profile"""

    def profiled(way, mpi, program):
        saved = workdir / "profile"
        run = [mpitrace_command(), "run", "--output-dir", saved, "--"]
        job = launch(mpi, program, prefix=run if way == "run" else ())
        job.wait_at("ready")
        if way != "run":
            tracer = attach(job, "--backend", way, "--overhead", "off")
            saved = tracer.output
        job.advance_to("done")
        if way != "run":
            tracer.profile()
        job.finish()
        return saved

    return profiled


def at(source, marker):
    """`source:LINE` of the line whose comment is `marker`."""
    lines = (PROGRAMS / source).read_text().splitlines()
    ends = (f"/* {marker} */", f"! {marker}")
    return f"{source}:{next(n for n, line in enumerate(lines, 1) if line.endswith(ends))}"


def first_row(report, title):
    return re.search(rf"(?m)^{title}  .*\n(.+?)  ", report)[1]


@pytest.mark.parametrize("way", WAYS)
def test_a_library_s_caller_and_an_inlined_function_are_named(way, profiled, mpitrace, workdir):
    prefix = workdir / "store-1.0"
    (prefix / "include").mkdir(parents=True)
    (prefix / "lib").mkdir()
    shared = ["-shared", "-fPIC", "-Wl,-soname,libstore.so"]
    library = build(MPICH4, PROGRAMS / "store.c", flags=shared, name="libstore.so")
    shutil.copy(library, prefix / "lib")
    program = build(
        MPICH4, PROGRAMS / "layers.c", flags=["-O2", library, "-Wl,-rpath,store-1.0/lib"]
    )
    saved = profiled(way, MPICH4, program)

    place = f"write_step ({at('layers.c', 'write_step')}) > store_write > MPI_Allreduce"
    report = mpitrace("report", saved, env=WIDE).stdout
    assert first_row(report, "Call site") == place
    hot = report.partition("Hottest outside MPI")[2].partition("\n\n")[0]
    assert "\nsmooth (layers.c:" in hot
    assert "No debug information" not in report
    rows = csv.DictReader(mpitrace("report", saved, "--format", "csv").stdout.splitlines())
    assert {(r["rank"], r["function"]): r["place"] for r in rows}["0", "MPI_Allreduce"] == place
    if way != "sample":
        for rank in ranks_of(mpitrace("report", saved, "--format", "json").json()):
            [site] = rank["functions"]["MPI_Barrier"]["sites"]
            assert site["calls"] == 23
            assert f"layers.c:{site['location']['line']}" == at("layers.c", "copied")


def fortran_cases():
    usual = [("run", OPENMPI4, "MPIF_H"), ("bpf", MPICH4, "USE_MPI")]
    usual.append(("sample", OPENMPI4, "USE_MPI_F08"))
    for binding, level in (("MPIF_H", "-O0"), ("USE_MPI", "-O1"), ("USE_MPI_F08", "-O3")):
        for way, mpi in ((way, mpi) for way in WAYS for mpi in DEBIAN_MPIS):
            marks = () if (way, mpi, binding) in usual else pytest.mark.extended
            yield pytest.param(way, mpi, binding, level, marks=marks, id=f"{way}-{mpi}-{binding}")


@pytest.mark.parametrize(("way", "library", "binding", "level"), list(fortran_cases()))
def test_waiting_is_put_down_to_the_wrapper_s_caller(
    way, library, binding, level, profiled, mpitrace
):
    program = build(library, PROGRAMS / "ocean.F90", flags=[f"-D{binding}", level])
    report = mpitrace("report", profiled(way, library, program), env=WIDE).stdout
    caller, wrapper = at("ocean.F90", "mix"), at("ocean.F90", "add_up")
    place = f"phases::mix ({caller}) > sums::add_up ({wrapper}) > MPI_Allreduce"
    assert first_row(report, "Call site") == place, report


@pytest.mark.extended
@pytest.mark.parametrize("way", WAYS)
def test_hdf5(way, profiled, mpitrace):
    query = [require_program("pkg-config"), "--cflags", "--libs", "hdf5-openmpi"]
    flags = subprocess.run(query, capture_output=True, text=True).stdout.split()
    if not flags:
        pytest.skip("libhdf5-openmpi-dev is not installed: run scripts/test --all")
    saved = profiled(way, OPENMPI4, build(OPENMPI4, PROGRAMS / "snapshots.c", flags=flags))
    place = f"write_step ({at('snapshots.c', 'write_step')}) > H5Dwrite > MPI_"
    assert first_row(mpitrace("report", saved, env=WIDE).stdout, "Call site").startswith(place)


@pytest.mark.extended
@pytest.mark.parametrize("way", WAYS)
def test_petsc(way, profiled, mpitrace):
    soname = find_library("petsc_real") or pytest.skip("needs PETSc: run scripts/test --all")
    saved = profiled(way, OPENMPI4, build(OPENMPI4, PROGRAMS / "norms.c", flags=[f"-l:{soname}"]))
    place = f"residual ({at('norms.c', 'residual')}) > VecNorm > MPI_Allreduce"
    assert first_row(mpitrace("report", saved, env=WIDE).stdout, "Call site") == place
