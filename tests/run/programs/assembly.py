"""Rank 1 computes in Python while rank 0 waits, on one of two lines that look alike from C."""

import math
import time

from mpi4py import MPI

world = MPI.COMM_WORLD


def assemble(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(math.sin(i) for i in range(5000))  # ASSEMBLE


def residual():
    world.Barrier()  # RESIDUAL


def report():
    world.Barrier()


for _ in range(11):
    assemble(0.1 * world.rank)
    residual()
    report()
