"""Most tests of the recorder itself use a stand-in for MPI, which starts at once."""

from pathlib import Path

import pytest

from mpitrace.bundle import RECORDER_NAME
from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.launch.preload import recorder_path
from support.namespaces import with_mounts
from support.paths import ROOT
from support.processes import run
from support.programs import build

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(autouse=True)
def saved_jobs(monkeypatch, tmp_path):
    """Stands in for ~/.local/state/mpitrace."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path / "mpitrace"


@pytest.fixture
def program():
    """program(mpi, file_name, *flags, name=) -> that file of programs/, built"""
    return lambda mpi, source, *flags, **options: build(
        mpi, PROGRAMS / source, flags=flags, **options
    )


@pytest.fixture
def stand_in(program):
    """Like `program`, linked with stand_in.c."""
    library = program(None, "stand_in.c", "-shared", "-fPIC", name="libstand_in.so")
    return lambda source, *flags, **options: program(None, source, *flags, library, **options)


@pytest.fixture(scope="session")
def sanitized_recorder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sanitized")
    flags = "-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all"
    run(["cmake", "-S", ROOT, "-B", folder, f"-DCMAKE_C_FLAGS={flags}"])
    run(["cmake", "--build", folder, "--parallel", "2", "--target", "mpitrace-recorder"])
    runtime = run(["gcc", "-print-file-name=libasan.so"]).stdout.strip()
    return f"{runtime}:{folder / 'native/recorder' / RECORDER_NAME}"


@pytest.fixture
def preload(request):
    """LD_PRELOAD. A test may parametrize it, indirectly, with "sanitized"."""
    if getattr(request, "param", None) == "sanitized":
        return request.getfixturevalue("sanitized_recorder")
    return recorder_path()


@pytest.fixture
def record(preload, workdir):
    """record(*command) -> (finished process, its one Rank), with no mpitrace process"""

    def record(*command, env=None):
        env = {"LD_PRELOAD": preload, "MPITRACE_OUTPUT_DIR": workdir, **(env or {})}
        process = run(command, env={"ASAN_OPTIONS": "detect_leaks=0", **env})
        [(_, rank)] = load_with_tables([workdir]).each_rank()
        return process, rank

    return record


@pytest.fixture
def own_shm(workdir):
    """A folder, and a prefix under which it is /dev/shm, so that no other job sweeps it."""
    folder = workdir / "shm"
    folder.mkdir()
    folder.chmod(0o1777)
    return folder, with_mounts(["mount", "--bind", folder, "/dev/shm"])
