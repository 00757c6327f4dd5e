"""Real applications, from Debian, which builds them against Open MPI 4."""

import re
import shutil
from pathlib import Path

from support.requirements import require_program

_MELT = Path("/usr/share/lammps/examples/melt/in.melt")
_HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


def lammps(folder, steps, before="", after=""):
    """The command that runs LAMMPS's melt example, cut to 256 atoms.

    `before` and `after` are lines of input that go around the run.
    """
    program = require_program("lmp")
    script = _MELT.read_text().replace("0 10 0 10 0 10", "0 4 0 4 0 4")
    script = re.sub(r"(?m)^thermo\s.*", "thermo 1000", script)
    script = re.sub(r"(?m)^run\s.*", f"{before}\nrun {steps}\n{after}", script)
    path = Path(folder, "in.melt")
    path.write_text(script)
    return [program, "-in", str(path), "-log", "none"]


def hpcc(folder, size=None):
    """The command that runs HPC Challenge's example on two ranks. It must run in `folder`."""
    program = require_program("hpcc")
    path = Path(shutil.copy(_HPCC_INPUT, Path(folder, "hpccinf.txt")))
    path.write_text(re.sub(r"(?m)^\d+(\s+Ps)$", r"1\1", path.read_text()))
    if size:
        path.write_text(re.sub(r"(?m)^\d+(\s+Ns)$", rf"{size}\1", path.read_text()))
    return [program]
