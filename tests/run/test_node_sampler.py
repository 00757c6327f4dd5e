"""Call paths, hot code and a standstill's stacks, however little the node lets a user see."""

import contextlib
from pathlib import Path

import psutil
import pytest

from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.errors import ProfileError
from mpitrace.profile.notes import has_note
from support.mpis import MPICH4, OPENMPI4, PYTHON
from support.paths import ROOT
from support.processes import UNPRIVILEGED, run, wait_until
from support.product import mpitrace_command
from support.programs import build
from support.requirements import require_program

PROGRAMS = Path(__file__).with_name("programs")
FILTERS = {
    "perf": None,
    "no perf": ROOT / "tests/sample/programs/without_perf.c",
    "no perf or ptrace": PROGRAMS / "confined.c",
}
# Open MPI would warn that it cannot read other ranks' memory.
ENV = {"OMPI_MCA_btl_vader_single_copy_mechanism": "none"}


def nodes(*in_default_tier):
    marks = {name: () if name in in_default_tier else pytest.mark.extended for name in FILTERS}
    return pytest.mark.parametrize("node", [pytest.param(n, marks=marks[n]) for n in FILTERS])


@pytest.fixture
def under_run(node, launch, workdir):
    """under_run(mpi, *command) -> Job, of a user without root, that saves in `workdir`/profile"""
    prefix = [build(None, FILTERS[node])] if FILTERS[node] else []
    prefix += [mpitrace_command(UNPRIVILEGED), "run", "--listen", "0", "--output-dir", "profile"]
    return lambda *command, **options: launch(
        *command, prefix=[*prefix, "--"], user=UNPRIVILEGED, env=ENV, **options
    )


def line_of(source, mark):
    lines = (PROGRAMS / source).read_text().splitlines()
    [number] = [at for at, line in enumerate(lines, 1) if line.rstrip(" */").endswith(f" {mark}")]
    return number


def users_frames(stack):
    return [(at.function, at.line) for at in (stack.frames if stack else ()) if at.owner == "user"]


def seconds(rank, function, *innermost):
    """In the paths to `function` whose innermost frames of the user's are these functions."""
    return sum(
        path.seconds
        for path in rank.paths
        if path.function == function
        and tuple(name for name, _ in users_frames(path.stack)[: len(innermost)]) == innermost
    )


def saved_ranks(folder):
    with contextlib.suppress(ProfileError):
        return [rank for _, rank in load_with_tables([folder]).each_rank()]
    return []


def named(job, name):
    return [process for process in job.family() if process.name() == name]


def kill_once_saved(job, folder, is_ready):
    """SIGKILL to every process, once the folder's ranks are as wanted."""

    def is_saved():
        for saver in named(job, "mpitrace-saver"):
            saver.terminate()  # which asks for a save
        ranks = saved_ranks(folder)
        return len(ranks) == job.ranks and is_ready(ranks)

    wait_until(is_saved, "the stacks")
    family = job.family()
    for action in (psutil.Process.suspend, psutil.Process.kill):
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                action(process)
    wait_until(lambda: not job.family(), "the job's end")
    return saved_ranks(folder)


def innermost_functions(ranks):
    places = (users_frames(rank.threads[0].stack) if rank.threads else [] for rank in ranks)
    return [frames[0][0] if frames else None for frames in places]


def check_standstill(job, folder, has_registers):
    def at(function, mark):
        return function, line_of("standstill.c", mark)

    def is_ready(ranks):
        return (
            innermost_functions(ranks) == ["global_sum", "load_input", "relax", "await_halo"]
            and not has_note(ranks[2].notes, "stack_from_memory")
            and (
                not has_registers or at("relax", "RELAX") in users_frames(ranks[2].threads[0].stack)
            )
        )

    job.wait_at("ready")
    job.release()
    ranks = kill_once_saved(job, folder, is_ready)
    waiter, reader, spinner, poller = (users_frames(rank.threads[0].stack) for rank in ranks)
    assert waiter[:2] == [at("global_sum", "SUM"), at("chemistry", "CHEMISTRY")]
    assert reader[0] == at("load_input", "LOAD")
    assert poller[0] == at("await_halo", "HALO")
    assert [len(each) for each in (waiter, reader, spinner, poller)] == [3, 2, 2, 2]
    assert {each[-1][0] for each in (waiter, reader, spinner, poller)} == {"main"}
    assert "read" in ranks[1].threads[0].stack.frames[0].function
    # The call in flight has never returned, and so no hook has sampled it.
    in_flight = ranks[0].current_call.seconds
    assert seconds(ranks[0], "MPI_Allreduce", "global_sum", "chemistry") > 0.8 * in_flight
    if has_registers:
        others = [users_frames(each.stack) for each in ranks[1].threads[1:] if each.is_programs_own]
        assert others == [[at("write_log", "LOG")]]


@pytest.mark.alone
@nodes("perf", "no perf", "no perf or ptrace")
def test_a_killed_jobs_folder_has_each_threads_stack(node, under_run, program, workdir):
    job = under_run(OPENMPI4, program(OPENMPI4, "standstill.c"), ranks=4)
    check_standstill(job, workdir / "profile", has_registers=node != "no perf or ptrace")


@pytest.mark.extended
def test_a_site_preload_keeps_the_stacks_of_every_node(launch, cluster, preload, program, workdir):
    site = ["env", f"LD_PRELOAD={preload}", f"MPITRACE_OUTPUT_DIR={workdir}"]
    job = launch(MPICH4, *site, program(MPICH4, "standstill.c"), ranks=4, cluster=cluster)
    check_standstill(job, workdir, has_registers=True)


