"""The launcher alone: what its supervisor and its watcher tell each other."""

import json
import signal
import sys

import psutil
import pytest

from mpitrace.launch.preload import recorder_path
from support.mpis import OPENMPI4
from support.processes import run, wait_until

# The watcher asks for the end once the command has written its child's PID.
ENDING = """
import json, os, sys
from pathlib import Path
from mpitrace.launch import supervisor
from mpitrace.launch.launch import Launch
supervisor.TERMINATE_GRACE_SECONDS = float(sys.argv[3])

def watcher(command):
    while not Path("child").exists():
        command.wait(0.01)
    command.end()
    Path("heard").write_text(str(command.status))

launch = Launch(["sh", "-c", sys.argv[2]], os.environ, own_session=sys.argv[1] == "own")
outcome = launch.run(watcher)
Path("outcome").write_text(json.dumps([outcome.status, "numpy" in sys.modules]))
"""
STOPPED_CHILD = "sleep 600 & kill -STOP $!; echo $! > pid; mv pid child; wait"


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("session", ["own", "shared"])
@pytest.mark.parametrize(
    ("trap", "grace", "status"), [("exit 7", "60", 7), ("", "0.2", -signal.SIGKILL)]
)
def test_the_watcher_can_have_the_job_ended(session, trap, grace, status, tmp_path):
    script = f"trap '{trap}' TERM; {STOPPED_CHILD}"
    run([sys.executable, "-c", ENDING, session, script, grace], cwd=tmp_path)
    assert json.loads((tmp_path / "outcome").read_text()) == [status, False]
    assert int((tmp_path / "heard").read_text()) == status
    child = int((tmp_path / "child").read_text())
    wait_until(lambda: is_gone(child), "the stopped child to be killed")


def test_diagnose_gives_a_shells_status_for_a_missing_command(tmp_path):
    words = [sys.executable, "-m", "mpitrace", "diagnose", "--", "./missing"]
    result = run(words, status=127, cwd=tmp_path)
    assert result.stderr.startswith("Error: cannot run ./missing: No such file or directory.")


@pytest.mark.parametrize("verb", ["run", "trace", "diagnose"])
def test_an_amended_option_file_is_still_there_for_the_launcher(verb, tmp_path):
    (tmp_path / "app").write_text("-np 1 -x LD_PRELOAD=libm.so.6 printenv LD_PRELOAD\n")
    words = [sys.executable, "-m", "mpitrace", verb, "--", OPENMPI4.launcher, "--app", "app"]
    # With no rank, diagnose has nothing to judge.
    result = run(words, status=int(verb == "diagnose"), cwd=tmp_path, env=OPENMPI4.env)
    assert f"libm.so.6:{recorder_path()}\n" in result.stdout + result.stderr


def test_a_dormant_session_loads_no_numpy_until_it_is_read():
    script = """
import sys
import mpitrace.monitor.collector
from mpitrace.capture.recorder.run_tables import RunTables
from mpitrace.capture.session import Session
from mpitrace.monitor.watch import watch
with Session(RunTables("absent", (), print)) as session:
    watch(session, [lambda: print("numpy" in sys.modules)], until=lambda: True)
    print(session.profile().jobs, "numpy" in sys.modules)
"""
    assert run([sys.executable, "-c", script]).stdout.split() == ["False", "()", "True"]
