/* Times its own calls. Rank 1 waits in many short ones, then rank 0 in a few long ones. */
#include "handshake.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    int rank, value = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double total = 0, longest = 0;
    for (int i = 0; i < 211; i++) {
        if (rank == 0) {
            usleep(1200);
            MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        } else {
            double start = now();
            MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            total += now() - start;
        }
    }
    for (int i = 1; i <= 3; i++) {
        if (rank == 1)
            usleep(i * 100000);
        double start = now();
        MPI_Barrier(MPI_COMM_WORLD);
        double seconds = now() - start;
        if (rank == 0)
            total += seconds;
        longest = seconds > longest ? seconds : longest;
    }
    tell("waited", total);
    tell("longest", longest);
    return MPI_Finalize();
}
