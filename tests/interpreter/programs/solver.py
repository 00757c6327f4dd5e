"""Rank 1 computes while rank 0 waits. With `hang`, rank 1 takes a lock twice instead."""

import ctypes
import math
import sys
import threading
import time

from handshake import pause_at, tell
from mpi4py import MPI

world = MPI.COMM_WORLD


def assemble(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(math.sin(i) for i in range(5000))  # ASSEMBLE


def fetch():
    lock = threading.Lock()
    lock.acquire()
    tell("stuck", 1)
    lock.acquire()  # FETCH


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def vergleiche_größe(a, b):
    world.Barrier()  # COMPARE
    return 0


def search():
    """Puts a frame of the C library between two of Python's."""
    ctypes.CDLL(None).bsearch(b"a", b"b", 1, 1, vergleiche_größe)  # SEARCH


def step():
    if world.rank == 1:
        fetch() if "hang" in sys.argv else assemble(0.1)  # WORK
    search()  # WAIT
    world.Barrier()


pause_at("ready")
for _ in range(11):
    step()  # STEP
pause_at("done")
if "again" in sys.argv:
    assemble(0.1)
    tell("assembled", 1)
    if world.rank == 1:
        pause_at("held")
    search()
