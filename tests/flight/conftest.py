from pathlib import Path

import pytest

from support.programs import build


@pytest.fixture(scope="session")
def program():
    """program(mpi, file_name, *flags, name=) -> that file of programs/, built"""
    folder = Path(__file__).with_name("programs")
    return lambda mpi, source, *flags, **options: build(
        mpi, folder / source, flags=flags, **options
    )
