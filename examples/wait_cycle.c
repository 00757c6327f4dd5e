/* SPDX-License-Identifier: Apache-2.0 */
/* Every rank waits for the halos of both neighbours before it sends its own. */
#include "example.h"

enum { RIGHTWARD = 1, LEFTWARD = 2 };

int main(int argc, char **argv)
{
    start(argc, argv);
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    double edge = rank, halos[2];
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(&halos[0], 1, MPI_DOUBLE, left, RIGHTWARD, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&halos[1], 1, MPI_DOUBLE, right, LEFTWARD, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_Send(&edge, 1, MPI_DOUBLE, right, RIGHTWARD, MPI_COMM_WORLD);
    MPI_Send(&edge, 1, MPI_DOUBLE, left, LEFTWARD, MPI_COMM_WORLD);
    return MPI_Finalize();
}
