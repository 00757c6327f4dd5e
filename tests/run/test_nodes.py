"""Ranks on other nodes get the recorder, and reach the profile folder."""

import os
import signal

import pytest

from mpitrace.launch.preload import recorder_path, with_recorder
from support.mpis import INTEL, MPICH4, MPICH5, OPENMPI4, OPENMPI5
from support.processes import UNPRIVILEGED
from support.product import counts, mpitrace_command, ranks_of
from support.programs import barriers
from support.slurm import Slurm

RUN = [mpitrace_command(), "run", "--output-dir", "out", "--"]
ON_BOTH_NODES = [("n1", "finalized", {"MPI_Barrier": 19}), ("n2", "finalized", {"MPI_Barrier": 19})]


@pytest.fixture
def saved(mpitrace):
    def saved():
        ranks = ranks_of(mpitrace("report", "out", "--format", "json").json())
        return [(rank["host"], rank["state"], counts(rank)) for rank in ranks]

    return saved


def run_through(job):
    job.wait_at("ready")
    job.advance_to("done")
    return job.finish()


@pytest.mark.parametrize("mpi", [OPENMPI4, OPENMPI5, MPICH4, INTEL], ids=str)
def test_around_a_script_that_calls_the_launcher(mpi, launch, cluster, saved, workdir):
    script = workdir / "job.sh"
    script.write_text('#!/bin/sh\n"$@"\n')
    script.chmod(0o755)
    job = run_through(launch(mpi, barriers(mpi), 19, cluster=cluster, prefix=[*RUN, script]))
    assert "2 of 2 ranks on 2 nodes" in job.stderr
    assert "barriers.c:" in job.stderr
    assert [path.suffix for path in (workdir / "out").iterdir()] == [".json"]
    assert saved() == ON_BOTH_NODES


def test_around_a_script_from_a_shell_that_is_itself_a_rank(launch, cluster, workdir):
    script = workdir / "job.sh"
    script.write_text('#!/bin/sh\nunset PALS_APID PALS_RANKID\nmpiexec "$@"\n')
    script.chmod(0o755)
    # The script names the launcher itself, so the command line does not.
    hiding = ["sh", "-c", 'ln -s "$0" mpiexec && PATH=$PWD:$PATH exec $RUN ./job.sh "$@"']
    env = {"RUN": " ".join(map(str, RUN)), "PALS_APID": workdir.name, "PALS_RANKID": "0"}
    apart = '{ [ "$PMIX_RANK" = 0 ] || mount -t tmpfs none /dev/shm; } && exec "$@"'
    program = ["unshare", "--mount", "sh", "-c", apart, "sh", barriers(OPENMPI4), 19]
    job = launch(OPENMPI4, *program, cluster=cluster, prefix=hiding, env=env)
    assert "2 of 2 ranks on 2 nodes" in run_through(job).stderr


def test_a_launcher_that_is_told_to_pass_on_few_variables(launch, cluster, saved):
    options = ["-genvlist", "HANDSHAKE_SOCKET,UCX_TLS,UCX_NET_DEVICES,MPITRACE_TEST_OWNERS"]
    run_through(launch(MPICH4, barriers(MPICH4), 19, cluster=cluster, prefix=RUN, options=options))
    assert saved() == ON_BOTH_NODES


@pytest.mark.parametrize("mpi", [OPENMPI4, MPICH4], ids=str)
def test_under_the_launcher(mpi, launch, cluster, saved):
    job = run_through(launch(mpi, *RUN, barriers(mpi), 19, cluster=cluster))
    assert job.stderr.count("2 of 2 ranks on 2 nodes") == 1
    assert saved() == ON_BOTH_NODES


def test_a_rank_killed_where_nothing_collects_is_reported(launch, cluster, saved):
    # Each node has a /dev/shm of its own, and the launcher lets the other rank go on.
    own_shm = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev/shm && exec "$@"', "sh"]
    options = ["--enable-recovery", "--mca", "async_mpi_finalize", "1"]
    program = [*own_shm, barriers(OPENMPI4), 19]
    job = launch(OPENMPI4, *program, cluster=cluster, prefix=RUN, options=options)
    job.wait_at("ready")
    survivor, victim = job.advance_to("done")
    job.release(survivor)
    os.kill(victim, signal.SIGKILL)
    job.wait(None)
    assert "2 of 2 ranks" in job.stderr
    assert saved() == [ON_BOTH_NODES[0], ("n2", "died", {"MPI_Barrier": 19})]


def test_srun_in_both_forms(cleanup, workdir, start, mpitrace, program):
    slurm = cleanup.enter_context(Slurm(workdir / "slurm"))
    run = [mpitrace_command(UNPRIVILEGED), "run", "--output-dir"]
    srun = ["srun", "--mpi=pmi2", "--nodes=2", "--ntasks=3"]
    # Over UCX's TCP, MPICH 4 now and then hangs in MPI_Finalize.
    network = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "eth0"}
    env = {**MPICH5.env, **slurm.env, **network}
    reductions = program(MPICH5, "reductions.c")
    keeps_few = f"--export={','.join({**MPICH5.env, **network})}"
    for folder, words in {
        "under": [*srun, *run, "under", "--", reductions],
        "around": [*run, "around", "--", *srun, keeps_few, reductions],
    }.items():
        job = start([*slurm.head(UNPRIVILEGED), *words], env=env).wait()
        assert job.stderr.count("The profile is in") == 1
        ranks = ranks_of(mpitrace("report", folder, "--format", "json").json())
        found = [(rank["rank"], rank["host"], counts(rank)["MPI_Barrier"]) for rank in ranks]
        assert found == [(0, "n1", 29), (1, "n1", 29), (2, "n2", 29)]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("srun --export=ALL,A=1 app", "srun --export=ALL,A=1 app"),
        ("srun --export=NONE app", "srun --export=LD_PRELOAD,{rest} app"),
        (
            "srun --export A,LD_PRELOAD=t.so app",
            "srun --export A,LD_PRELOAD=t.so:{ours},{rest} app",
        ),
        ("mpiexec -genvnone app", "mpiexec -genvlist LD_PRELOAD,{rest} app"),
        ("srun -J test --export=NONE true", "srun -J test --export=LD_PRELOAD,{rest} true"),
        ("srun -l true --export vtk", "srun -l true --export vtk"),
        ("mpirun -n 2 true -x LD_PRELOAD=t.so", "mpirun -n 2 true -x LD_PRELOAD=t.so"),
        (
            "mpiexec -launcher sh true envlist a : -envnone true -envnone",
            "mpiexec -launcher sh true envlist a : -envlist LD_PRELOAD,{rest} true -envnone",
        ),
        ("env A=1 LD_PRELOAD=t.so mpirun true", "env A=1 LD_PRELOAD=t.so:{ours} mpirun true"),
        ("app srun.log --export=NONE", "app srun.log --export=NONE"),
        ("app -x LD_PRELOAD=t.so --export=NONE", "app -x LD_PRELOAD=t.so --export=NONE"),
    ],
)
def test_options_that_would_hold_the_recorder_back(given, expected):
    command, _ = with_recorder(given.split(), {}, "1", None, ())
    rest = "ASAN_OPTIONS,MPITRACE_RUN,MPITRACE_OUTPUT_DIR,MPITRACE_FUNCTIONS"
    rest += (
        ",MPITRACE_MESSAGES,MPITRACE_PATHS,MPITRACE_TIME_ALL,MPITRACE_TRACE_WRITER,MPITRACE_NEWS_MS"
    )
    assert command == expected.format(ours=recorder_path(), rest=rest).split()
