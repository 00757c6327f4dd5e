/* Tells the mean nanoseconds of an empty MPI call, so that a tracer's flushes count too. */
#include "handshake.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    long calls = strtol(argv[1], NULL, 10);
    double started = now();
    for (long i = 0; i < calls; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    tell("call_ns", (now() - started) * 1e9 / (double)calls);
    pause_at("done");
    return MPI_Finalize();
}
