"""The parts of the harness whose failure would otherwise go unnoticed."""

import os
import sys

import psutil
import pytest

from support.mpis import DEBIAN_MPIS
from support.paths import ROOT
from support.processes import UNPRIVILEGED, run
from support.programs import barriers


def test_ranks_are_listed_in_rank_order(mpi, launch):
    job = launch(mpi, barriers(mpi), 3, ranks=3, user=UNPRIVILEGED)
    pids = job.wait_at("ready")
    assert [job.told("rank")[pid] for pid in pids] == [0, 1, 2]
    assert str(mpi.library.resolve()) in {m.path for m in psutil.Process(pids[0]).memory_maps()}
    job.advance_to("done")
    job.finish()


@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_ranks_are_dealt_out_to_nodes(mpi, launch, cluster):
    job = launch(mpi, barriers(mpi), 3, ranks=4, cluster=cluster)
    networks = [os.readlink(f"/proc/{pid}/ns/net") for pid in job.wait_at("ready")]
    assert networks == [os.readlink(f"/proc/{n.holder.pid}/ns/net") for n in cluster.nodes] * 2
    job.advance_to("done")
    job.finish()


def test_orphans_are_ended(start):
    shell = start(["sh", "-c", "setsid sleep 200 >/dev/null 2>&1 & echo $!"]).wait()
    assert [process.pid for process in shell.family()] == [int(shell.stdout)]
    shell.close()
    assert not shell.family()


def test_an_unprivileged_user_runs_a_copy_outside_the_checkout(mpitrace):
    result = mpitrace("--version", user=UNPRIVILEGED, env={"PYTHONVERBOSE": "1"})
    assert result.stdout.startswith("mpitrace, version")
    assert "mpitrace/cli/main.py" in result.stderr
    assert f"{ROOT}/" not in result.stderr


@pytest.mark.parametrize(
    "source", ["def test(): pytest.skip('absent')", "pytest.importorskip('absent')"]
)
def test_no_skips_turns_a_skip_into_a_failure(source, tmp_path):
    (tmp_path / "test_it.py").write_text(f"import pytest\n{source}\n")
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "--no-skips"]
    result = run(command, status=None, cwd=tmp_path, env={"PYTHONPATH": ROOT / "tests"})
    assert result.returncode != 0
    assert "which --no-skips forbids" in result.stdout
