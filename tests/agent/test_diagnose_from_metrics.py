"""`diagnose --prometheus`, with a real Prometheus."""

import pytest

from mpitrace.cluster.prometheus import read_job
from mpitrace.cluster.query import Series
from mpitrace.cluster.ranks import _gain
from mpitrace.errors import MpitraceError
from support.mpis import OPENMPI4
from support.programs import barriers
from support.prometheus import free_address

# Would end the selector, if it were pasted into a query.
JOB = '4812"} or {job_id=~".*\\'


@pytest.mark.alone
def test_a_hang_is_found_from_the_metrics_and_a_silent_node_is_named(
    node, prometheus, mpitrace, workdir
):
    """Two agents stand for two nodes: each has its own name, and takes one of the two ranks."""
    programs = [workdir / name for name in ("left", "right")]
    agents = []
    for program in programs:
        program.symlink_to(barriers(OPENMPI4))
        rename = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', program.name]
        agents.append(node.start_agent("--commands", program.name, "--spool", "off", prefix=rename))
    pick = '[ $PMIX_RANK = 0 ] && exec "$0" 11; exec "$1" 11'
    server = prometheus(*(agent.address for agent in agents))
    job = node.start_job(JOB, "sh", "-c", pick, *programs)
    server.wait_for("mpitrace_rank_info", 2)
    job.release(job.rank_pids[0])
    server.wait_for("mpitrace_rank_current_call_seconds{site=~'main.*'} > 6")

    [launch] = read_job(server.url, JOB, 300).jobs
    waiting, blocked = launch.ranks
    assert (launch.job_id, launch.size, waiting.host, blocked.host) == (JOB, 2, "left", "right")
    assert (waiting.current_call.function, blocked.current_call) == ("MPI_Barrier", None)
    assert waiting.current_call.location.file == "barriers.c"
    assert waiting.functions["MPI_Barrier"].calls == 1
    assert 3 < waiting.mpi_seconds <= waiting.observed_seconds and not waiting.mpi_seconds_exact
    [lately] = read_job(server.url, launch.launch, 3).jobs
    assert all(rank.observed_seconds < waiting.observed_seconds - 2 for rank in lately.ranks)

    ask = ["diagnose", "--prometheus", server.url, "--job", JOB]
    [finding] = mpitrace(*ask, "--format", "json", status=None).json()["findings"]
    assert (finding["culprits"], finding["waiting"]) == ([1], [0])

    agents[1].stop()
    server.wait_for("up == 0")
    result = mpitrace(*ask, status=None)
    assert "Node right did not answer" in result.stderr
    assert "partial" in result.stdout.lower()
    with pytest.raises(MpitraceError, match="no metrics of job 4812"):
        read_job(server.url, "4812", 300)
    with pytest.raises(MpitraceError, match="404"):
        read_job(f"http://{agents[0].address}", JOB, 300)


def test_a_counter_survives_a_restart_of_the_agent():
    series = Series({}, [(10, 100), (20, 130), (30, 5), (40, 12)])
    assert (_gain(series, since=10), _gain(series, since=0)) == (42, 142)


def test_a_bad_address_is_explained_without_its_password():
    with pytest.raises(MpitraceError) as error:
        read_job(f"http://ada:secret@{free_address()}/graph?g0.expr=up", "1", 300)
    assert "Connection refused" in str(error.value) and "secret" not in str(error.value)
    with pytest.raises(MpitraceError, match="HTTP or HTTPS"):
        read_job("file:///prometheus", "1", 300)
