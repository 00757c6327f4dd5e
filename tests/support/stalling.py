"""The job of tests/saving/programs/stalling.c, and what its verdict should say."""

from support.paths import ROOT
from support.programs import build

SOURCE = ROOT / "tests/saving/programs/stalling.c"
YIELDING = {"OMPI_MCA_mpi_yield_when_idle": "1"}


def stalling(mpi):
    return build(mpi, SOURCE)


def line_of(fault):
    lines = SOURCE.read_text().splitlines()
    [number] = [at for at, line in enumerate(lines, 1) if line.endswith(f"/* {fault} */")]
    return f"stalling.c:{number}"
