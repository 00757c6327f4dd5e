"""A pytest plugin that tells pytest-xdist's workers which tests may run side by side.

Those come first. The rest then run on one worker, once the others have finished.
It needs `--dist loadgroup --no-loadscope-reorder`, and does nothing outside a worker.
"""

import ctypes
import fcntl
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.mpis import session_folder
from support.tiers import runs_alone

_CLONE_NEWNS = 0x20000


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        if os.geteuid() == 0:
            _mount_private_shm()
        folder = tempfile.TemporaryDirectory(prefix="mpitrace-worker-")
        config.add_cleanup(folder.cleanup)
        os.chmod(folder.name, 0o1777)
        os.environ.update(session_folder(folder.name))
        config.pluginmanager.register(_Worker(Path(config.option.basetemp).parent / "machine.lock"))


class _Worker:
    def __init__(self, lock):
        self._lock = lock.open("a")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        for item in items:
            if group := "alone" if runs_alone(item) else _shared_fixture(item):
                item.add_marker(pytest.mark.xdist_group(group))
        items.sort(key=runs_alone)

    # Outside pytest-timeout, since the wait for the lock is not the test's time.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item, nextitem):
        # Held between tests too, so that a test that runs alone meets no other worker's fixtures.
        fcntl.flock(self._lock, fcntl.LOCK_EX if runs_alone(item) else fcntl.LOCK_SH)
        try:
            return (yield)
        finally:
            if nextitem is None:
                fcntl.flock(self._lock, fcntl.LOCK_UN)

    def pytest_sessionfinish(self):
        self._lock.close()


def _shared_fixture(item):
    """The name of a fixture that outlives the test. One worker gets all the tests that use it."""
    for name, definitions in item._fixtureinfo.name2fixturedefs.items():
        if definitions[-1].scope != "function" and name != "tmp_path_factory":
            return name
    return None


def _mount_private_shm():
    """Otherwise one worker's mpitrace would sweep away the tables of another's killed ranks."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), "cannot give the worker a mount namespace")
    subprocess.run(["mount", "--make-rslave", "/"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)
