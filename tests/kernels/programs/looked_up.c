/* Imports MPI_Barrier, and finds MPI_Bcast by a name that no import table shows. */
#include "handshake.h"
#include <dlfcn.h>
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int (*broadcast)(void *, int, MPI_Datatype, int, MPI_Comm) = dlsym(RTLD_DEFAULT, "MPI_Bcast");
    pause_at("ready");
    for (int call = 0; call < 13; call++) {
        MPI_Barrier(MPI_COMM_WORLD);
        broadcast(&argc, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
