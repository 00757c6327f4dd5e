"""Pauses the profile for 13 of its 20 barriers."""

from handshake import pause_at
from mpi4py import MPI

pause_at("ready")
MPI.Pcontrol(0)
for step in range(20):
    if step == 13:
        MPI.Pcontrol(1)
    MPI.COMM_WORLD.Barrier()
