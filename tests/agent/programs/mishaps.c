/* After a barrier, rank 1 goes wrong in the way that the argument names. */
#include "handshake.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static __attribute__((noinline)) void load_input(void)
{
    int ends[2];
    char byte;
    if (pipe(ends) || read(ends[0], &byte, 1))
        abort();
}

int main(int argc, char **argv)
{
    int rank, value = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    MPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(argv[1], "deadlock"))
        MPI_Recv(&value, 1, MPI_INT, 1 - rank, 6, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1 && !strcmp(argv[1], "block"))
        load_input();
    if (rank == 1 && !strcmp(argv[1], "wait"))
        pause_at("waiting");
    if (rank == 1 && !strcmp(argv[1], "crash"))
        *(volatile int *)(size_t)value = 1;
    while (rank == 1 && !strcmp(argv[1], "spin"))
        ;
    MPI_Barrier(MPI_COMM_WORLD);
    pause_at("done");
    return MPI_Finalize();
}
