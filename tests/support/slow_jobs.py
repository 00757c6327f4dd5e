"""The jobs of examples/ that their surroundings slow down, each with its remedy."""

from dataclasses import dataclass, field, replace

from support import cgroups
from support.jobs import Job
from support.mpis import OPENMPI4
from support.paths import ROOT
from support.processes import run
from support.programs import build

MIB = 1 << 20
# Unlike in other tests, a rank keeps to its core, and spins in MPI.
_AS_IN_PRODUCTION = {
    "OMPI_MCA_mpi_yield_when_idle": "0",
    "OMPI_MCA_hwloc_base_binding_policy": "core:overload-allowed",
}
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "68719476736"}


@dataclass(frozen=True)
class SlowJob:
    """`kind` is that of its finding, and the name of its example."""

    kind: str
    variant: str = ""
    ranks: int = 2
    env: dict = field(default_factory=dict)
    options: tuple = ()
    limits: dict = field(default_factory=dict)
    # The nice value of a second copy that runs on the same cores.
    neighbour: int | None = None
    # The fields that its finding's advice changes.
    remedy: dict = field(default_factory=dict)

    def remedied(self):
        return replace(self, **self.remedy)

    def start(self, stack, folder, seconds, tool=(), user=None, mpi=OPENMPI4, env=None):
        """Returns the job, and its neighbour or None. `tool` goes before the launcher."""
        program = build(mpi, ROOT / "examples" / f"{self.kind}.c", flags=["-fopenmp"])
        env = {**mpi.env, **_AS_IN_PRODUCTION, **self.env, **(env or {})}

        def launch(prefix, seconds, options=()):
            words = (program, self.ranks - 1, seconds, self.variant)
            command = [*prefix, *mpi.command(*words, ranks=self.ranks, options=options)]
            job = stack.enter_context(
                Job(command, ranks=self.ranks, env=env, cwd=folder, user=user)
            )
            job.wait_for_line("running", "stdout")
            return job

        other = None if self.neighbour is None else launch(["nice", f"-{self.neighbour}"], 60)
        inside = stack.enter_context(cgroups.limited(**self.limits)) if self.limits else []
        if self.variant == "table":
            # Inside the limit, so that the job begins with its cache full.
            table = [f"of={folder}/table.dat", "bs=8M", "count=16", "oflag=dsync"]
            run([*inside, "dd", "if=/dev/zero", *table])
        return launch([*inside, *tool], seconds, self.options), other


JOBS = {
    "too_many_threads": SlowJob(
        "oversubscribed_threads",
        env={"OMP_NUM_THREADS": "8"},
        remedy={"env": {"OMP_NUM_THREADS": "1"}},
    ),
    "bound_threads": SlowJob(
        "oversubscribed_threads",
        ranks=1,
        env={"OMP_NUM_THREADS": "2"},
        remedy={"options": ("--map-by", "slot:PE=2")},
    ),
    "quota": SlowJob("cpu_quota", limits={"cpus": 0.5}, remedy={"limits": {"cpus": 2}}),
    "other_job": SlowJob("core_contention", neighbour=0, remedy={"neighbour": 19}),
    "other_job_on_one_core": SlowJob(
        "core_contention", ranks=1, neighbour=0, remedy={"options": ("--bind-to", "none")}
    ),
    "page_faults": SlowJob("kernel_time", remedy={"env": _KEEP_MEMORY}),
    "system_calls": SlowJob("kernel_time", "calls"),
    "one_writer": SlowJob("serial_io", remedy={"variant": "parallel"}),
    "leak": SlowJob(
        "memory_pressure", limits={"memory_bytes": 300 * MIB}, remedy={"variant": "freed"}
    ),
    "reclaim": SlowJob(
        "memory_pressure",
        "table",
        limits={"memory_bytes": 100 * MIB},
        remedy={"limits": {"memory_bytes": 200 * MIB}},
    ),
}
