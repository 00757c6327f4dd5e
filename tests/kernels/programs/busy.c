/* Calls MPI without a break from "ready" until a file named "stop" appears, and tells how often. */
#include "handshake.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    long rounds = 0;
    for (; rounds % 64 || access("stop", F_OK) != 0; rounds++) {
        int in = 1, out;
        MPI_Barrier(MPI_COMM_SELF);
        MPI_Barrier(MPI_COMM_SELF);
        MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
        MPI_Bcast(&in, 1, MPI_INT, 0, MPI_COMM_SELF);
    }
    tell("rounds", (double)rounds);
    pause_at("done");
    return MPI_Finalize();
}
