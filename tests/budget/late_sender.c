/* Rank 0 waits in MPI_Recv for rank 1, which pauses at "ready" first. */
#include "handshake.h"
#include <mpi.h>

static __attribute__((noinline)) int wait_for_message(void)
{
    int value = 0;
    tell("waiting", 1);
    MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}

int main(int argc, char **argv)
{
    int rank, value = 7;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        value = wait_for_message();
    } else {
        pause_at("ready");
        MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    pause_at("done");
    MPI_Finalize();
    return value != 7;
}
