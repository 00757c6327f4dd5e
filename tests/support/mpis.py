"""The MPI libraries under test, each set to start quickly and to stay on this machine."""

from dataclasses import dataclass
from pathlib import Path

from support.paths import CACHE
from support.requirements import require_program

# Has mpi4py and numpy, and finds the MPI that launched it.
PYTHON = CACHE / "python/bin/python"


@dataclass(frozen=True)
class Mpi:
    name: str
    family: str  # "openmpi" or "mpich", which Intel MPI derives from
    launcher: str
    library: Path
    compilers: dict  # "c", "c++" or "fortran" -> command
    env: dict

    def __str__(self):
        return self.name

    def require(self):
        require_program(self.launcher)

    def command(self, *program, ranks=2, options=()):
        """The command line that starts `program`. Run it with `env` added to the environment."""
        self.require()
        return [self.launcher, *map(str, options), "-n", str(ranks), *map(str, program)]


def session_folder(path):
    """Variables for Open MPI, whose launchers race to create a folder unless each has its own."""
    return {"OMPI_MCA_orte_tmpdir_base": str(path), "PRTE_MCA_prte_tmpdir_base": str(path)}


def _environment(library, **variables):
    return {
        # Looking for GPUs and PCI devices takes longer than the rest of start-up.
        "HWLOC_PLUGINS_PATH": "/nonexistent",
        "HWLOC_COMPONENTS": "-linuxio,-pci,-opencl,-gl,-x86",
        "MPI4PY_LIBMPI": str(library),
        "OMP_NUM_THREADS": "1",
        **variables,
    }


def _open_mpi(name, launcher, library, compilers, **variables):
    env = _environment(
        library,
        OMPI_ALLOW_RUN_AS_ROOT="1",
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
        OMPI_MCA_pml="ob1",
        OMPI_MCA_osc="^ucx",
        OMPI_MCA_mpi_yield_when_idle="1",
        **variables,
    )
    return Mpi(name, "openmpi", str(launcher), library, compilers, env)


def _mpich(name, launcher, library, compilers, **variables):
    return Mpi(name, "mpich", str(launcher), library, compilers, _environment(library, **variables))


def _debian_compilers(suffix):
    wrappers = {"c": "mpicc", "c++": "mpicxx", "fortran": "mpifort"}
    return {language: [f"/usr/bin/{name}.{suffix}"] for language, name in wrappers.items()}


def _wheel_compilers(prefix, suffix=""):
    return {"c": [f"{prefix}/bin/mpicc{suffix}"], "c++": [f"{prefix}/bin/mpicxx{suffix}"]}


_DEBIAN = Path("/usr/lib/x86_64-linux-gnu")
_OPENMPI5, _MPICH5, _INTEL = CACHE / "openmpi5", CACHE / "mpich5", CACHE / "intel"
_INTEL_MODULES = _INTEL / "include/mpi/gfortran/12.4.0"
_MPICH_LOCAL = {
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "posix,self",
    "UCX_LOG_LEVEL": "error",
    "MPIR_CVAR_ENABLE_GPU": "0",
}
_MPICH5_LOCAL = {**_MPICH_LOCAL, "MPIR_CVAR_CH4_NETMOD": "ucx", "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"}

OPENMPI4 = _open_mpi(
    "openmpi4",
    "/usr/bin/mpirun.openmpi",
    _DEBIAN / "libmpi.so.40",
    _debian_compilers("openmpi"),
    OMPI_MCA_btl="self,vader",
    OMPI_MCA_btl_vader_single_copy_mechanism="none",
    OMPI_MCA_oob_tcp_if_include="lo",
    OMPI_MCA_rmaps_base_oversubscribe="1",
    OMPI_MCA_hwloc_base_binding_policy="none",
    OMPI_MCA_odls_base_sigkill_timeout="0",
)
OPENMPI5 = _open_mpi(
    "openmpi5",
    _OPENMPI5 / "bin/mpirun",
    _OPENMPI5 / "lib/libmpi.so.40",
    _wheel_compilers(_OPENMPI5),
    OMPI_MCA_btl="self,sm",
    PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe",
    PRTE_MCA_hwloc_default_binding_policy="none",
)
MPICH4 = _mpich(
    "mpich4",
    "/usr/bin/mpiexec.mpich",
    _DEBIAN / "libmpich.so.12",
    _debian_compilers("mpich"),
    LD_LIBRARY_PATH=str(CACHE / "mpich4"),
    **_MPICH_LOCAL,
)
MPICH5 = _mpich(
    "mpich5",
    _MPICH5 / "bin/mpiexec",
    _MPICH5 / "lib/libmpi.so.12",
    _wheel_compilers(_MPICH5),
    **_MPICH5_LOCAL,
)
MPICH5_ABI = _mpich(
    "mpich5-abi",
    _MPICH5 / "bin/mpiexec",
    _MPICH5 / "lib/libmpi_abi.so.1",
    _wheel_compilers(_MPICH5, "_abi"),
    **_MPICH5_LOCAL,
)
INTEL = _mpich(
    "intel",
    _INTEL / "bin/mpiexec.hydra",
    _INTEL / "lib/libmpi.so.12",
    {**_wheel_compilers(_INTEL), "fortran": [f"{_INTEL}/bin/mpif90", f"-I{_INTEL_MODULES}"]},
    I_MPI_ROOT=str(_INTEL),
    I_MPI_FABRICS="shm",
    I_MPI_HYDRA_IFACE="lo",
    I_MPI_PIN="off",
    I_MPI_THREAD_YIELD="2",
)

MPIS = (OPENMPI4, OPENMPI5, MPICH4, MPICH5, MPICH5_ABI, INTEL)
# One of each family, both with every Fortran binding.
DEBIAN_MPIS = (OPENMPI4, MPICH4)
