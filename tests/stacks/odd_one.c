/* Rank 1 pauses in `load_step`, and the others wait for it in a sum. */
#include <mpi.h>

#include "handshake.h"

__attribute__((noinline)) static void load_step(void)
{
    pause_at("loading"); /* LOAD */
    tell("loaded", 1);
}

__attribute__((noinline)) static int global_sum(int value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* SUM */
    return value;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    pause_at("ready");
    if (rank == 1)
        load_step();
    else
        tell("summing", 1);
    int sum = global_sum(1);
    MPI_Finalize();
    return sum != size;
}
