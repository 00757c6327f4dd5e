/* Makes 31 barriers with a real MPI, and pauses at "ready". */
#include "handshake.h"

#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int i = 0; i < 31; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    pause_at("ready");
    return MPI_Finalize();
}
