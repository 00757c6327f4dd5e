/* SPDX-License-Identifier: Apache-2.0 */
/* The ranks exchange 32 MB for each millisecond of work. */
#include "example.h"

enum { CELLS = 4 << 20 };

static double edge[CELLS], halo[CELLS];

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int step = 0; step < 50000; step++) {
        compute(0.001);
        MPI_Sendrecv(edge, CELLS, MPI_DOUBLE, (rank + 1) % size, 0, halo, CELLS, MPI_DOUBLE,
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
