"""A job's way through the agent: found, counted, saved and forgotten."""

from support.mpis import MPICH4
from support.processes import UNPRIVILEGED, wait_until
from support.prometheus import check_metrics, get


def test_jobs_from_before_and_after_the_start_are_counted_exactly(node):
    early = node.start_job("11", calls=13)
    node.start_agent()
    late = node.start_traced_job("12", calls=29, mpi=MPICH4, user=UNPRIVILEGED)
    early.advance_to("done")
    late.advance_to("done")

    wait_until(lambda: (node.barriers("11"), node.barriers("12")) == (26, 58), "the barriers")
    ranks = {
        (s.labels["job_id"], s.labels["rank"], s.labels["user"]) for s in node.samples("rank_info")
    }
    assert ranks == {("11", r, "root") for r in "01"} | {("12", r, UNPRIVILEGED) for r in "01"}
    assert not node.samples("call_duration_seconds_count"), "return probes are off by default"
    assert not node.samples("rank_calls_total")
    check_metrics(get(node.address))
    assert get(node.address, "/healthz") == "ok\n"
