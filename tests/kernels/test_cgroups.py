"""Cgroups of version 2 on a real kernel, whichever version this machine has."""

import json
import sys
from pathlib import Path

import pytest
from kernels.machine import debian_kernel, run_in_machine

from support.paths import CACHE

pytestmark = [pytest.mark.extended, pytest.mark.alone, pytest.mark.timeout(600)]
MIB = 1 << 20


def test_the_limits_of_an_ancestor_are_read(tmp_path):
    kernel, large = debian_kernel(), CACHE / "zeros"
    with large.open("wb") as file:
        file.truncate(40 * MIB)
    command = [sys.executable, Path(__file__).with_name("guest_cgroups.py"), large]
    console = run_in_machine(kernel, command, tmp_path, timeout=500)
    assert (tmp_path / "surroundings.json").exists(), console
    seen = json.loads((tmp_path / "surroundings.json").read_text())
    quota, limit, usage = seen["quota"], seen["memory_limit"], seen["usage"]
    assert (quota["cgroup"], quota["cgroup_version"], quota["cpus"]) == ("/job_7", 2, 0.25)
    assert quota["throttled_periods"] >= 10
    assert usage["throttled_seconds"] > 1 < usage["run_queue_seconds"]
    assert (limit["cgroup"], limit["limit_bytes"], seen["cpuset"]) == ("/job_7", 32 * MIB, "1")
    assert limit["hits"] > 0
    assert limit["stall_seconds"] is not None
    assert 8 * MIB <= usage["charged_bytes"] < 12 * MIB
