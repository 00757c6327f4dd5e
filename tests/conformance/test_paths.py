"""Every backend tells apart the callers of a wrapper that they share."""

import json
from collections import Counter

import pytest

from support.mpis import DEBIAN_MPIS, MPICH4, OPENMPI4

pytestmark = pytest.mark.alone

PHASES = ["dynamics", "radiation", "chemistry", "refine", "output"]
BACKENDS = ["native", "bpf", "sample"]
# Over four standard deviations, for the samples of a second or two.
TOLERANCE = 0.2


@pytest.fixture
def paths_of(session):
    """Runs a job. Gives it, and each rank's {(function, outermost, ..., innermost): seconds}."""

    def paths_of(*command, **options):
        traced = session(*command, **options)
        traced.job.advance_to("done")
        traced.finish()
        document = json.loads(traced.report("json"))
        names = [(frame["function"] or "?").rpartition(":")[2] for frame in document["frames"]]
        ranks = []
        for rank in document["jobs"][0]["ranks"]:
            ranks.append(paths := Counter())
            for path in rank["paths"]:
                frames = [] if path["stack"] is None else document["stacks"][path["stack"]]
                key = (path["function"], *(names[at] for at in reversed(frames)))
                paths[key] += path["seconds"]
            for name, figures in rank["functions"].items():
                assert seconds(paths, name) == pytest.approx(figures["seconds"], abs=1e-3)
        return traced.job, ranks

    return paths_of


def seconds(paths, function, *chain):
    """Of the paths to `function` in which the functions of `chain` call each other."""
    return sum(
        each
        for (end, *frames), each in paths.items()
        if end == function
        and any(tuple(frames[at:][: len(chain)]) == chain for at in range(len(frames) + 1))
    )


def check_phases(job, ranks):
    for paths, pid, function, kind, leaf in zip(
        ranks,
        job.rank_pids,
        ["MPI_Allreduce", None],
        ["wait", "work"],
        ["global_sum", "compute"],
        strict=True,
    ):
        timed = {phase: job.told(f"{phase}-{kind}")[pid] for phase in PHASES}
        chains = {phase: ("main", phase, leaf) for phase in PHASES}
        chains["refine"] = ("main", "[...]", "refine", leaf)
        sampled = {phase: seconds(paths, function, *chains[phase]) for phase in PHASES}
        assert all(sampled.values()), paths
        assert sum(sampled.values()) > (1 - TOLERANCE) * seconds(paths, function, leaf), paths
        for phase in PHASES:
            share = sampled[phase] / sum(sampled.values())
            assert share == pytest.approx(timed[phase] / sum(timed.values()), abs=TOLERANCE), phase


@pytest.mark.parametrize("backend", BACKENDS)
def test_waits_and_work_are_split_by_phase(mpi, paths_of, program):
    check_phases(*paths_of(mpi, program(mpi, "shared_wrapper.c"), 100))


@pytest.mark.parametrize("backend", ["bpf"])
@pytest.mark.parametrize(
    "flags",
    [
        pytest.param(["--returns", "on"], id="uretprobes"),
        pytest.param(["--returns", "off"], id="entries only", marks=pytest.mark.extended),
    ],
)
def test_paths_are_whole_however_returns_are_probed(flags, paths_of, program):
    check_phases(*paths_of(MPICH4, program(MPICH4, "shared_wrapper.c", "-O0"), 100, flags=flags))


@pytest.mark.parametrize("backend", ["bpf"])
def test_a_uretprobe_does_not_mix_up_like_wrappers(paths_of, program):
    flags = ["-DWRAPPERS", "-O0", "-shared", "-fPIC"]
    wrappers = program(OPENMPI4, "twin_wrappers.c", *flags, name="libwrappers.so")
    job = program(OPENMPI4, "twin_wrappers.c", wrappers)
    _, (paths, _) = paths_of(OPENMPI4, job, flags=["--returns", "on"])
    for phase, wrapper in [("advance", "meet"), ("report", "gather")]:
        whole = seconds(paths, "MPI_Barrier", "main", phase, wrapper)
        assert whole == pytest.approx(seconds(paths, "MPI_Barrier", wrapper)) and whole > 0, paths


def fortran_cases():
    """The default tier has each backend, each binding and each MPI, but not each combination."""
    for row, binding in enumerate(["MPIF_H", "USE_MPI", "USE_MPI_F08"]):
        for column, backend in enumerate(BACKENDS):
            for turn, mpi in enumerate(DEBIAN_MPIS):
                is_default = row == column and row % 2 == turn
                marks = () if is_default else pytest.mark.extended
                yield pytest.param(backend, binding, mpi, marks=marks)


@pytest.mark.parametrize(("backend", "binding", "library"), list(fortran_cases()), ids=str)
def test_fortran_callers_show_through_each_binding(binding, library, paths_of, program):
    flags = [f"-D{binding}", "-fstack-arrays", "-fno-inline"]
    _, (waiter, worker) = paths_of(library, program(library, "shared_wrapper.F90", *flags))
    for paths, function, leaf in [
        (waiter, "MPI_Allreduce", "global_sum"),
        (worker, None, "compute"),
    ]:
        light, heavy = (
            seconds(paths, function, "model", each, leaf) for each in ("dynamics", "radiation")
        )
        assert heavy > light > 0, paths
        assert heavy + light > (1 - TOLERANCE) * seconds(paths, function, leaf), paths
