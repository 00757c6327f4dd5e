"""Where finished jobs leave their profiles."""

import os
import pwd
from dataclasses import replace
from types import SimpleNamespace

import pytest

from mpitrace.agent.launches import Launches
from mpitrace.agent.spool import open_spool
from mpitrace.errors import MpitraceError
from mpitrace.profile.coverage import Coverage
from mpitrace.profile.file import load
from mpitrace.profile.model import Job, Rank
from mpitrace.target.identity import Identity
from support.processes import UNPRIVILEGED, run, wait_until
from support.product import barrier_counts
from support.requirements import require_root

OWNER, OTHER = (pwd.getpwnam(name).pw_uid for name in (UNPRIVILEGED, "daemon"))
# What one of these small profiles counts for: its block and its folder's.
PROFILE_BYTES = 8192


@pytest.fixture
def folder(workdir):
    require_root()
    return workdir / "spool"


def job(job_id, launch="1.0"):
    return Job(
        job_id,
        launch,
        1,
        (Rank(0, "n1", 1, "bpf", Coverage(), 1.0, 0.5, 0.0).in_state("finalized"),),
    )


def kept(folder, uid):
    return sorted(path.parent.name for path in folder.glob(f"{uid}/*/*.json"))


def test_only_the_owner_reads_a_profile_and_nobody_changes_the_spool(folder):
    with open_spool(folder, 1 << 20) as spool:
        spool.save(job("7"), OWNER)
    [path] = folder.glob(f"{OWNER}/7/*.json")
    assert '"job_id":"7"' in run(["cat", path], user=UNPRIVILEGED).stdout
    for command in (["cat", path], ["ls", path.parents[1]]):
        assert "denied" in run(command, status=None, user="daemon").stderr
    for place in (path, *(parent / "planted" for parent in path.parents[:3])):
        assert "denied" in run(["touch", place], status=1, user=UNPRIVILEGED).stderr


def test_the_user_who_holds_most_loses_the_oldest(folder):
    with open_spool(folder, 10 * PROFILE_BYTES) as spool:
        spool.save(job("early"), OTHER)
        for number in range(30):
            spool.save(job(f"{number:02}"), OWNER)
            os.utime(next(folder.glob(f"{OWNER}/{number:02}/*")), (number, number))
            assert len(list(folder.glob("*/*/*.json"))) <= 10
    assert kept(folder, OTHER) == ["early"]
    newest = kept(folder, OWNER)
    assert len(newest) >= 7 and newest == [f"{n}" for n in range(30 - len(newest), 30)]

    with open_spool(folder, 3 * PROFILE_BYTES):
        assert kept(folder, OWNER) == ["29"] and kept(folder, OTHER) == ["early"]
    assert len(list(folder.glob("*/*"))) == 2, "empty folders go too"


@pytest.mark.parametrize("name", ["../../escape", "/etc/x", "..", ".", "a\nb\x1b", "ƒ" * 128])
def test_a_jobs_names_choose_no_path(folder, name):
    with open_spool(folder, 1 << 20) as spool:
        spool.save(job(name, launch=name), OWNER)
    [path] = [path for path in folder.parent.rglob("*") if path.is_file()]
    assert path.parents[1] == folder / str(OWNER)
    assert load([path.parent]).jobs[0].job_id == name


def test_a_reused_launch_name_replaces_nothing(folder):
    with open_spool(folder, 1 << 20) as spool:
        spool.save(job("7"), OWNER)
        spool.save(job("7"), OWNER)
    assert kept(folder, OWNER) == ["7", "7"]


def test_a_restarted_agent_keeps_the_fuller_figures_and_adds_the_ending(folder):
    def save(spool, seconds, state="running", pid=1):
        rank = Rank(0, "n1", pid, "bpf", Coverage(), seconds, 0.5, 0.0).in_state(state)
        spool.expect(Identity("7", "1.0", 0, 1), OWNER)
        spool.save(replace(job("7"), ranks=(rank,)), OWNER)
        ranks = (load([path]).jobs[0].ranks[0] for path in folder.glob("*/7/*.json"))
        return sorted((rank.observed_seconds, rank.state) for rank in ranks)

    with open_spool(folder, 1 << 20) as spool:
        save(spool, 5.0)
        assert save(spool, 100.0) == [(100.0, "running")]
        assert spool.used_bytes == PROFILE_BYTES
    with open_spool(folder, 1 << 20) as spool:
        assert save(spool, 3.0) == [(100.0, "running")]
        assert save(spool, 200.0) == [(200.0, "running")]
    with open_spool(folder, 1 << 20) as spool:
        assert save(spool, 7.0, "died") == [(200.0, "died")]
    with open_spool(folder, 1 << 20) as spool:
        assert save(spool, 1.0, pid=2) == [(1.0, "running"), (200.0, "died")]


def test_no_rank_joins_a_launch_whose_profile_goes_to_another_user():
    launches = Launches(keep_seconds=60, room=100)
    ranks = [
        SimpleNamespace(identity=Identity("7", "7.0", number, 3), uid=uid)
        for number, uid in enumerate((OWNER, OTHER, OWNER))
    ]
    assert list(map(launches.admit, ranks)) == [True, False, True]


def test_a_second_agent_is_refused_and_leaves_the_marks_of_the_first(folder):
    with open_spool(folder, 1 << 20) as spool:
        spool.expect(Identity("7", "7.0", 0, 1), OWNER)
        with pytest.raises(MpitraceError, match="another agent"), open_spool(folder, 1 << 20):
            pass
        assert [path.name for path in folder.glob("*/7/*")] == [".7.0.pending"]


def test_a_folder_that_a_user_controls_is_refused(folder, workdir):
    def refusal(path):
        with pytest.raises(MpitraceError) as error, open_spool(path, 1 << 20):
            pass
        return error.value.cause

    assert "other users may write" in refusal(workdir)
    folder.mkdir()
    run(["ln", "-s", folder, workdir / "link"], user=UNPRIVILEGED)
    assert "another user's link" in refusal(workdir / "link/spool")
    assert list(folder.iterdir()) == []
    os.chown(folder, OWNER, -1)
    assert "other users may write" in refusal(folder)


def test_with_a_full_disk_the_profile_goes_elsewhere(node, workdir, mpitrace):
    node.spool.mkdir()
    run([*node.prefix, "mount", "-t", "tmpfs", "-o", "size=4k,mode=755", "tmpfs", node.spool])
    run([*node.prefix, "fallocate", "--length=4k", node.spool / "filler"])
    agent = node.start_agent(env={"TMPDIR": workdir})
    running = node.start_traced_job("91", calls=5, ranks=1)
    ending = node.start_traced_job("92", ranks=1)
    ending.advance_to("done")
    ending.finish()

    assert "No space left" in agent.wait_for_line("Warning: could not save launch")
    [spare] = agent.wait_for_line("The profile of launch").partition(" is in ")[2].split(",")[:1]
    saved = mpitrace("report", "--format", "json", spare).json()
    assert barrier_counts(saved) == {ending.inner_pids[0]: 31}
    assert node.value("agent_errors_total", stage="spool") >= 1
    running.advance_to("done")
    wait_until(lambda: node.barriers("91") == 5, "the other job's barriers")
