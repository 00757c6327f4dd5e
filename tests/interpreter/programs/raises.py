"""Rank 0 outlives one exception, and ends with another, raised below so many calls."""

import sys

from mpi4py import MPI


def pack(depth):
    if depth:
        pack(depth - 1)  # DEEPER
    raise ValueError("zu groß")  # RAISE


try:
    int("handled")
except ValueError:
    sys.excepthook = lambda kind, value, traceback: print("own hook:", kind.__name__)
if MPI.COMM_WORLD.rank == 0:
    pack(int(sys.argv[1]))  # START
