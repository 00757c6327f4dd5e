/* SPDX-License-Identifier: Apache-2.0 */
/* One rank thinks that the solver has converged, and leaves for MPI_Finalize. */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    double residual = rank == faulty ? 0 : 1;
    if (residual > 0)
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}
