/* Rank 1 works in a function that is inlined. Rank 0 waits for it, inside a library. */
#include "handshake.h"
#include <mpi.h>

int store_write(int step);

static inline __attribute__((always_inline)) void smooth(void)
{
    volatile double value = 1;
    for (double end = now() + 0.05; now() < end;)
        for (int i = 0; i < 100000; i++)
            value = value / 2 + 1;
}

/* Its last call is a jump, so it leaves no frame. */
__attribute__((noinline)) void write_step(int step)
{
    store_write(step); /* write_step */
}

static inline __attribute__((always_inline)) void pause_briefly(void)
{
    MPI_Barrier(MPI_COMM_SELF); /* copied */
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    pause_briefly();
    for (int step = 0; step < 22; step++) {
        if (rank == 1)
            smooth();
        write_step(step);
        pause_briefly();
    }
    pause_at("done");
    return MPI_Finalize();
}
