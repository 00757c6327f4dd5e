/* Offers small_mpi.h, and translates it for the MPICH that REAL_MPI names. */
#include "small_mpi.h"
#include <dlfcn.h>
#include <stdlib.h>

enum { MPICH_COMM_WORLD = 0x44000000 };

static void *real;
static int (*real_barrier)(int);

int MPI_Init(int *argc, char ***argv)
{
    real = dlopen(getenv("REAL_MPI"), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
    real_barrier = dlsym(real, "MPI_Barrier");
    int (*init)(int *, char ***) = dlsym(real, "MPI_Init");
    return init(argc, argv);
}

int MPI_Barrier(int comm)
{
    return real_barrier(MPICH_COMM_WORLD);
}

int MPI_Finalize(void)
{
    int (*finalize)(void) = dlsym(real, "MPI_Finalize");
    return finalize();
}
