/* With -DWRAPPERS, a library of two wrappers whose frames are alike. Otherwise a program that
 * reaches each from one phase only. Rank 0 waits in both. */
#include "handshake.h"

#include <mpi.h>

void meet(void), gather(int twice);

#ifdef WRAPPERS

void meet(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

void gather(int twice)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (twice)
        MPI_Barrier(MPI_COMM_WORLD);
}

#else

static int rank;

static __attribute__((noinline)) void advance(void)
{
    usleep(rank * 5000);
    meet();
}

static __attribute__((noinline)) void report(void)
{
    usleep(rank * 5000);
    gather(1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    for (int step = 0; step < 71; step++) {
        advance();
        report();
    }
    pause_at("done");
    MPI_Finalize();
}

#endif
