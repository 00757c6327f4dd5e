/* SPDX-License-Identifier: Apache-2.0 */
/* One rank skips a reduction, and goes on to the barrier after it. */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    double residual = 1;
    if (rank != faulty)
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
