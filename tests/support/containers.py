"""Apptainer, and an image whose C library is glibc 2.28, as on RHEL 8."""

import os
import shutil
import stat

from support.mpis import MPICH5
from support.namespaces import with_mounts
from support.paths import CACHE, RANK_SIDE
from support.processes import as_user, run
from support.requirements import require_program

# Not nobody, whom mpitrace's own helpers become.
USER = "daemon"
_APPTAINER = CACHE / "containers/apptainer/bin"
SYSROOT = CACHE / "containers/sysroot_linux-64/x86_64-conda-linux-gnu/sysroot"
# libstdc++ and libgcc_s, which need no newer glibc.
OLD_RUNTIME = CACHE / "containers/libstdcxx/lib"
# Debian's gcc would look for start-up files and libraries in its own folders first.
OLD_GLIBC_FLAGS = [f"--sysroot={SYSROOT}", f"-B{SYSROOT}/usr/lib64", f"-L{SYSROOT}/lib64"]
# PyPI's MPICH is built for glibc 2.28. The host's launcher starts the image's library.
MPI = MPICH5
# Only in the image. It is `barriers` of support/programs.py.
PROGRAM = "/opt/app/barriers"


def apptainer():
    return require_program(str(_APPTAINER / "apptainer"))


def build_image(folder):
    """It has no libdw, and nothing else of the host's."""
    command, tree, image = apptainer(), folder / "tree", folder / "old.sif"
    for name in ("bin", "etc", "opt/app", "opt/mpi"):
        (tree / name).mkdir(parents=True)
    shutil.copytree(SYSROOT / "lib64", tree / "lib64", symlinks=True)
    shutil.copy(require_program("busybox"), tree / "bin/sh")
    (tree / "bin/cat").symlink_to("sh")
    shutil.copy(MPI.library, tree / "opt/mpi")
    shutil.copytree(MPI.library.parent / "mpich", tree / "opt/mpi/mpich")
    include = MPI.library.parents[1] / "include"
    options = ["-g", "-O1", "-D_GNU_SOURCE", f"-I{include}", *OLD_GLIBC_FLAGS]
    link = [MPI.library, "-Wl,-rpath,/opt/mpi,--allow-shlib-undefined"]
    run(["gcc", *options, RANK_SIDE / "barriers.c", *link, "-o", f"{tree}{PROGRAM}"])
    run([command, "build", "--mksquashfs-args=-comp lz4", image, tree], env=environment(folder))
    return image


def environment(folder):
    path = f"{_APPTAINER}:{os.environ['PATH']}"
    # Each rank has a user namespace of its own, and so cannot open the descriptors of the others.
    own = {"UCX_POSIX_USE_PROC_LINK": "n", "APPTAINER_SILENT": "1"}
    return {**MPI.env, **own, "PATH": path, "HOME": folder, "USER": USER}


def as_container_user(folder):
    """A prefix for a user who may mount FUSE, as on a cluster, whatever this machine's mode is."""
    device = folder / "devices/fuse"
    device.parent.mkdir(exist_ok=True)
    number = os.stat("/dev/fuse").st_rdev
    mode = stat.S_IRUSR | stat.S_IWUSR | stat.S_IROTH | stat.S_IWOTH
    mounts = with_mounts(
        ["mount", "-t", "tmpfs", "devices", device.parent],
        ["mknod", "-m", f"{mode:o}", device, "c", os.major(number), os.minor(number)],
        ["mount", "--bind", device, "/dev/fuse"],
    )
    return [*mounts, *as_user(USER)]
