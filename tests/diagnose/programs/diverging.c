/* A solver whose inner loop never converges on rank 1, after thirteen steps that did. */
#include "handshake.h"

#include <mpi.h>

static volatile long iterations;

static __attribute__((noinline)) double iterate(double damping)
{
    double error = 1;
    for (; error > 1e-9; iterations++)
        error *= damping;
    return error;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 99; step++) {
        int diverges = rank == 1 && step == 13;
        if (diverges)
            tell("diverging", step);
        double error = iterate(diverges ? 1 : 0.5);
        MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
