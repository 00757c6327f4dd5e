/* SPDX-License-Identifier: Apache-2.0 */
/* A healthy job, which a wrong launch breaks:
 *
 *     mpirun -n 2 taskset -c 0 ./balanced      both ranks on one core
 *     mpiexec.mpich -n 2 ./balanced            if built with Open MPI: two jobs of size 1
 */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int step = 0; step < 6000; step++) {
        double residual = compute(0.1);
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
