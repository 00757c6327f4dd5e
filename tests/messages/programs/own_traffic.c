/* A collective write whose blocks interleave, so that ROMIO sends messages of its own. */
#include "handshake.h"

#include <mpi.h>

int main(int argc, char **argv)
{
    int rank, block[64] = {0};
    MPI_Datatype alternate;
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Type_vector(64, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 4 * rank, MPI_INT, alternate, "native", MPI_INFO_NULL);
    pause_at("ready");
    MPI_File_write_all(file, block, 64, MPI_INT, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(block, 13, MPI_INT, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    pause_at("done");
    MPI_Finalize();
    pause_at("finalized");
}
