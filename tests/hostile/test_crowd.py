"""More ranks than a node may have."""

import os
import signal

import pytest

from mpitrace.capture.processes import MAX_RANKS
from support.product import ranks_of


@pytest.mark.alone
def test_the_rank_past_the_limit_is_refused_and_the_others_are_traced(scene, launch, attach):
    crowd = f'for rank in $(seq 0 {MAX_RANKS}); do PMI_RANK=$rank "$0" & done; wait'
    env = {"PMIX_NAMESPACE": "crowd", "MPITRACE_OPT_OUT": 1}
    job = launch(None, "sh", "-c", crowd, scene.program(True), ranks=MAX_RANKS + 1, env=env)
    job.wait_at("ready")
    tracer = attach(job, "--backend", "sample")
    profile = tracer.profile()
    # Quicker than the harness, which ends processes one by one.
    os.killpg(job.pid, signal.SIGKILL)
    assert "more than 1024 ranks run on this node" in tracer.stderr
    assert (len(ranks_of(profile)), profile["attach_failures"]) == (MAX_RANKS, 1)
