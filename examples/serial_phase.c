/* SPDX-License-Identifier: Apache-2.0 */
/* One rank works alone for ten minutes. The job is slow, but not hung. */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    double mesh = rank == faulty ? compute(600) : 0;
    MPI_Bcast(&mesh, 1, MPI_DOUBLE, faulty, MPI_COMM_WORLD);
    return MPI_Finalize();
}
