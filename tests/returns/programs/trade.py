"""An ordinary mpi4py program, with a reduction operator of its own."""

from array import array

from handshake import pause_at
from mpi4py import MPI

world, data = MPI.COMM_WORLD, array("i", [1])
other = 1 - world.rank
MPI.Op.Create(lambda *_: None)
pause_at("ready")
for _ in range(13):
    request = world.Irecv(array("i", [0]), other)
    world.Send(data, other)
    request.Wait()
    world.Allreduce(MPI.IN_PLACE, data)
pause_at("done")
