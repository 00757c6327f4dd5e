"""The names by which `--job` finds a rank where there is no Slurm to ask."""

import os
import subprocess
import sys

import pytest

from mpitrace.target import finder
from mpitrace.target.finder import Finder, Target
from support.processes import wait_until

TASK = {
    "SLURM_JOB_ID": "95003",
    "SLURM_STEP_ID": "1",
    "SLURM_PROCID": "0",
    "SLURM_RESTART_COUNT": "2",
    "SLURM_ARRAY_JOB_ID": "95000",
    "SLURM_ARRAY_TASK_ID": "3",
}


@pytest.fixture
def rank(monkeypatch, request):
    """The PID of a stand-in for a rank of a requeued task of an array."""
    env = {**os.environ, **TASK, **getattr(request, "param", {})}
    monkeypatch.setattr(finder, "has_own_mpi", lambda _image, _name, env: "SLURM_PROCID" in env)
    command = [sys.executable, "-c", "import sys; print(flush=True); sys.stdin.read()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env, **pipes) as process:
        process.stdout.readline()
        yield process.pid


@pytest.mark.parametrize("name", ["95003.1", "95003.1-restart2", "95000_3.1", "95003+1.1"])
def test_a_step_is_found_by_each_of_its_names(rank, name):
    search = Finder(Target((rank,), name))
    assert [each.pid for each in wait_until(search.poll, "the rank")] == [rank]


@pytest.mark.parametrize("name", ["95003.0", "95003.", "95003.1-restart1", "95000_4.1", "95000.1"])
def test_another_step_is_not_taken_for_it(name):
    assert not Target(job=name).names_step("95003.1-restart2", "95003", "95000_3")


@pytest.mark.parametrize("rank", [{}, {"SLURM_JOB_ID": "95000"}], indirect=True)
def test_an_arrays_plain_id_lists_the_tasks_on_the_node(rank):
    """Also the last task, which keeps that id."""
    search = Finder(Target((rank,), "95000", may_be_array=True))

    def is_listed():
        assert not search.poll()
        return "On this node: 95000_3." in search.nothing_found().cause

    wait_until(is_listed, "the task")
    assert "--job 95000_3" in search.nothing_found().remedy
