"""An agent and the jobs that it is to see."""

import re

from support.mpis import OPENMPI4
from support.namespaces import inner_pid
from support.paths import ROOT
from support.processes import as_user, run
from support.programs import barriers
from support.prometheus import get, samples, wait_until_traced

UNIT = ROOT / "deploy/systemd/mpitrace-agent.service"
UNIT_CAPABILITIES = re.findall(r"CAP_(\w+)", UNIT.read_text())


def holding(capabilities):
    """A prefix that leaves root only these."""
    bounds = ",".join(["-all", *(f"+{name.lower()}" for name in capabilities)])
    return ["setpriv", f"--bounding-set={bounds}", "--inh-caps=-all", "--no-new-privs"]


class Node:
    """Starts agents and jobs behind the `prefix` of a PidNamespace."""

    def __init__(self, prefix, start_mpitrace, launch, spool):
        self.prefix = prefix
        self.spool = spool
        self._start_mpitrace = start_mpitrace
        self._launch = launch
        # Killed ranks leave their shared memory behind, so it goes with the namespace.
        run([*prefix, "mount", "-t", "tmpfs", "tmpfs", "/dev/shm"])

    def start_agent(self, *arguments, prefix=(), **options):
        """Once it is tracing. Its metrics are at `address`, which this node has too."""
        agent = self._start_mpitrace(
            *("agent", "--listen", "127.0.0.1:0", "--spool", self.spool, *arguments),
            prefix=[*self.prefix, *prefix],
            **options,
        ).wait_until_tracing()
        self.address = agent.address = agent.wait_for_line("Serving").split("/")[2]
        return agent

    def start_job(self, job_id, *program, calls=31, mpi=OPENMPI4, user=None, prefix=(), **options):
        """A job that waits at "ready". Its `inner_pids` are those that the agent sees."""
        job = self._launch(
            mpi,
            *(program or (barriers(mpi), calls)),
            prefix=[*self.prefix, *(as_user(user) if user else []), *prefix],
            env={"SLURM_JOB_ID": job_id, **options.pop("env", {})},
            **options,
        )
        job.inner_pids = [inner_pid(pid) for pid in job.wait_at("ready")]
        return job

    def start_traced_job(self, *arguments, **options):
        job = self.start_job(*arguments, **options)
        wait_until_traced(self.address, job.inner_pids)
        return job

    def samples(self, name, **labels):
        return samples(get(self.address), f"mpitrace_{name}", **labels)

    def value(self, name, **labels):
        """The sum of the series that match."""
        return sum(sample.value for sample in self.samples(name, **labels))

    def barriers(self, job_id):
        return self.value("calls_total", job_id=job_id, function="MPI_Barrier")

    def series(self):
        return [line for line in get(self.address).splitlines() if not line.startswith("#")]

    def job_ids(self):
        return {sample.labels["job_id"] for sample in self.samples("rank_info")}
