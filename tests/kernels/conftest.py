import pytest

from support.requirements import require_root


@pytest.fixture(autouse=True, scope="session")
def _as_root():
    require_root()
