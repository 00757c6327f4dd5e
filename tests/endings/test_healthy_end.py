"""What the end of a healthy job costs."""

import os

import psutil

from mpitrace.capture.recorder.table import LAYOUT, Table
from support.mpis import MPICH4
from support.product import mpitrace_command
from support.programs import barriers


def test_no_outcome_is_left_to_wait_for(launch):
    job = launch(MPICH4, barriers(MPICH4), 7, prefix=[mpitrace_command(), "run", "--"])
    job.wait_at("ready")
    files = (each.path for pid in job.rank_pids for each in psutil.Process(pid).memory_maps())
    tables = [os.open(each, os.O_RDONLY) for each in files if each.startswith("/dev/shm/mpitrace.")]
    job.advance_to("done")
    job.finish()
    outcomes = [Table.read(fd).array("outcome")[0] for fd in tables]
    for fd in tables:
        os.close(fd)
    assert len(outcomes) == len(job.rank_pids)
    watched = LAYOUT.constants["MPITRACE_OUTCOME_WATCHED"]
    assert all(each["ended_unix_ns"] or not each["flags"] & watched for each in outcomes)
