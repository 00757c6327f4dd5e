/* SPDX-License-Identifier: Apache-2.0 */
/* A halo that is sent one cell at a time. Finding that takes --messages. */
#include "example.h"

enum { CELLS = 1000 };

static double edge[CELLS], halo[CELLS];
static MPI_Request requests[CELLS];

int main(int argc, char **argv)
{
    start(argc, argv);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int step = 0; step < 2000000; step++) {
        for (int cell = 0; cell < CELLS; cell++)
            MPI_Irecv(&halo[cell], 1, MPI_DOUBLE, previous, 0, MPI_COMM_WORLD, &requests[cell]);
        for (int cell = 0; cell < CELLS; cell++)
            MPI_Send(&edge[cell], 1, MPI_DOUBLE, next, 0, MPI_COMM_WORLD);
        for (int cell = 0; cell < CELLS; cell++)
            MPI_Wait(&requests[cell], MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
