"""Whose code a module or a frame is."""

import pytest

from mpitrace.stacks.ownership import frame_owner, module_owner


@pytest.mark.parametrize(
    ("path", "owner"),
    [
        ("/home/ada/model/build/solver", "user"),
        ("/scratch/ada/model/lib/libphysics.so", "user"),
        ("/usr/local/bin/solver", "user"),
        ("/usr/workspace/ada/solver", "user"),
        ("/home/ada/model/libmpi_helpers.so", "user"),
        ("/usr/bin/icoFoam", "library"),
        ("/usr/lib/x86_64-linux-gnu/liblammps.so.0", "library"),
        ("/home/ada/build/libhdf5.so.310", "library"),
        (
            "/p/spack/opt/spack/zen2/silo-4.11-abcdefghijklmnopqrstuvwxyz234567/lib/libsilo.so",
            "library",
        ),
        ("/gpfs/software/Silo/4.11-foss-2023a/lib/libsilo.so", "library"),
        ("/home/ada/miniforge3/envs/sim/lib/libsilo.so", "library"),
        ("/home/ada/venv/lib/python3.12/site-packages/h5py/defs.so", "library"),
        ("/home/ada/venv/lib/python3.12/site-packages/mpi4py/MPI.mpich.cpython-312.so", "binding"),
        ("/usr/lib/libmpi_usempif08.so.40", "binding"),
        ("/usr/lib/libmpichfort.so.12", "binding"),
        ("/opt/cray/pe/lib64/libmpifort_gnu_91.so.12", "binding"),
        ("/opt/cray/pe/lib64/libmpi_gnu_91.so.12", "mpi"),
        ("/home/ada/ompi/lib/openmpi/mca_pml_ob1.so", "mpi"),
        ("/home/ada/.pyenv/bin/python3.13", "runtime"),
        ("/home/ada/conda/lib/python3.14/lib-dynload/math.cpython-314.so", "runtime"),
        ("/usr/lib/libgfortran.so.5", "runtime"),
    ],
)
def test_a_module_by_its_path(path, owner):
    assert module_owner(path.rpartition("/")[2], path, []) == owner


@pytest.mark.parametrize(
    ("folders", "owner"),
    [
        ([], "user"),
        (["include"], "library"),
        (["include", "src"], "user"),
        (["conda-meta", "src"], "library"),
        ([".spack"], "library"),
    ],
)
def test_a_module_by_what_lies_around_it(folders, owner, tmp_path):
    for name in ("lib", *folders):
        (tmp_path / "p/grid" / name).mkdir(parents=True)
    assert module_owner("libgrid.so", "/p/grid/lib/libgrid.so", [str(tmp_path)]) == owner


@pytest.mark.parametrize(
    ("function", "file", "owner"),
    [
        ("mpi_setup", "/home/ada/setup.f90", "user"),
        ("main", "/home/ada/main.c", "user"),
        ("main", "/home/ada/model.F90", "runtime"),
        ("std::sort<int*>", "/usr/include/c++/12/bits/stl_algo.h", "runtime"),
        ("boost::mpi::all_reduce<int>", "/usr/include/boost/mpi/collectives.hpp", "library"),
        ("MPI::Comm::Barrier", "/usr/include/openmpi/ompi/mpi/cxx/comm_inln.h", "binding"),
        ("VecNorm", "/home/ada/petsc/src/vec/vec/interface/rvector.c", "library"),
        ("_start", "", "runtime"),
        ("PMPI_Barrier", "", "mpi"),
        ("mpi_barrier_", "", "binding"),
        ("from_an_archive", "", "library"),
    ],
)
def test_a_frame_of_a_program_that_has_lines(function, file, owner):
    assert frame_owner("user", function, file, main_has_lines=True) == owner


def test_without_lines_only_a_known_name_is_not_the_user_s():
    names = ("solve", "mpi_setup_", "H5Dwrite")
    owners = [frame_owner("user", name, "", main_has_lines=False) for name in names]
    assert owners == ["user", "user", "library"]
