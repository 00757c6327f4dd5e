/* Pauses at "ready", makes as many barriers as its argument says, and pauses at "done". */
#include "handshake.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    tell("rank", rank);
    pause_at("ready");
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
        MPI_Barrier(MPI_COMM_WORLD);
    pause_at("done");
    return MPI_Finalize();
}
