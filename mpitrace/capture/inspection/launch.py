"""What a rank's environment tells about the launch: who should be here, and who can talk."""

import contextlib
import re
from collections.abc import Sequence

from mpitrace.target import procfs
from mpitrace.target.finder import Finder, Target
from mpitrace.target.process import RankProcess

_LOCAL_SIZE_VARIABLES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_SHARED_FILE = re.compile(r"^\S+ rw.s \S+ (\S+ [1-9]\d*) ", re.MULTILINE)
# Launchers other than Open MPI's and MPICH's own, which either library may be built for.
_OTHER_LAUNCHERS = ("PALS_", "ALPS_", "FLUX_", "JSM_", "PMI_CONTROL_PORT", "PMI_SHARED_SECRET")


def absent_ranks(seen: Sequence[RankProcess]) -> int:
    """How many of one launch's ranks belong on this node and have no process. 0 if unknown."""
    with contextlib.suppress(OSError):
        environment = procfs.read_environment(seen[0].pid)
        sizes = (environment.get(name, "") for name in _LOCAL_SIZE_VARIABLES)
        expected = next((int(size) for size in sizes if size.isdecimal() and len(size) < 7), 0)
        if expected > len(seen):
            # The target may have been only some of them.
            alive = Finder(Target(job=seen[0].identity.launch)).poll()
            return max(expected - len(alive), 0) if len(alive) >= len(seen) else 0
    return 0


def are_unconnected(ranks: Sequence[RankProcess]) -> bool:
    """Whether these ranks of one launch were started in a way that their MPI does not know."""
    with contextlib.suppress(OSError):
        if (ranks[0].identity.size or 0) < 2 or _may_reach_launcher(ranks[0]):
            return False
        shared = [set(_SHARED_FILE.findall(procfs.read_text(r.pid, "maps"))) for r in ranks[:2]]
        return len(shared) == 1 or shared[0].isdisjoint(shared[1])
    return False


def _may_reach_launcher(rank: RankProcess) -> bool:
    names = procfs.read_environment(rank.pid).keys()
    files = [mapping.name for mapping in procfs.read_mappings(rank.pid)]
    offers_pmix, offers_pmi = "PMIX_RANK" in names, not names.isdisjoint(("PMI_FD", "PMI_PORT"))
    if any(name.startswith(_OTHER_LAUNCHERS) for name in names):
        return True
    if (rank.image.mpi or "").startswith("Open MPI"):
        has_pmi = any(re.match(r"libpmi2?\.", file) for file in files)
        return offers_pmix or "OMPI_COMM_WORLD_RANK" in names or (offers_pmi and has_pmi)
    if any(family in (rank.image.mpi or "") for family in ("MPICH", "MVAPICH", "Intel")):
        has_pmix = any(file.startswith("libpmix") for file in files)
        return offers_pmi or "MPIRUN_RANK" in names or (offers_pmix and has_pmix)
    return True
