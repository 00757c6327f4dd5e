#include "stand_in.h"

#include <dlfcn.h>

__attribute__((constructor)) static void at_load(void)
{
    MPI_Barrier(0);
}

int work(void)
{
    int (*next)(int) = dlsym(RTLD_NEXT, "MPI_Barrier");
    return MPI_Barrier(2) + next(3);
}
