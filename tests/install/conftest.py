import json
import sys

import pytest

from support.mpis import MPICH4
from support.namespaces import inner_pid
from support.paths import ROOT
from support.processes import run
from support.product import barrier_counts
from support.programs import barriers
from support.prometheus import free_address
from support.requirements import require_root


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The release wheel. It is built from the source archive, which so has to be complete."""
    folder = tmp_path_factory.mktemp("dist")
    make_archive = f"from scikit_build_core.build import build_sdist; build_sdist({str(folder)!r})"
    run([sys.executable, "-c", make_archive], cwd=ROOT)
    [archive] = folder.glob("*.tar.gz")
    run([ROOT / "scripts/build-wheel", folder, archive], timeout=280)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture
def assert_attaches(launch, start):
    """Checks that a command that stands for `mpitrace` traces a job with BPF."""

    def assert_attaches(*command, prefix=()):
        require_root()
        job = launch(MPICH4, barriers(MPICH4), 31, prefix=prefix)
        first, second = map(inner_pid, job.wait_at("ready"))
        options = f"--backend bpf --overhead off --format json --listen {free_address()}".split()
        tracer = start([*prefix, *command, "attach", "--pid", first, "--pid", second, *options])
        tracer.wait_for_line("Tracing ")
        job.advance_to("done")
        job.finish()
        assert barrier_counts(json.loads(tracer.wait().stdout)) == {first: 31, second: 31}
        # Naming the call site takes the bundled helper.
        assert "barriers.c" in tracer.stdout

    return assert_attaches
