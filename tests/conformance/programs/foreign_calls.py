"""Calls MPICH through dlopen and dlsym, with no import table, as Julia does."""

import ctypes
import sys

from handshake import pause_at

COMM_WORLD = 0x44000000

mpi = ctypes.CDLL(sys.argv[1])
mpi.MPI_Init(None, None)
pause_at("ready")
for _ in range(31):
    assert mpi.MPI_Barrier(COMM_WORLD) == 0
mpi.MPI_Finalize()
