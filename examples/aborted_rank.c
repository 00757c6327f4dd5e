/* SPDX-License-Identifier: Apache-2.0 */
/* One rank finds its density negative, and ends the job. */
#include "example.h"

static __attribute__((noinline)) void check_density(double density)
{
    if (density < 0)
        MPI_Abort(MPI_COMM_WORLD, 13);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    check_density(compute(0.2) * (rank == faulty ? -1 : 1));
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
