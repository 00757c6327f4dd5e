from pathlib import Path

import pytest

from mpitrace.launch.preload import recorder_path
from support.programs import build


@pytest.fixture(scope="session")
def program():
    """program(mpi, file_name, *flags, name=) -> that file of programs/, built"""
    folder = Path(__file__).with_name("programs")
    return lambda mpi, source, *flags, **options: build(
        mpi, folder / source, flags=flags, **options
    )


@pytest.fixture
def preloaded(launch):
    """Like `launch`, under a site's preload, with no mpitrace process."""
    env = {"LD_PRELOAD": recorder_path(), "MPITRACE_OUTPUT_DIR": ""}
    return lambda mpi, *program, **options: launch(mpi, *program, env=env, **options)
