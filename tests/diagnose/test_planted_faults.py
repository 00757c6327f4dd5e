"""A seeded sample of the programs that benchmarks/faults.py judges by the hundred."""

import pytest

from support.faults.generate import generate
from support.faults.trial import try_program
from support.mpis import DEBIAN_MPIS

pytestmark = pytest.mark.job

# One for each pattern, whose program hangs however its ranks are scheduled.
SEEDS = (0, 1, 2, 3, 32, 5, 6)


def tried(seed, under_run, correct=False):
    mpi = DEBIAN_MPIS[seed % len(DEBIAN_MPIS)]
    return try_program(generate(seed, correct=correct), mpi, under_run=under_run)


def sample(seeds, default):
    return [pytest.param(n, marks=() if n in default else pytest.mark.extended) for n in seeds]


@pytest.mark.parametrize("seed", sample(SEEDS, default=(0, 32)))
def test_the_faulty_rank_is_named_under_run(seed):
    trial = tried(seed, under_run=True)
    assert trial.is_right and not trial.is_unjust, trial


# The sub-communicators of seed 3 hide their faulty rank from all but its history.
@pytest.mark.parametrize("seed", sample(set(SEEDS) - {3}, default=(1,)))
def test_the_faulty_rank_is_named_after_the_hang(seed):
    trial = tried(seed, under_run=False)
    assert trial.is_right and not trial.is_unjust, trial


@pytest.mark.extended
def test_with_no_history_a_victim_is_not_accused_for_sure():
    trial = tried(3, under_run=False)
    assert trial.cause and not trial.is_unjust, trial


@pytest.mark.parametrize("seed", sample(SEEDS, default=(2,)))
def test_a_long_pause_is_no_hang(seed):
    trial = tried(seed, under_run=seed % 3 != 0, correct=True)
    assert trial.verdict["verdict"] != "hung", trial
