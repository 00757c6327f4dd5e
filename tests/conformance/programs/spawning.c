/* Spawns two copies of itself. Parents make 13 barriers, and children 29. */
#include "handshake.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL;
    pause_at(is_child ? "spawned" : "ready");
    if (!is_child)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    for (int i = 0; i < (is_child ? 29 : 13); i++)
        MPI_Barrier(MPI_COMM_WORLD);
    pause_at("done");
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
