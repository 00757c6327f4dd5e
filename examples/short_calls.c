/* SPDX-License-Identifier: Apache-2.0 */
/* A sum that is reduced one number at a time. */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    for (long term = 0; term < 1000000000; term++) {
        double residual = 1;
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
