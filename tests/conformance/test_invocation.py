"""What a profile keeps of how its ranks were started."""

import json
import re

import pytest

from support.mpis import MPICH4, OPENMPI4
from support.product import ranks_of
from support.programs import barriers
from support.prometheus import get, wait_until_traced


@pytest.mark.parametrize(("backend", "mpi", "launcher"), [
    ("bpf", OPENMPI4, "open_mpi"), ("native", MPICH4, "hydra"), ("sample", MPICH4, "hydra"),
], ids=str)  # fmt: skip
def test_the_command_line_and_only_the_listed_variables_are_kept(backend, mpi, launcher, session):
    arguments = ["13", "two words", "", "<b>\x1b[2J", "--token", "hunter2"]
    env = {"OMP_NUM_THREADS": "3", "OMP_PLACES": "x" * 5000, "DATABASE": "hunter2"}
    traced = session(mpi, barriers(mpi), *arguments, env=env)
    wait_until_traced(traced.address, traced.job.advance_to("done"))
    assert not re.search("two words|OMP_NUM_THREADS", get(traced.address))
    profile = traced.finish()

    assert [rank["invocation"] for rank in ranks_of(profile)] == [0, 0]
    [invocation] = profile["invocations"]
    assert invocation["arguments"][1:] == [*arguments[:-1], "***"]
    assert invocation["launcher"] == launcher
    assert invocation["variables"]["OMP_NUM_THREADS"] == "3"
    assert invocation["variables"]["OMP_PLACES"] == "x" * 100 + "..."
    assert "hunter2" not in json.dumps(profile)
