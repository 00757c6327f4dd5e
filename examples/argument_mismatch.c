/* SPDX-License-Identifier: Apache-2.0 */
/* The solver has a communicator of its own, and one rank sums over MPI_COMM_WORLD instead. */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    MPI_Comm solver;
    MPI_Comm_dup(MPI_COMM_WORLD, &solver);
    double residual = 1;
    for (int step = 0; step < 100; step++) {
        MPI_Comm ranks = rank == faulty && step == 41 ? MPI_COMM_WORLD : solver;
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_MAX, ranks);
    }
    return MPI_Finalize();
}
