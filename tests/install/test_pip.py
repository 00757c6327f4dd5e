"""Pip installs into a plain virtual environment, from which the system's BCC is found."""

import re
import zipfile

import pytest

from support.paths import ROOT
from support.processes import run

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def pip_install(workdir):
    def pip_install(requirement):
        prefix = workdir / "plain venv"
        run(["/usr/bin/python3", "-m", "venv", prefix])
        run([prefix / "bin/pip", "install", "--no-compile", requirement], timeout=600)
        probe = run([prefix / "bin/python", "-c", "import bcc"], status=1, cwd=workdir)
        assert "No module named 'bcc'" in probe.stderr
        return prefix / "bin/mpitrace"

    return pip_install


def test_wheel(wheel, pip_install, assert_attaches):
    assert_attaches(pip_install(wheel))


def test_git_url(pip_install, assert_attaches):
    assert_attaches(pip_install(f"git+{ROOT.as_uri()}"))


def test_one_wheel_serves_every_python_and_every_mpi(wheel, tmp_path):
    assert "-py3-none-linux_" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    dynamic = run(["readelf", "--dynamic", *binaries]).stdout
    needed = set(re.findall(r"Shared library: \[(\S+?)\.so", dynamic))
    assert "libc" in needed
    assert not {name for name in needed if re.match(r"lib(python|mpi(?!trace))", name)}
