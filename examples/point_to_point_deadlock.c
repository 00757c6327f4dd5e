/* SPDX-License-Identifier: Apache-2.0 */
/* Every rank of a ring receives before it sends. */
#include "example.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    int token;
    MPI_Recv(&token, 1, MPI_INT, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&token, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
