/* MPICH's I/O layer makes public calls of its own, MPI_Allreduce and MPI_Barrier among them. */
#include "handshake.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    double start = now();
    int block[64] = {0};
    MPI_File file;
    if (MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                      &file) != MPI_SUCCESS)
        return 1;
    for (int i = 0; i < 13; i++)
        MPI_File_write_all(file, block, 64, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    for (int i = 0; i < 3; i++)
        MPI_Allreduce(MPI_IN_PLACE, block, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    tell("wall", now() - start);
    if (argc > 1)
        pause_at("done");
    return MPI_Finalize();
}
