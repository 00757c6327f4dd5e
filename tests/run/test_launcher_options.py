"""`run` finds the program among a launcher's options, and keeps a preload that they give."""

import psutil
import pytest

from mpitrace.launch.command_line import outline
from mpitrace.launch.preload import recorder_path, with_recorder
from support.mpis import INTEL, MPICH4, OPENMPI4, OPENMPI5
from support.processes import run
from support.product import barrier_counts, mpitrace_command
from support.programs import barriers
from support.slurm import Slurm

# It loads anywhere, and changes nothing.
USERS = "libm.so.6"
SHOW = "printenv LD_PRELOAD"


@pytest.fixture
def namesakes(workdir, monkeypatch):
    """Programs in the current folder, where launchers look too, named like the options' values."""
    for name in ("node", "core", "all", "lo", "ssh", "pmix", "block", "2", "trace.so", "app"):
        (workdir / name).touch(0o755)
    monkeypatch.chdir(workdir)


@pytest.mark.parametrize(
    "line",
    [
        "mpirun --map-by node --rank-by node -bind-to core -n 2 @app node",
        "mpirun.openmpi -H node --stdin all --debugger true --wdir app -x true -q @app",
        "mpirun --oversubscribe @node app : --output all -np 2 -s @true -x A : -d @app",
        "prterun --prtemca plm ssh --prepend-env PATH[:] app --display all @app",
        "mpiexec -iface lo -hosts node -genv A true -env B=1 @true : -genv=A true -l @app",
        "mpiexec.hydra -bootstrap ssh -s all -trace trace.so -check_mpi -r ssh -ppn 2 @app",
        "srun --mpi pmix -m block -w node -lJ app --job app -q all -n2 -K @app -w node",
        "srun --cpu-bind core --bcast @app : -N 2 -x node --exclusive @true : -Jp @app",
        "srun --a-plugin-s-flag @app",
        "mpirun -n 2 --wdir /elsewhere @./not-here -x true",
        "mpirun --unheard-of value -- @not-here app",
        "time -p env -u node mpirun -n 2 taskset -c 2 @app",
    ],
)
def test_programs_are_told_from_values(line, namesakes):
    """An @ marks each program."""
    expected = [index for index, word in enumerate(line.split()) if word.startswith("@")]
    assert outline(line.replace("@", "").split()).programs == expected


def preloads(line, env, prefix=()):
    """What each rank of a real launch finds in LD_PRELOAD."""
    command, env = with_recorder(line.split(), env, "1", None, ())
    lines = run([*prefix, *command], env=env).stdout.splitlines()
    return sorted(line.replace(recorder_path(), "recorder") for line in lines)


OPEN_MPI_WAYS = [
    f"--map-by node -x LD_PRELOAD={USERS} -n 1 {SHOW}",
    f"--mca mca_base_env_list A=1;LD_PRELOAD={USERS};B=2 -n 1 {SHOW}",
    f"--tune ./tuning -n 1 {SHOW}",
    "--app ./open-mpi-file",
]
HYDRA_WAYS = [
    f"-iface lo -genv LD_PRELOAD {USERS} -n 1 {SHOW}",
    f"-genv=LD_PRELOAD={USERS} -genvlist=A -n 1 {SHOW}",
    f"-n 1 true : -bind-to core -env LD_PRELOAD={USERS} -n 1 {SHOW}",
    "-configfile ./hydra-file",
]


@pytest.mark.parametrize("mpi", [OPENMPI4, OPENMPI5, MPICH4, INTEL], ids=str)
def test_a_preload_in_the_launcher_s_options_is_kept(mpi, namesakes, workdir):
    mpi.require()
    (workdir / "tuning").write_text(f"-x LD_PRELOAD={USERS}\n")
    (workdir / "open-mpi-file").write_text(f"-x LD_PRELOAD={USERS} -n 1 {SHOW}\n")
    (workdir / "hydra-file").write_text(f"# A comment\n-env LD_PRELOAD {USERS} -n 1 {SHOW}\n")
    ways = OPEN_MPI_WAYS if mpi.family == "openmpi" else HYDRA_WAYS
    found = {way: preloads(f"{mpi.launcher} {way}", mpi.env) for way in ways}
    if mpi.family == "openmpi":
        env = {**mpi.env, "OMPI_MCA_mca_base_env_list": f"LD_PRELOAD={USERS}"}
        found["variable"] = preloads(f"{mpi.launcher} -n 1 {SHOW}", env)
        (workdir / ".openmpi").mkdir()
        (workdir / ".openmpi/mca-params.conf").write_text(
            f"mca_base_env_list = LD_PRELOAD={USERS}\n"
        )
        found["file"] = preloads(f"{mpi.launcher} -n 1 {SHOW}", {**mpi.env, "HOME": str(workdir)})
    assert found == {way: [f"{USERS}:recorder"] for way in found}


def test_a_script_that_gives_open_mpi_4_its_own_list_still_starts(workdir):
    script = workdir / "job.sh"
    script.write_text(f"{OPENMPI4.launcher} --mca mca_base_env_list A=1 -n 1 {SHOW}\n")
    assert preloads(f"sh {script}", OPENMPI4.env) == ["recorder"]


def test_a_preload_in_srun_s_export_is_kept(cleanup, workdir, namesakes):
    slurm = cleanup.enter_context(Slurm(workdir / "slurm", "SchedulerParameters=bf_interval=1"))

    def srun(options, **env):
        return preloads(f"srun {options} /usr/bin/{SHOW}", {**slurm.env, **env}, slurm.head())

    both = f"{USERS}:recorder"
    assert srun(f"-N2 -m block --export=ALL,LD_PRELOAD={USERS}") == [both] * 2
    assert srun(f"--export LD_PRELOAD={USERS}") == [both]
    assert srun("", SRUN_EXPORT_ENV=f"ALL,LD_PRELOAD={USERS}") == [both]
    parts = f"-N1 /usr/bin/{SHOW} : -N1 --export=ALL,LD_PRELOAD={USERS}"
    assert srun(parts) == [both, "recorder"]
    # Untraced too, the caller's own value wins.
    assert srun("--export=ALL,LD_PRELOAD=libc.so.6", LD_PRELOAD=USERS) == [both]


@pytest.mark.parametrize("mpi", [OPENMPI4, OPENMPI5], ids=str)
def test_a_job_with_open_mpi_s_own_list_is_recorded_on_every_node(
    mpi, launch, cluster, namesakes, mpitrace
):
    mpi, placement = cluster.across_nodes(mpi)
    prefix = [*cluster.head.prefix, mpitrace_command(), "run", "--output-dir", "saved", "--"]
    listed = f"LD_PRELOAD={USERS};HANDSHAKE_SOCKET"
    options = [*placement[: placement.index("-x")], "--mca", "mca_base_env_list", listed]
    job = launch(mpi, barriers(mpi), 19, prefix=prefix, options=options)
    for pid in job.wait_at("ready"):
        assert psutil.Process(pid).environ()["LD_PRELOAD"] == f"{USERS}:{recorder_path()}"
    job.advance_to("done")
    job.finish()
    profile = mpitrace("report", "saved", "--format", "json").json()
    assert list(barrier_counts(profile).values()) == [19, 19]
