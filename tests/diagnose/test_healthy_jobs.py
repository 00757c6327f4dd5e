"""Real jobs with nothing wrong in them."""

import pytest

from support.mpis import MPICH4, OPENMPI4, PYTHON


def assert_healthy(result):
    assert result.findings == []
    # More ranks than free cores is a finding of its own, which `findings` has checked.
    assert result.verdict == ("inefficient" if result.document["findings"] else "healthy"), result


@pytest.mark.parametrize(
    ("mpi", "shape", "ranks"),
    [
        (OPENMPI4, "halo", 3),
        (OPENMPI4, "master_worker", 4),
        (OPENMPI4, "independent", 2),
        (MPICH4, "overlap", 2),
    ],
    ids=str,
)
def test_common_shapes(mpi, shape, ranks, program, running, diagnose, draw):
    job = running(mpi, program(mpi, "shapes.c"), draw(ranks), shape, ranks=ranks)
    assert_healthy(diagnose(job, favoured=True))


def test_a_stripped_program(program, running, diagnose):
    job = running(OPENMPI4, program(OPENMPI4, "balanced", flags=["-s"]))
    assert_healthy(diagnose(job, favoured=True))


def test_fortran(program, running, diagnose):
    assert_healthy(diagnose(running(MPICH4, program(MPICH4, "steps.f90"), -1), favoured=True))


def test_python(program, running, diagnose):
    job = running(MPICH4, PYTHON, program(None, "steps.py"), -1)
    assert_healthy(diagnose(job, favoured=True))
