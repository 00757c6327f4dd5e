"""Made-up ranks with all that `run` records of a real one."""

import random
from dataclasses import replace

from mpitrace.profile.collectives import CollectiveSample, Counts, SampledCalls
from mpitrace.profile.invocation import Invocation
from mpitrace.profile.operations import WORLD, Communicator
from mpitrace.profile.surroundings import MemoryLimit, Surroundings, Usage
from support.call_paths import with_many_paths
from support.collectives import KEPT
from support.profiles import changed, realistic_rank

# As many as a rank of OpenFOAM has.
_PATHS = 146
_READINGS = 16
_INVOCATION = Invocation(("./solver", "-in", "case.toml"), {"OMP_NUM_THREADS": "1"}, "srun")


def recorded_rank(number, size):
    """A realistic rank that has finalized, with paths, surroundings and sampled collectives."""
    plain, chance = with_many_paths(realistic_rank(number), _PATHS), random.Random(number)
    site = plain.functions["MPI_Allreduce"].sites[0]
    mean_ns = int(site.seconds / site.calls * 1e9)
    durations = [chance.randrange(mean_ns, 2 * mean_ns) for _ in range(KEPT)]
    sampled = SampledCalls(
        "MPI_Allreduce", site.location, 0, Counts.of(range(0, 3 * KEPT, 3)), Counts.of(durations)
    )
    *history, usage = (_usage(plain, step / _READINGS, chance) for step in range(_READINGS + 1))
    surroundings = Surroundings(
        usage,
        tuple(history),
        cpus=str(number % 128),
        cpuset="0-127",
        threads=3,
        working_threads=1,
        peak_resident_bytes=usage.resident_bytes,
        memory_limit=MemoryLimit(512 << 30, "/slurm/job_4812", 2, 0, 0.0),
    )
    return changed(
        replace(plain, current_call=None),
        backend="native",
        state="finalized",
        has_stacks=True,
        surroundings=surroundings,
        invocation=_INVOCATION,
        communicators=(Communicator(key=WORLD, members=((0, size, 1),), collectives=3 * KEPT),),
        collective_sample=CollectiveSample(mean_ns / 1e9, (sampled,)),
    )


def _usage(plain, share, chance):
    seconds = plain.observed_seconds * share
    times = (round(seconds * part, 4) for part in (0.97, 0.02, 0.003, 0))
    counts = (int(share * chance.randrange(most // 2, most)) for most in (10**5, 20, 10**7, 10**7))
    resident = chance.randrange(1 << 30, 1 << 31)
    return Usage(plain.started_at + seconds, seconds, *times, *counts, resident, 0, 128 * resident)
