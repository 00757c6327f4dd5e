"""Pip installs into a plain virtual environment, from which the system's BCC is found."""

import json
import re
import sys
import zipfile

import pytest

from support.mpis import MPICH4
from support.paths import ROOT
from support.processes import run
from support.product import barrier_counts
from support.programs import barriers

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def pip_install(workdir):
    def pip_install(*arguments, folder="plain venv", **options):
        prefix = workdir / folder
        run(["/usr/bin/python3", "-m", "venv", prefix])
        run([prefix / "bin/pip", "install", "--no-compile", *arguments], timeout=600, **options)
        probe = run([prefix / "bin/python", "-c", "import bcc"], status=1, cwd=workdir)
        assert "No module named 'bcc'" in probe.stderr
        return prefix / "bin/mpitrace"

    return pip_install


def test_wheel(wheel, pip_install, assert_attaches, launch, workdir):
    """With no compiler, since the path is empty."""
    command = pip_install(
        "--only-binary", ":all:", wheel, folder="venv", env={"PATH": "/nonexistent"}
    )
    assert_attaches(command)

    folder = workdir / "profile"
    job = launch(
        MPICH4, barriers(MPICH4), 31, prefix=[command, "run", "--output-dir", folder, "--"]
    )
    job.wait_at("ready")
    job.advance_to("done")
    job.finish()
    report = run([command, "report", folder, "--format", "json"]).stdout
    assert barrier_counts(json.loads(report)) == dict.fromkeys(job.rank_pids, 31)
    assert "barriers.c" in report


def test_the_wheels_tag_is_true(wheel):
    assert "-py3-none-manylinux_2_28_" in wheel.name
    verdict = " ".join(run([sys.executable, "-m", "auditwheel", "show", wheel]).stdout.split())
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)_', verdict)[1]) <= 28
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if ".libs/" in name]


def test_git_url(pip_install, assert_attaches):
    assert_attaches(pip_install(f"git+{ROOT.as_uri()}"))


def test_one_wheel_serves_every_python_and_every_mpi(wheel, tmp_path):
    assert "-py3-none-" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    dynamic = run(["readelf", "--dynamic", *binaries]).stdout
    needed = set(re.findall(r"Shared library: \[(\S+?)\.so", dynamic))
    assert "libc" in needed
    assert not {name for name in needed if re.match(r"lib(python|mpi(?!trace))", name)}
