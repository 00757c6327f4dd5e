/*
 * Pauses the profile for its set-up, for most of each of many steps, and for its end. The same
 * lines make calls in both states. With the argument "hang", rank 0 hangs in the first pause.
 */
#include "handshake.h"
#include <mpi.h>

static int rank;

__attribute__((noinline)) static void exchange(int times, int count)
{
    int out[64] = {0}, in[64];
    for (int i = 0; i < times; i++)
        MPI_Sendrecv(out, count, MPI_INT, 1 - rank, 0, in, count, MPI_INT, 1 - rank, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

#define WORK(name)                                                                                 \
    __attribute__((noinline)) static void name(double seconds)                                     \
    {                                                                                              \
        for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end;)                               \
            for (volatile int i = 0; i < 100000; i++)                                              \
                ;                                                                                  \
    }
WORK(set_up)
WORK(solve)

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    exchange(3, 1);
    MPI_Pcontrol(0);
    MPI_Pcontrol(2);
    MPI_Pcontrol(0);
    if (argc > 1 && rank == 0)
        MPI_Recv(&argc, 1, MPI_INT, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 13; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    pause_at("paused");
    set_up(0.5);
    exchange(11, 64);
    for (int step = 0; step < 37; step++) {
        MPI_Pcontrol(1);
        exchange(1, 1);
        MPI_Pcontrol(0);
        exchange(1, 64);
    }
    MPI_Pcontrol(1);
    solve(0.7);
    for (int i = 0; i < 7; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Pcontrol(0);
    MPI_Bcast(&argc, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
