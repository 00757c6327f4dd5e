import tempfile
from pathlib import Path

import pytest

from support.jobs import Job
from support.paths import ROOT
from support.processes import UNPRIVILEGED, wait_until
from support.product import Mpitrace, mpitrace_command
from support.slurm import Slurm


@pytest.fixture(scope="package")
def slurm():
    """Two nodes, with the example prolog and epilog, and an agent on each."""
    with tempfile.TemporaryDirectory(prefix="mpitrace-slurm-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        epilog = folder / "epilog.sh"
        epilog.write_text(
            (ROOT / "deploy/slurm/epilog.sh")
            .read_text()
            .replace("/opt/mpitrace/bin/mpitrace", str(mpitrace_command(UNPRIVILEGED)))
            .replace("/var/spool/mpitrace", f"{folder}/$SLURMD_NODENAME.spool")
        )
        epilog.chmod(0o700)
        scripts = (f"Prolog={ROOT}/deploy/slurm/prolog.sh", f"Epilog={epilog}")
        with (
            Slurm(folder, *scripts) as slurm,
            _agent(slurm, "n1") as first,
            _agent(slurm, "n2") as second,
        ):
            first.wait_until_tracing()
            second.wait_until_tracing()
            yield slurm


def _agent(slurm, node):
    return Mpitrace(
        "agent", "--spool", slurm.folder / "%h.spool", prefix=slurm.node(node), time_limit=3600
    )


@pytest.fixture
def submit(slurm, cleanup, workdir):
    """submit(mpi, *slurm_command, ranks=) -> an unprivileged user's Job at "ready", with an `id`"""

    def submit(mpi, *command, ranks=2):
        env = {
            **mpi.env,
            **slurm.env,
            "HOME": workdir,
            "OMPI_MCA_btl": "self,tcp",
            "OMPI_MCA_oob_tcp_if_include": "eth0",
            "HYDRA_IFACE": "eth0",
            "MPIR_CVAR_CH4_NETMOD": "ofi",
            "FI_PROVIDER": "tcp",
            "FI_TCP_IFACE": "eth0",
        }
        job = Job([*slurm.head(UNPRIVILEGED), *command], ranks=ranks, env=env, cwd=workdir)
        cleanup.enter_context(job).wait_at("ready")
        job.id = slurm.ask("squeue", "--noheader", "--states=running", "--format=%A")
        job.id = min(job.id.split(), key=int, default="")
        return job

    yield submit
    slurm.ask("scancel", "--user", UNPRIVILEGED)
    wait_until(lambda: not slurm.ask("squeue", "--noheader", "--states=running"), "the job's end")
