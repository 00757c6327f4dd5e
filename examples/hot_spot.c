/* SPDX-License-Identifier: Apache-2.0 */
/* Every rank sends its whole grid to one, in every step. Finding that takes --messages, and four
 * ranks or more. */
#include "example.h"

enum { CELLS = 2 << 20 };

static double grid[CELLS];

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int step = 0; step < 50000; step++) {
        compute(0.001);
        if (rank != faulty)
            MPI_Send(grid, CELLS, MPI_DOUBLE, faulty, 0, MPI_COMM_WORLD);
        for (int from = 0; rank == faulty && from < size; from++)
            if (from != rank)
                MPI_Recv(grid, CELLS, MPI_DOUBLE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
