from handshake import pause_at
from mpi4py import MPI

pause_at("ready")
if MPI.COMM_WORLD.rank == 0:
    pause_at("stuck")
MPI.COMM_WORLD.Barrier()
