/* Two ranks swap small messages with 5 us of work between. Arguments: rounds, swaps in a round. */
#include "handshake.h"

#include <mpi.h>

int main(int argc, char **argv)
{
    int rank, sent = 0, received;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int rounds = atoi(argv[1]), swaps = atoi(argv[2]);
    for (int round = 0; round < rounds; round++) {
        if (rounds > 1)
            pause_at("round");
        MPI_Barrier(MPI_COMM_WORLD);
        double started = now(), warm_at = started;
        for (int swap = 0; swap < swaps; swap++) {
            if (swap == swaps / 5)
                warm_at = now();
            for (double end = now() + 5e-6; now() < end;)
                ;
            MPI_Sendrecv(&sent, 1, MPI_INT, 1 - rank, 0, &received, 1, MPI_INT, 1 - rank, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Allreduce(&sent, &received, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        }
        tell("steady", now() - warm_at);
        tell("seconds", now() - started);
    }
    if (rounds > 1)
        pause_at("round");
    MPI_Finalize();
    return 0;
}
