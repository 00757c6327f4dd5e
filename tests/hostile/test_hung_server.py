"""A file server that stops answering, for which a FUSE mount stands in."""

import psutil
import pytest

from support import fuse
from support.processes import wait_until
from support.prometheus import wait_until_traced


@pytest.fixture
def server(scene, workdir, cleanup):
    files = {"libmpi.so": scene.library.read_bytes(), "page": b"x" * 4096}
    return cleanup.enter_context(fuse.FileServer(scene.node.prefix, workdir / "mount", files))


def test_ranks_wait_for_their_server_and_no_other_job_does(scene, server):
    """One hangs its reader before it has the file open, and one after."""
    jobs = []
    for operation in (fuse.OPEN, fuse.READ):
        server.hang_for_root(operation)
        jobs.append(scene.start("code", server.folder / "libmpi.so"))
        wait_until(lambda: server.unanswered >= len(jobs), "the agent's request")
    server.hang_for_root()
    for job in jobs:
        assert "as when a file server hangs" in scene.message_about(job)

    # The bystander needs a new helper, which starts while one of the server's files is open.
    for helper in psutil.Process(scene.agent.pid).children(recursive=True):
        if helper.name().startswith("mpitrace-"):
            helper.kill()
    scene.check_that_others_are_served()
    server.recover()
    wait_until_traced(scene.node.address, [job.inner_pid for job in jobs])


def test_a_traced_rank_that_loads_from_a_hung_server_is_still_counted(scene, server):
    server.hang_for_root()
    job = scene.traced("wait", "start", "code", server.folder / "page", at="start")
    job.advance_to("ready")
    job.advance_to("done")
    wait_until(lambda: scene.node.barriers(job.id) == 31 and server.unanswered, "the barriers")
    scene.check_that_others_are_served()


def test_a_server_that_hangs_under_a_traced_program(scene, workdir, cleanup):
    """The unwinder and the symbolizer come to its file later than the search for ranks does."""
    program = scene.program(with_mpi=True)
    files = {"solver": program.read_bytes()}
    server = cleanup.enter_context(fuse.FileServer(scene.node.prefix, workdir / "mount", files))
    job = scene.traced(program=server.folder / "solver")
    server.hang_for_root()
    job.advance_to("done")
    job.finish()
    assert scene.saved_rank(job)["functions"]["MPI_Barrier"]["calls"] == 31
    assert server.unanswered
    scene.check_that_others_are_served()
