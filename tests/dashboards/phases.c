/* Takes argv[1] steps, then runs a serial phase on rank 1, then deadlocks. */
#include <mpi.h>

#include "handshake.h"

int main(int argc, char **argv)
{
    int rank, size, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    pause_at("ready");

    for (int step = 0; step < atoi(argv[1]); step++) {
        usleep(rank == 1 ? 60000 : 30000);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    /* A call of each class, for the panel that has a line for each. */
    MPI_Request request;
    MPI_File file;
    MPI_Comm copy;
    int found;
    MPI_Irecv(&sum, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, &request);
    MPI_Send(&rank, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Iprobe(rank, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    MPI_File_open(MPI_COMM_SELF, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_free(&copy);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, MPI_WIN_NULL);

    if (rank == 1)
        pause_at("serial");
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Recv(&sum, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return 0;
}
