"""As crossed.F90, and with a second thread of rank 0 that waits for a pickled object."""

import threading
from array import array

from handshake import pause_at
from mpi4py import MPI

rank = MPI.COMM_WORLD.rank
reversed_world = MPI.COMM_WORLD.Split(0, -rank)
numbers = array("i", range(4))
pause_at("ready")
if rank == 0:
    threading.Thread(target=MPI.COMM_WORLD.recv, kwargs={"source": 1, "tag": 9}).start()
    MPI.Request.Waitall([reversed_world.Irecv(numbers, 0, 6)])
else:
    reversed_world.Bcast(numbers, 1)
