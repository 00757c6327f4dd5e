"""Whose library a file is follows from how it was loaded and what it exports, not from its name."""

import shutil
from pathlib import Path

import pytest

from support.mpis import DEBIAN_MPIS, MPICH4, OPENMPI4
from support.processes import wait_until
from support.product import counts, ranks_of
from support.programs import build
from support.prometheus import get, samples

PROGRAMS = Path(__file__).with_name("programs")
BESIDE_IT = "-Wl,-rpath,$ORIGIN"

each_family = pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)


def install(folder, mpi, name, *sources, flags):
    folder.mkdir(exist_ok=True)
    built = build(mpi, *(PROGRAMS / each for each in sources), flags=[BESIDE_IT, *flags], name=name)
    shutil.copy(built, folder)
    return built


def layer(folder, mpi, name, *needed, **macros):
    defines = [f"-D{macro}={value}" for macro, value in macros.items()]
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{name}", *defines, *needed]
    return install(folder, mpi, name, "layer.c", flags=flags if mpi else [*flags, "-DSMALL_MPI"])


def users_libraries(folder, mpi):
    """The first of a chain that makes 31 barriers, and the environment that it needs."""
    layer(folder, mpi, "mca_io_hints.so", NAME="plugin", CALLS=1)
    last = layer(folder, mpi, "libhcollect.so", NAME="fifth", CALLS=2, LOADS='"USERS_PLUGIN"')
    for name, function, following, calls in [
        ("libopen-palette.so", "fourth", "fifth", 3),
        ("libromio_tuner.so", "third", "fourth", 5),
        ("libmca_solver.so", "second", "third", 7),
        ("libadios2_core_mpi.so.2", "first", "second", 13),
    ]:
        last = layer(folder, mpi, name, last, NAME=function, NEXT=following, CALLS=calls)
    return last, {"USERS_PLUGIN": folder / "mca_io_hints.so"}


@pytest.fixture
def layered(mpi, workdir):
    """A program with its libraries beside it, and its environment."""
    first, env = users_libraries(workdir, mpi)
    install(workdir, mpi, "layered", "layered.c", flags=[first, "-Wl,--allow-shlib-undefined"])
    return workdir / "layered", env


@each_family
def test_calls_from_libraries_named_like_components_count(mpi, layered, trace):
    program, env = layered
    assert [counts(rank) for rank in trace(mpi, program, env=env)] == [{"MPI_Barrier": 31}] * 2


@pytest.mark.alone
@each_family
def test_a_wait_in_such_a_library_is_seen_and_placed(mpi, layered, launch, attach, mpitrace):
    """Under the default options of `attach` and `diagnose`, and by sampling."""
    program, env = layered
    job = launch(mpi, program, "late", env=env)
    job.wait_at("ready")
    tracer = attach(job)
    job.advance_to("late", count=1)

    def is_waiting():
        series = samples(get(tracer.address), "mpitrace_rank_mpi_seconds_total")
        return any(each.labels["rank"] == "0" and each.value > 0 for each in series)

    wait_until(is_waiting, "rank 0's time in MPI")
    verdict = mpitrace(
        "diagnose", "--pid", job.pid, "--duration", "2", "--format", "json", status=3
    )
    assert verdict.json()["findings"][0]["culprits"] == [1]
    job.finish()
    assert [counts(rank) for rank in ranks_of(tracer.final_profile())] == [{"MPI_Barrier": 31}] * 2


@pytest.mark.alone
@each_family
def test_samples_have_their_site_in_such_a_library(mpi, workdir, launch, attach):
    first = layer(workdir, mpi, "libmca_solver.so", NAME="first", CALLS=1)
    install(workdir, mpi, "layered", "layered.c", flags=[first])
    job = launch(mpi, workdir / "layered", "late")
    job.wait_at("ready")
    job.advance_to("late", count=1)
    tracer = attach(job, "--backend", "sample", "--duration", "1")
    [site] = ranks_of(tracer.final_profile())[0]["functions"]["MPI_Barrier"]["sites"]
    assert site["location"]["function"] == "first"
    job.finish()


def test_the_parts_of_an_mpi_are_its_own_whatever_they_are_called(session, workdir):
    """The MPI, what it needs, the program and the program's libraries all share one folder."""
    plugins = workdir / "plugins"
    layer(plugins, None, "offload.so", NAME="plugin", CALLS=100)
    vendor = layer(workdir, None, "libvendor.so", NAME="vendor", CALLS=200, LOADS='"OFFLOAD"')
    exports = {"NAME": "plugin", "MCA": "mca_coll_fast_component"}
    beside_mpi = "-Wl,-rpath,$ORIGIN/.."
    layer(
        plugins, None, "mca_coll_fast.so", vendor, beside_mpi, NEXT="vendor", CALLS=400, **exports
    )
    io = layer(workdir, None, "libfiles.so", NAME="work", CALLS=800, LOADS='"COMPONENT"')
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcore.so", io]
    core = install(workdir, None, "libcore.so", "small_mpi.c", "modular_mpi.c", flags=flags)
    first, env = users_libraries(workdir, None)
    flags = [first, core, "-Wl,--allow-shlib-undefined"]
    install(workdir, None, "user", "modular_user.c", flags=flags)

    env |= {"COMPONENT": plugins / "mca_coll_fast.so", "OFFLOAD": plugins / "offload.so"}
    # Without the outer call, only the caller's file can show that a call is an inner one.
    flags = ["--functions", "MPI_Barrier"]
    traced = session(MPICH4, workdir / "user", ranks=1, env=env, flags=flags)
    assert counts_once_read(traced) == [{"MPI_Barrier": 31}]


def test_open_mpi_s_romio_is_its_own(session, program):
    flags, env = ["--functions", "MPI_Allreduce"], {"OMPI_MCA_io": "romio321"}
    traced = session(OPENMPI4, program(OPENMPI4, "collective_io.c"), "hold", flags=flags, env=env)
    assert counts_once_read(traced) == [{"MPI_Allreduce": 3}] * 2


def counts_once_read(traced):
    """A file that is loaded late can be examined only while the rank lives."""

    def is_read():
        series = samples(get(traced.address), "mpitrace_rank_mpi_seconds_total")
        return len(series) == len(traced.job.rank_pids) and all(each.value for each in series)

    traced.job.advance_to("done")
    wait_until(is_read, "a reading of every rank")
    return [counts(rank) for rank in ranks_of(traced.finish())]
