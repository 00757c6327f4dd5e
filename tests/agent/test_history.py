"""Finished jobs, from spools that the agent's own code fills with made-up profiles."""

import os
import pwd
import socket

import pytest

from mpitrace.agent.spool import open_spool
from mpitrace.profile.model import Call
from mpitrace.profile.values import Location
from support import profiles
from support.processes import UNPRIVILEGED
from support.requirements import require_root

HEALTHY = {"mpi_seconds": 0.1, "state": "finalized", "started_at": 100.0, "ended_at": 110.0}
CANCELLED = {
    "state": "died",
    "current_call": Call("MPI_Recv", Location()),
    "stalled_seconds": 60.0,
    "ended_at": 110.0,
}


@pytest.fixture
def keep(workdir, monkeypatch):
    """keep(launch, *ranks): as the agent on `host` does. Each is saved after the one before."""
    require_root()
    saved = []

    def keep(launch, *ranks, host="n1", user="root", is_over=True, **fields):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        job, uid = profiles.job(*ranks, launch=launch, **fields), pwd.getpwnam(user).pw_uid
        with open_spool(workdir / host, 1 << 20) as spool:
            spool.save(job, uid)
        [path] = set(workdir.glob("*/*/*/*.json")) - set(saved)
        saved.append(path)
        os.utime(path, (len(saved), len(saved)))
        if not is_over:
            path.with_name(f".{launch}.pending").touch()
        return path

    return keep


def pair(fields, **more):
    return [profiles.rank(number, **fields, **more) for number in (0, 1)]


def listed(mpitrace, spool, *arguments, **options):
    result = mpitrace("ps", "--finished", "--spool", spool, "--format=json", *arguments, **options)
    return [(job["launch"], job["verdict"], job["kind"]) for job in result.json()["jobs"]]


def test_a_user_sees_only_their_own_jobs(keep, mpitrace, workdir):
    keep("11.0", *pair(HEALTHY), user="daemon")
    keep("12.0", *pair(CANCELLED), user=UNPRIVILEGED)
    keep("13.0", *pair(HEALTHY), is_over=False)
    spool, hung = workdir / "n1", ("12.0", "hung", "point_to_point_deadlock")
    assert listed(mpitrace, spool) == [hung, ("11.0", "healthy", None)]
    assert listed(mpitrace, spool, user=UNPRIVILEGED) == [hung]
    mpitrace("diagnose", "--job", "12", "--spool", spool, user=UNPRIVILEGED, status=3)
    refusal = mpitrace("report", "--job", "11", "--spool", spool, user=UNPRIVILEGED, status=1)
    assert "no job 11 of yours" in refusal.stderr


def test_a_step_of_a_requeued_job_is_found_by_slurms_name(keep, mpitrace, workdir):
    keep("14.0-restart2", *pair(CANCELLED))
    verdict = mpitrace("diagnose", "--job", "14.0", "--spool", workdir / "n1", status=3)
    assert "14.0-restart2" in verdict.stdout


def test_the_nodes_spools_are_read_together_and_one_alone_withholds(keep, mpitrace, workdir):
    for host, rank in zip(("n1", "n2"), pair(CANCELLED), strict=True):
        keep("21.0", rank, host=host, size=2)
    assert listed(mpitrace, workdir / "n1") == [("21.0", "inconclusive", "unseen_ranks")]
    (workdir / "agent.toml").write_text(f'spool = "{workdir}/%h"')
    env = {"MPITRACE_CONFIG": workdir / "agent.toml"}
    assert "2 of 2 ranks" in mpitrace("diagnose", "--job", "21.0", env=env, status=3).stdout


def test_a_name_that_was_reused_means_the_latest_job(keep, mpitrace, workdir):
    keep("31.0", *pair(CANCELLED))
    keep("31.0", *pair(HEALTHY))
    result = mpitrace("report", "--job", "31", "--spool", workdir / "n1", "--format", "json")
    assert [rank["state"] for rank in result.json()["jobs"][0]["ranks"]] == ["finalized"] * 2


def test_the_list_is_bounded_stays_text_and_survives_a_damaged_file(keep, mpitrace, workdir):
    keep("40.0", *pair(HEALTHY))
    keep("41.0", *pair(HEALTHY)).write_text("{")
    keep("../*\x1b[2J", *pair(HEALTHY, command="a\nb"), job_id="../*")
    result = mpitrace("ps", "--finished", "--last", "2", "--spool", workdir / "n1")
    _, row = result.stdout.splitlines()
    assert "healthy" in row and "\x1b" not in row
    assert "left out" in result.stderr and "last 2 of 3" in result.stderr
    assert "--spool" in mpitrace("ps", "--finished", "--spool", workdir / "n3", status=1).stderr
