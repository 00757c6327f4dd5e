/* Calls several functions twice a second, and sleeps between, so that many ranks fit a small node.
 */
#include "handshake.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    int in = 1, out, flag;
    MPI_Request request;
    MPI_Comm self = MPI_COMM_SELF;
    MPI_Init(&argc, &argv);
    pause_at("ready");
    for (double end = now() + atof(argv[1]); now() < end; usleep(500000)) {
        MPI_Irecv(&out, 1, MPI_INT, 0, 0, self, &request);
        MPI_Send(&in, 1, MPI_INT, 0, 0, self);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Sendrecv(&in, 1, MPI_INT, 0, 0, &out, 1, MPI_INT, 0, 0, self, MPI_STATUS_IGNORE);
        MPI_Iprobe(0, 0, self, &flag, MPI_STATUS_IGNORE);
        MPI_Barrier(self);
        MPI_Bcast(&in, 1, MPI_INT, 0, self);
        MPI_Reduce(&in, &out, 1, MPI_INT, MPI_SUM, 0, self);
        MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, self);
        MPI_Allgather(&in, 1, MPI_INT, &out, 1, MPI_INT, self);
    }
    return MPI_Finalize();
}
