/* SPDX-License-Identifier: Apache-2.0 */
/* Each message round a ring has the next tag. One rank uses up a tag on a message that it then
 * finds no need to send. */
#include "example.h"

static int next_tag(void)
{
    static int tag;
    return ++tag;
}

static __attribute__((noinline)) void pass_on(double *edge)
{
    int tag = next_tag(), left = (rank + size - 1) % size, right = (rank + 1) % size;
    double halo;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(&halo, 1, MPI_DOUBLE, left, tag, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(edge, 1, MPI_DOUBLE, right, tag, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    *edge = halo;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    double edge = rank;
    for (int step = 0; step < 100; step++) {
        if (rank == faulty && step == 41)
            next_tag();
        pass_on(&edge);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
