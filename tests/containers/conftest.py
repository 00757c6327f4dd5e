import tempfile
from pathlib import Path

import pytest

from support import containers
from support.requirements import require_root


@pytest.fixture(scope="session")
def image():
    require_root()
    with tempfile.TemporaryDirectory(prefix="mpitrace-image-") as folder:
        Path(folder).chmod(0o755)
        yield containers.build_image(Path(folder))


@pytest.fixture
def launch_contained(launch, image, workdir):
    """launch_contained(*apptainer_options, before=) -> Job of 31 barriers, by an ordinary user

    `before` goes before the launcher.
    """

    def launch_contained(*options, before=(), **rest):
        rank = [containers.apptainer(), "exec", *options, image, containers.PROGRAM, 31]
        prefix = [*containers.as_container_user(workdir), *before]
        env = containers.environment(workdir)
        return launch(containers.MPI, *rank, prefix=prefix, env=env, **rest)

    return launch_contained
