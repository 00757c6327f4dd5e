"""`mpitrace stacks` on running jobs."""

import os
import re
import signal
from pathlib import Path

from support.mpis import OPENMPI4
from support.processes import UNPRIVILEGED, wait_until
from support.product import mpitrace_command
from support.programs import build

SOURCE = Path(__file__).with_name("odd_one.c")


def line_of(mark):
    lines = SOURCE.read_text().splitlines()
    return f"odd_one.c:{next(n for n, line in enumerate(lines, 1) if f'/* {mark} */' in line)}"


def test_its_owner_sees_the_odd_rank_and_the_job_runs_on(mpi, launch, mpitrace):
    job = launch(mpi, build(mpi, SOURCE), ranks=3, user=UNPRIVILEGED)
    job.wait_at("ready")
    job.advance_to("loading", count=1)
    job.told("summing", 2)

    def settled():
        text = mpitrace("stacks", "--pid", job.pid, user=UNPRIVILEGED).stdout
        return re.search(r"(?m)^0,2 +2 +MPI_Allreduce$", text) and text

    text = wait_until(settled, "both ranks in the sum")
    assert f"Apart     rank 1 on {os.uname().nodename}, pid {job.rank_pids[1]}: " in text
    assert re.search(rf"(?m)^1 +1 .*load_step \({line_of('LOAD')}\)$", text)
    assert re.search(rf"(?m)^0,2 +2 .*global_sum \({line_of('SUM')}\)$", text)
    assert "_start" not in text

    os.kill(job.rank_pids[2], signal.SIGSTOP)
    text = mpitrace("stacks", "--pid", job.rank_pids[2]).stdout
    os.kill(job.rank_pids[2], signal.SIGCONT)
    assert "Stopped   rank 2," in text and "Unseen    2 ranks: 0-1" in text
    assert "another user" in mpitrace("stacks", "--pid", job.pid, user="daemon", status=1).error()
    job.finish()


def test_the_folder_of_a_run_that_hangs_has_the_stacks(launch, mpitrace, workdir):
    run = [mpitrace_command(), "run", "--output-dir", "profile", "--"]
    job = launch(OPENMPI4, build(OPENMPI4, SOURCE), prefix=run)
    job.wait_at("ready")
    job.advance_to("loading", count=1)

    def has_both_lines():
        text = mpitrace("stacks", workdir / "profile", status=None).stdout
        return line_of("LOAD") in text and line_of("SUM") in text

    wait_until(has_both_lines, "the stacks in the folder")
    job.finish()
    assert "ranks 0-1: finished with MPI_Finalize" in mpitrace("stacks", "profile").stdout


def test_a_process_without_mpi_is_refused(start, mpitrace):
    sleeper = start(["sleep", "60"])
    assert "not an MPI process" in mpitrace("stacks", "--pid", sleeper.pid, status=1).error()
