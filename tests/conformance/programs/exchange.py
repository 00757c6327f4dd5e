"""exchange.c through mpi4py. With the argument "late", MPI is loaded only after "ready"."""

import sys

import numpy as np
from handshake import pause_at

late = sys.argv[1:] == ["late"]
if late:
    pause_at("ready")

from mpi4py import MPI  # noqa: E402

pause_at("loaded" if late else "ready")
world = MPI.COMM_WORLD
rank = world.Get_rank()
out, total = np.ones(1, "i"), np.zeros(1, "i")
for _ in range(31):
    world.Barrier()
for _ in range(23):
    world.Allreduce(out, total)
for _ in range(1009):
    if rank == 0:
        world.Send(out, 1)
    else:
        world.Recv(out, 0)
for _ in range(7):
    MPI.Request.Waitall([world.Irecv(out, 1 - rank, 1), world.Isend(total, 1 - rank, 1)])
assert out[0] == 2
