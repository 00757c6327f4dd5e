/* Calls one function from two places. */
#include "handshake.h"
#include <mpi.h>

static __attribute__((noinline)) void assemble(void)
{
    for (int i = 0; i < 13; i++)
        MPI_Barrier(MPI_COMM_SELF);
    tell("assemble", __LINE__ - 1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    assemble();
    for (int i = 0; i < 29; i++)
        MPI_Barrier(MPI_COMM_SELF);
    tell("main", __LINE__ - 1);
    return MPI_Finalize();
}
