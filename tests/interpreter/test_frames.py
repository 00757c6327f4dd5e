"""Python's frames in call paths, hot code and hang evidence, and the exception that ends a rank."""

import re
from pathlib import Path

import pytest

from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.profile.notes import has_note
from mpitrace.profile.values import ELIDED
from support.mpis import CACHE, OPENMPI4, PYTHON
from support.processes import wait_until
from support.product import mpitrace_command
from support.programs import build

PROGRAMS = Path(__file__).with_name("programs")
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]
RUN = [mpitrace_command(), "run", "--listen", "0", "--output-dir", "profile", "--"]
WIDE = {"COLUMNS": "200"}
UNREAD = "The Python interpreter could not be read"


def extended(*values):
    return pytest.param(*values, marks=pytest.mark.extended)


@pytest.fixture(params=["debian", *map(extended, VERSIONS)])
def python(request):
    if request.param == "debian":
        return PYTHON
    path = CACHE / "cpython" / request.param / "bin/python"
    return path if path.exists() else pytest.skip("needs scripts/install-pythons")


@pytest.fixture
def watched(launch, attach, workdir):
    """watched(way, *command) -> the job at "done", and a function that ends it: -> its profile"""

    def watched(way, *command):
        job = launch(OPENMPI4, *command, prefix=RUN if way == "run" else ())
        job.wait_at("ready")
        tracer = None if way == "run" else attach(job, "--backend", way, "--overhead", "off")
        job.advance_to("done")

        def finish():
            if tracer:
                tracer.profile()
            job.finish()
            return tracer.output if tracer else workdir / "profile"

        return job, finish

    return watched


def words(text):
    return " ".join(text.split())


def script(name):
    return build(None, PROGRAMS / name)


def line(mark, source="solver.py"):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(n for n, text in enumerate(lines, 1) if text.endswith(f"# {mark}"))


def ranks_in(saved):
    return sorted((r for _, r in load_with_tables([saved]).each_rank()), key=lambda r: r.rank)


def outline(stack):
    """The user's frames and the C function between them, innermost first."""
    return [
        (at.function, at.line) if at.owner == "user" else "bsearch"
        for at in (stack.frames if stack else ())
        if at.owner == "user" or "bsearch" in (at.function or "")
    ]


MAIN = ("<module>", line("STEP"))
WAITING = [("vergleiche_größe", line("COMPARE")), "bsearch", ("search", line("SEARCH"))]
WAITING += [("step", line("WAIT")), MAIN]
WORKING = [("assemble", line("ASSEMBLE")), ("step", line("WORK")), MAIN]
LOCKED = [("fetch", line("FETCH")), ("step", line("WORK")), MAIN]


def check_paths(saved):
    waiter, worker = ranks_in(saved)
    for rank, function, frames in [(waiter, "MPI_Barrier", WAITING), (worker, None, WORKING)]:
        paths = [path for path in rank.paths if path.function == function]
        right = sum(path.seconds for path in paths if outline(path.stack) == frames)
        shown = [
            (path.seconds, path.stack and [at.function for at in path.stack.frames])
            for path in paths
        ]
        assert right > 0.6 * sum(path.seconds for path in paths), str(shown)
        assert not has_note(rank.notes, "python_unread")
    hottest = worker.hot_functions[0].location
    assert (hottest.function, hottest.line) == WORKING[0]


def test_paths_and_hot_code_under_run(python, watched):
    _, finish = watched("run", python, script("solver.py"))
    check_paths(finish())


@pytest.mark.parametrize("way", ["bpf", "sample"])
def test_paths_and_hot_code_of_a_running_job(way, watched, mpitrace):
    _, finish = watched(way, PYTHON, script("solver.py"))
    check_paths(saved := finish())
    report = mpitrace("report", saved, env=WIDE).stdout
    assert re.search(rf"rank 1 spends .* more in assemble \(solver.py:{line('ASSEMBLE')}\)", report)
    assert f"vergleiche_größe (solver.py:{line('COMPARE')}) > MPI_Barrier" in report


