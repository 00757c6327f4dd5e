/* Loads a library, built from this file with -DLIBRARY, that alone calls MPI_Bcast. */
#include <mpi.h>

#ifdef LIBRARY
__attribute__((constructor)) static void work(void)
{
    for (int call = 0; call < 13; call++)
        MPI_Bcast(&(int){0}, 1, MPI_INT, 0, MPI_COMM_WORLD);
}
#else
#include "handshake.h"
#include <dlfcn.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    dlopen(argv[1], RTLD_NOW);
    MPI_Barrier(MPI_COMM_WORLD);
    pause_at("done");
    return MPI_Finalize();
}
#endif
