/* SPDX-License-Identifier: Apache-2.0 */
/* One rank has eight times the work of the others. */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int step = 0; step < 10000; step++) {
        double residual = compute(rank == faulty ? 0.064 : 0.008);
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
