/* SPDX-License-Identifier: Apache-2.0 */
/* One rank polls for a message that nobody sends. */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    int arrived = rank != faulty;
    while (!arrived)
        MPI_Iprobe(MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
