"""A pytest plugin that deselects the tests outside the tier that `--tier` names.

| Tier    | Adds                                                                             |
|---------|----------------------------------------------------------------------------------|
| quick   | tests that start no job, and those marked `smoke`                                |
| default | tests that start a job; the `mpi` fixture gives Debian's MPIs unless `every_mpi` |
| all     | tests marked `extended`, and the other MPIs                                      |
"""

import pytest

from support.mpis import DEBIAN_MPIS, MPIS

TIERS = QUICK, DEFAULT, ALL = "quick", "default", "all"
# Each starts a job or a cluster, or builds the package. A fixture that uses one counts too.
_JOB_FIXTURES = {"launch", "serving", "slurm", "cluster", "wheel"}
# So does a test whose body uses `mpi.command` with `mpi.env`, or `mpi.launcher`, or `Slurm`.
_JOB_NAMES = [{"command", "env"}, {"launcher"}, {"Slurm"}]
_MARKERS = {
    "smoke": "starts a job, and is in the quick tier all the same",
    "job": "starts a job in some other way than these",
    "every_mpi": "runs on every MPI in the default tier too",
    "other_mpi": "set by the `mpi` fixture on an MPI that is not Debian's",
    "extended": "needs an emulator or an outside suite, so only the whole suite has it",
}

MPI_MATRIX = [
    pytest.param(mpi, marks=() if mpi in DEBIAN_MPIS else pytest.mark.other_mpi) for mpi in MPIS
]


def starts_job(item):
    return bool(
        _JOB_FIXTURES.intersection(item.fixturenames)
        or any(names.issubset(item.function.__code__.co_names) for names in _JOB_NAMES)
        or item.get_closest_marker("job")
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


def pytest_collection_modifyitems(config, items):
    wanted = TIERS[: TIERS.index(config.getoption("--tier")) + 1]
    config.hook.pytest_deselected(items=[item for item in items if tier_of(item) not in wanted])
    items[:] = [item for item in items if tier_of(item) in wanted]
