/* SPDX-License-Identifier: Apache-2.0 */
/* One rank has no particles to hand over, and sends nothing. Its neighbour waits for them. */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    for (int step = 0; step < 100; step++) {
        int leaving = rank == faulty && step == 41 ? 0 : 5, arriving;
        MPI_Request request = MPI_REQUEST_NULL;
        if (leaving)
            MPI_Isend(&leaving, 1, MPI_INT, right, 0, MPI_COMM_WORLD, &request);
        MPI_Recv(&arriving, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &arriving, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
