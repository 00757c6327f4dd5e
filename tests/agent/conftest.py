from pathlib import Path

import pytest

from support.agent import Node


@pytest.fixture
def node(pid_namespace, start_mpitrace, launch, workdir):
    """A PID namespace in which an agent sees only the test's own jobs."""
    return Node(pid_namespace.prefix, start_mpitrace, launch, Path(workdir, "spool"))
