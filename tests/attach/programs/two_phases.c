/* Makes 13 barriers, pauses at "between", and makes 29 more. Rank 0 waits in MPI_Recv meanwhile. */
#include "handshake.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank, value = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    for (int i = 0; i < 13; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        pause_at("between");
        value = 42;
        MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    for (int i = 0; i < 29; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return value != 42;
}
