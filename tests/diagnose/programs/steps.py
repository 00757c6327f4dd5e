"""Even steps, in the first of which the rank that the argument names waits for a lock it holds."""

import sys
import threading
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
world.Barrier()
if world.rank == 0:
    print("running", flush=True)
lock = threading.Lock()
for _ in range(1000):
    with lock:
        if world.rank == int(sys.argv[1]):
            lock.acquire()
        time.sleep(0.25)
    world.Barrier()
