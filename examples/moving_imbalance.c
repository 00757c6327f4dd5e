/* SPDX-License-Identifier: Apache-2.0 */
/* The work moves from rank to rank, so that the totals come out even. */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int step = 0; step < 20000; step++) {
        double residual = compute(step / 16 % size == rank ? 0.03 : 0.001);
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
