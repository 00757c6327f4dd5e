/* SPDX-License-Identifier: Apache-2.0 */
/* One rank has no ghost cells, and fills them all the same. */
#include "example.h"

static __attribute__((noinline)) void fill_ghosts(volatile double *ghosts, double value)
{
    ghosts[2] = value;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    double cells[4];
    fill_ghosts(rank == faulty ? NULL : cells, compute(0.2));
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