@pytest.mark.extended
@nodes(*FILTERS)
def test_a_hang_inside_hdf5_has_the_users_lines(under_run, program, workdir, mpitrace):
    asked = run([require_program("pkg-config"), "--cflags", "--libs", "hdf5-openmpi"])
    job = under_run(OPENMPI4, program(OPENMPI4, "skipped_write.c", *asked.stdout.split()))
    job.wait_at("ready")
    job.release()
    kill_once_saved(
        job,
        workdir / "profile",
        lambda ranks: (
            innermost_functions(ranks) == ["write_step", "main"]
            and all(rank.current_call and rank.current_call.seconds > 5 for rank in ranks)
        ),
    )
    verdict = " ".join(mpitrace("diagnose", "profile", status=None).stdout.split())
    for function, mark, entry in [
        ("write_step", "WRITE", "H5Dwrite"),
        ("main", "CLOSE", "H5Fclose"),
    ]:
        line = line_of("skipped_write.c", mark)
        assert f"{function} (skipped_write.c:{line}) > {entry}" in verdict


@pytest.mark.alone
@nodes("perf", "no perf or ptrace")
def test_an_inlined_writer_is_hot_and_is_waited_for(node, under_run, program, workdir):
    under_run(OPENMPI4, program(OPENMPI4, "one_writer.c")).wait()
    writer, waiter = saved_ranks(workdir / "profile")
    hottest = writer.hot_functions[0].location
    assert (hottest.function, hottest.line) == ("write_field", line_of("one_writer.c", "WRITE"))
    assert seconds(writer, None, "write_field", "output", "main") > 0.2 * writer.observed_seconds
    waited = waiter.functions["MPI_Barrier"]
    assert (waited.calls, waited.seconds_exact) == (26, True)
    assert seconds(waiter, "MPI_Barrier", "meet", "output", "main") > 0.7 * waited.seconds
    assert seconds(waiter, "MPI_Barrier") == pytest.approx(waited.seconds, abs=1e-4)
    assert has_note(writer.notes, "hot_code_partial") == (node != "perf")


@pytest.mark.alone
@nodes("no perf or ptrace")
def test_fortran_waits_go_to_the_wrappers_callers(under_run, workdir):
    source = ROOT / "tests/conformance/programs/shared_wrapper.F90"
    job = under_run(OPENMPI4, build(OPENMPI4, source, flags=["-DUSE_MPI_F08", "-fno-inline"]))
    job.wait_at("ready")
    job.advance_to("done")
    job.finish()
    waiter, _ = saved_ranks(workdir / "profile")
    light, heavy = (
        seconds(waiter, "MPI_Allreduce", "physics::global_sum", f"physics::{phase}", "model")
        for phase in ("dynamics", "radiation")
    )
    assert heavy > light > 0
    assert heavy + light == pytest.approx(waiter.functions["MPI_Allreduce"].seconds, rel=0.01)


@pytest.mark.alone
@nodes("no perf or ptrace")
def test_python_lines_are_hot_and_wait(under_run, program, workdir):
    under_run(OPENMPI4, PYTHON, program(None, "assembly.py")).wait()
    waiter, worker = saved_ranks(workdir / "profile")
    hottest = worker.hot_functions[0].location
    assert (hottest.function, hottest.line) == ("assemble", line_of("assembly.py", "ASSEMBLE"))
    longest = max(waiter.paths, key=lambda path: path.seconds * (path.function == "MPI_Barrier"))
    assert users_frames(longest.stack)[0] == ("residual", line_of("assembly.py", "RESIDUAL"))
    assert longest.seconds > 0.7 * waiter.functions["MPI_Barrier"].seconds


@pytest.fixture
def alone(launch, stand_in, preload, workdir):
    """alone(file of programs/, **variables) -> Job of one rank, under the site's preload"""
    env = {"LD_PRELOAD": preload, "MPITRACE_OUTPUT_DIR": workdir}
    return lambda source, **more: launch(None, stand_in(source), ranks=1, env=env | more)


@pytest.mark.parametrize("harm", [psutil.Process.suspend, psutil.Process.kill])
def test_a_rank_and_its_totals_do_without_the_sampler(harm, alone, workdir):
    job = alone("waiting.c")
    job.wait_at("started")
    job.advance_to("ready")
    wait_until(lambda: named(job, "mpitrace-sampler"), "the sampler's start")
    harm(*named(job, "mpitrace-sampler"))
    assert job.finish().stderr == ""
    [rank] = saved_ranks(workdir)
    assert (rank.state, rank.functions["MPI_Barrier"].calls) == ("finalized", 37)


def test_paths_can_be_turned_off(alone, workdir):
    job = alone("waiting.c", MPITRACE_PATHS="0")
    job.wait_at("started")
    [pid] = job.advance_to("ready")
    assert "mpitrace-samples" not in Path(f"/proc/{pid}/maps").read_text()
    assert not named(job, "mpitrace-sampler")
    job.finish()
    [rank] = saved_ranks(workdir)
    assert (rank.paths, rank.notes, rank.functions["MPI_Barrier"].calls) == ((), (), 37)


def test_garbage_in_the_samples_harms_neither_rank_nor_sampler(alone, workdir):
    job = alone("scribbler.c")
    job.wait_at("ready")
    wait_until(lambda: named(job, "mpitrace-sampler"), "the sampler's start")
    job.advance_to("done")
    assert named(job, "mpitrace-sampler")
    assert job.finish().stderr == ""
    [rank] = saved_ranks(workdir)
    assert rank.functions["MPI_Barrier"].calls == 31
