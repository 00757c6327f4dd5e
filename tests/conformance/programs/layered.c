/* Leaves every call to the libraries of layer.c. Rank 0 waits in them while rank 1 is "late". */
#include "handshake.h"
#include <mpi.h>

int first(void);

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    if (argc > 1 && rank == 1)
        pause_at("late");
    return first() || MPI_Finalize();
}
