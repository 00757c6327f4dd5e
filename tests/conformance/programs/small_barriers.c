/* 31 barriers, through small_mpi.h. */
#include "handshake.h"
#include "small_mpi.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    for (int i = 0; i < 31; i++)
        if (MPI_Barrier(0) != 0)
            return 1;
    return MPI_Finalize();
}
