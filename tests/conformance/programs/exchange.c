/* The calls that every binding makes. This file is also compiled as C++. */
#include "handshake.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    int rank, out = 1, in = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < 31; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 23; i++)
        MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < 1009; i++) {
        if (rank == 0)
            MPI_Send(&out, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&out, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 7; i++) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Irecv(&out, 1, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(&in, 1, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses);
    }
    MPI_Finalize();
    return out != 2;
}
