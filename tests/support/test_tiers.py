"""Which tier a test lands in, and that one that runs alone has no other beside it."""

import sys
from itertools import combinations

import pytest

from support.paths import ROOT
from support.processes import run

SORTED = """
def test_unit(): pass
@pytest.mark.smoke
def test_smoke(launch): pass
def test_own_launcher(): OPENMPI4.launcher
def test_job(mpi, launch): pass
@pytest.mark.every_mpi
def test_everywhere(mpi, launch): pass
@pytest.mark.parametrize("case", "ab")
def test_cases(case, mpi, launch): pass
@pytest.mark.extended
def test_emulated(): pass
"""
TIMED = """
@pytest.mark.parametrize(
    "kind", ["shared", pytest.param("alone", marks=pytest.mark.alone), "shared", "shared"] * 3
)
def test(kind):
    start = time.monotonic()
    time.sleep(0.1)
    with open("spans", "a") as spans:
        print(kind, os.environ["PYTEST_XDIST_WORKER"], start, time.monotonic(), file=spans)
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run_pytest(source, *arguments):
        (tmp_path / "test_it.py").write_text(f"import os, pytest, time\n{source}")
        command = [sys.executable, "-m", "pytest", "-q", "-p", "conftest", *arguments]
        return run(command, cwd=tmp_path, env={"PYTHONPATH": ROOT / "tests"}).stdout

    return run_pytest


def test_each_tier_adds_its_own_tests(run_pytest):
    quick, default, everything = (
        {line.partition("::test_")[2] for line in listing.splitlines() if "::" in line}
        for options in (["--tier", "quick"], ["--tier", "default"], [])
        for listing in [run_pytest(SORTED, "--collect-only", *options)]
    )
    assert quick == {"unit", "smoke"}
    names = sorted(test.partition("[")[0] for test in default - quick)
    assert names == ["cases"] * 2 + ["everywhere"] * 6 + ["job", "own_launcher"]
    assert {test for test in default if test.startswith("cases")} in (
        {"cases[openmpi4-a]", "cases[mpich4-b]"},
        {"cases[mpich4-a]", "cases[openmpi4-b]"},
    )
    assert default < everything and len(everything) == 4 + 6 + 6 + 12


def test_a_test_that_runs_alone_overlaps_with_none(run_pytest, tmp_path):
    run_pytest(TIMED, "--numprocesses", "2", "--dist", "loadgroup", "--no-loadscope-reorder")
    spans = [line.split() for line in (tmp_path / "spans").read_text().splitlines()]
    assert len(spans) == 12
    assert len({worker for kind, worker, *_ in spans if kind == "shared"}) == 2
    for first, second in combinations(spans, 2):
        if "alone" in (first[0], second[0]):
            assert float(first[3]) <= float(second[2])
