"""A pytest plugin that says which tier a test is in, and deselects those outside `--tier`.

quick    Tests that start no job, and those marked `smoke`.
default  Also tests that start a job. Unless one is marked `every_mpi`, the `mpi` fixture gives it
         only Debian's MPIs, and each of its cases gets just one of those, by turns.
all      Also the rest of the MPIs, and tests marked `extended`.
"""

import zlib
from collections import defaultdict

import pytest

from support.mpis import DEBIAN_MPIS, MPIS
from support.paths import ROOT

TIERS = QUICK, DEFAULT, ALL = "quick", "default", "all"
_MARKERS = {
    "smoke": "starts a job, and is in the quick tier all the same",
    "extended": "needs an emulator or an outside suite, so only the largest tier has it",
    "every_mpi": "runs on all its MPIs in the default tier too",
    "other_mpi": "set by the harness on an MPI that the default tier leaves out",
    "job": "starts a job in a way that `starts_job` does not see",
    "alone": "needs the machine to itself",
}
# Each starts a job or a cluster, or builds the package. A fixture that uses one counts too.
_JOB_FIXTURES = {"launch", "serving", "slurm", "cluster", "wheel"}
# So does a test whose body uses `mpi.command` with `mpi.env`, or `mpi.launcher`, or `Slurm`.
_JOB_NAMES = [{"command", "env"}, {"launcher"}, {"Slurm"}]
# Where jobs sleep at checkpoints and tests compare counts. Anywhere else, a test that starts a job
# runs alone. Here, a test is marked `alone` if its ranks spin for long, if it asserts on a share of
# time, or if it sets uretprobes, which reach the ranks of other tracers.
_SIDE_BY_SIDE = [
    *(
        "agent",
        "attach",
        "cli",
        "conformance",
        "endings",
        "hostile",
        "install",
        "kernels",
        "messages",
    ),
    *("messages", "returns", "run", "saving", "slurm", "support", "trace"),
]

MPI_MATRIX = [
    pytest.param(mpi, marks=() if mpi in DEBIAN_MPIS else pytest.mark.other_mpi) for mpi in MPIS
]


def starts_job(item):
    return bool(
        _JOB_FIXTURES.intersection(item.fixturenames)
        or any(names.issubset(item.function.__code__.co_names) for names in _JOB_NAMES)
        or item.get_closest_marker("job")
    )


def runs_alone(item):
    if item.get_closest_marker("alone"):
        return True
    return starts_job(item) and not any(
        item.path.is_relative_to(ROOT / "tests" / place) for place in _SIDE_BY_SIDE
    )


def tier_of(item):
    """The smallest tier that has this test."""
    marks = {mark.name for mark in item.iter_markers()}
    if "extended" in marks:
        return ALL
    if not starts_job(item):
        return QUICK
    if "other_mpi" in marks:
        return DEFAULT if "every_mpi" in marks else ALL
    return QUICK if "smoke" in marks else DEFAULT


def pytest_addoption(parser):
    parser.addoption("--tier", choices=TIERS, default=ALL, help="leave out the larger tiers")


def pytest_configure(config):
    for name, meaning in _MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


# After `-k`, so that a test of which it leaves one MPI runs on that one.
@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    yield
    _take_turns([item for item in items if _takes_turns(item)])
    wanted = TIERS[: TIERS.index(config.getoption("--tier")) + 1]
    config.hook.pytest_deselected(items=[item for item in items if tier_of(item) not in wanted])
    items[:] = [item for item in items if tier_of(item) in wanted]


def _takes_turns(item):
    tier = tier_of(item)
    return tier == DEFAULT or (tier == QUICK and runs_alone(item))


def _take_turns(items):
    """Leaves each case of a test one MPI unmarked, and the next case the next MPI."""
    tests = defaultdict(lambda: defaultdict(list))
    for item in items:
        values = item.callspec.params if hasattr(item, "callspec") else {}
        if "mpi" in values:
            case = repr({**values, "mpi": None})
            tests[item.path, item.originalname][case].append(item)
    for (_, name), cases in tests.items():
        for turn, variants in enumerate(cases.values(), zlib.crc32(name.encode())):
            for item in variants:
                if item is not variants[turn % len(variants)]:
                    item.add_marker("other_mpi")
