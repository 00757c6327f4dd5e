/* SPDX-License-Identifier: Apache-2.0 */
/* The ranks pass a token round, and poll for it with nothing else to do. */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    int token = 0;
    for (int step = 0; step < 100000; step++) {
        if (step % size == rank) {
            compute(0.002);
            MPI_Send(&token, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
        } else if ((step + 1) % size == rank) {
            MPI_Request request;
            MPI_Irecv(&token, 1, MPI_INT, step % size, 0, MPI_COMM_WORLD, &request);
            for (int arrived = 0; !arrived;)
                MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
        }
    }
    return MPI_Finalize();
}