@pytest.mark.extended
def test_samples_that_are_read_late_do_not_go_to_the_line_that_waits(watched, mpitrace):
    job, finish = watched("run", PYTHON, script("solver.py"), "again")
    [sampler] = [process for process in job.family() if process.name() == "mpitrace-sampler"]
    sampler.suspend()
    job.advance_to("held", count=1)
    job.told("assembled")
    sampler.resume()
    wait_until(
        lambda: "MPI_Barrier" in mpitrace("stacks", "profile", status=None).stdout, "a stack"
    )
    waiter, _ = ranks_in(finish())
    outside = [path for path in waiter.paths if not path.function]
    assert sum(path.seconds for path in outside if WAITING[0] in outline(path.stack)) < 0.04


def test_a_hung_job_has_each_ranks_line(python, launch, mpitrace, workdir):
    job = launch(OPENMPI4, python, script("solver.py"), "hang")
    job.wait_at("ready")
    job.release()
    job.told("stuck", 1)
    saved = workdir / "hang.json"
    flags = ["--pid", job.pid, "--duration", "1s", "--output", saved]
    verdict = mpitrace("diagnose", *flags, env=WIDE, status=None).stdout
    assert [outline(rank.threads[0].stack) for rank in ranks_in(saved)] == [WAITING, LOCKED]
    assert f"fetch (solver.py:{line('FETCH')})" in verdict
    assert f"vergleiche_größe (solver.py:{line('COMPARE')})" in verdict


def test_the_folder_of_a_hung_run_has_each_ranks_line(launch, mpitrace):
    job = launch(OPENMPI4, PYTHON, script("solver.py"), "hang", prefix=RUN)
    job.wait_at("ready")
    job.release()

    def has_both_lines():
        text = mpitrace("stacks", "profile", env=WIDE, status=None).stdout
        return all(f"{name} (solver.py:{at})" in text for name, at in (WAITING[0], LOCKED[0]))

    wait_until(has_both_lines, "the stacks in the folder")


@pytest.mark.parametrize("way", ["run", extended("bpf"), extended("sample")])
def test_an_unreadable_interpreter_keeps_its_native_stack(way, watched, mpitrace):
    program = build(OPENMPI4, PROGRAMS / "future.c", flags=["-rdynamic"], name="python3.99")
    job, finish = watched(way, program)
    tree = mpitrace("stacks", "--pid", job.rank_pids[0], env=WIDE).stdout
    assert "_PyEval_EvalFrameDefault" in tree and UNREAD in words(tree)
    waiter, _ = ranks_in(saved := finish())
    longest = max(waiter.paths, key=lambda path: path.seconds * (path.function == "MPI_Barrier"))
    assert [at.function for at in longest.stack.frames[:2]] == ["_PyEval_EvalFrameDefault", "main"]
    assert UNREAD in words(mpitrace("report", saved).stdout)


def test_the_uncaught_exception_is_kept(python, launch, workdir):
    job = launch(OPENMPI4, python, script("raises.py"), 1, prefix=RUN)
    assert job.wait(1).stdout == "own hook: ValueError\n"
    raiser, other = ranks_in(workdir / "profile")
    assert (raiser.exception.type, raiser.exception.text) == ("ValueError", "zu groß")
    assert outline(raiser.exception.stack) == [
        (function, line(mark, "raises.py"))
        for function, mark in [("pack", "RAISE"), ("pack", "DEEPER"), ("<module>", "START")]
    ]
    assert other.exception is None


@pytest.mark.extended
def test_a_deep_traceback_keeps_its_inner_end(launch, workdir):
    launch(OPENMPI4, PYTHON, script("raises.py"), 500, prefix=RUN).wait(1)
    frames = ranks_in(workdir / "profile")[0].exception.stack.frames
    assert (frames[0].line, frames[-1]) == (line("RAISE", "raises.py"), ELIDED)
