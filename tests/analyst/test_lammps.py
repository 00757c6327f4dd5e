"""The manual's page on analysis, run as it is written, with LAMMPS as the solver."""

import os
import re
import shlex
import sys

import pytest

from support.mpis import OPENMPI4
from support.paths import ROOT
from support.processes import run
from support.product import mpitrace_command
from support.workloads import lammps

# What LAMMPS does outside the loop that it times: reading its input, and the first neighbour lists.
SET_UP_SECONDS = 0.4


def first_block(language):
    return re.search(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs/analysis.md").read_text())[1]


@pytest.mark.job
def test_three_runs_lead_to_a_plot_and_to_the_times_of_lammps_own_log(mpitrace, workdir):
    OPENMPI4.require()
    solver = workdir / "solver"
    solver.write_text(f"#!/bin/sh\nexec {shlex.join(map(str, lammps(workdir, 10000)))}\n")
    solver.chmod(0o755)
    (workdir / "mpirun").symlink_to("/usr/bin/mpirun.openmpi")
    path = f"{workdir}:{os.path.dirname(mpitrace_command())}:{os.environ['PATH']}"
    env = {**OPENMPI4.env, "PATH": path, "MPLCONFIGDIR": str(workdir / "matplotlib")}
    env["OMPI_MCA_mpi_yield_when_idle"] = "1"
    shown = run(["sh", "-ec", first_block("sh")], cwd=workdir, env=env, timeout=240).stdout
    assert re.search(r"Scaling +lmp, 3 runs, strong", shown)

    loops = {int(n): float(s) for s, n in re.findall(r"Loop time of (\S+) on (\d+) procs", shown)}
    study = mpitrace("report", "--scaling", "np2", "np1", "--format", "json").json()
    assert [each["ranks"] for each in study["runs"]] == [1, 2]
    for each in study["runs"]:
        assert 0 < each["observed_seconds"] - loops[each["ranks"]] < SET_UP_SECONDS
        assert each["observed_seconds"] < each["wall_seconds"]
    assert "MPI_Send" in [each["function"] for each in study["functions"]]

    printed = run([sys.executable, "-c", first_block("python")], cwd=workdir, env=env).stdout
    assert printed.strip() == mpitrace("diagnose", "np4", "--format", "json").json()["verdict"]
    assert (workdir / "mpi-time.png").read_bytes().startswith(b"\x89PNG")

    late = ["--from", str(study["runs"][1]["wall_seconds"] / 2)]
    window = mpitrace("report", "np2", *late, "--format", "json", "--table", "ranks").json()
    assert all(0 < share < 1 for share in window["mpi_share"])
