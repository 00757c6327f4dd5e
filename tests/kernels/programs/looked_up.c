/* Imports MPI_Barrier, and finds MPI_Bcast by a literal and MPI_Scan by a name that it makes. */
#include "handshake.h"
#include <dlfcn.h>
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int (*broadcast)(void *, int, MPI_Datatype, int, MPI_Comm) = dlsym(RTLD_DEFAULT, "MPI_Bcast");
    char name[] = "?PI_Scan";
    name[0] = argc ? 'M' : 0;
    int (*scan)(void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm) = dlsym(RTLD_DEFAULT, name);
    pause_at("ready");
    for (int call = 0; call < 13; call++) {
        MPI_Barrier(MPI_COMM_WORLD);
        broadcast(&argc, 1, MPI_INT, 0, MPI_COMM_WORLD);
        scan(MPI_IN_PLACE, &argc, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
