/* A reduction whose operator, in a shared library, runs inside a later call and takes for ever. */
#include <mpi.h>

MPI_Op slow_operator(void);

#ifdef LIBRARY
static void combine(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)count, (void)type;
    for (volatile unsigned long step = 0;; step++)
        continue;
}

MPI_Op slow_operator(void)
{
    MPI_Op op;
    MPI_Op_create(combine, 1, &op);
    return op;
}
#else
#include "handshake.h"

int main(int argc, char **argv)
{
    int rank, value = 0, result;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    MPI_Iallreduce(&value, &result, 1, MPI_INT, slow_operator(), MPI_COMM_WORLD, &request);
    MPI_Recv(&rank, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
#endif
