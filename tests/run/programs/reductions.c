/* Real MPI: 29 barriers, and calls whose results must be the same to the bit. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < 29; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    double sum = 0.1 * (rank + 1), received;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Status status;
    MPI_Sendrecv(&sum, 1, MPI_DOUBLE, (rank + 1) % size, 7, &received, 1, MPI_DOUBLE,
                 MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    if (rank == 0)
        printf("%a %d %d %a\n", received, status.MPI_SOURCE, status.MPI_TAG, MPI_Wtick());
    return MPI_Finalize();
}
