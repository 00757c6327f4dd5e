/* A library whose function NAME makes CALLS barriers, then calls NEXT, then the function "plugin"
 * of the file in the variable LOADS. With MCA, it exports that name as a component does. */
#include <dlfcn.h>
#include <stdlib.h>
#ifdef SMALL_MPI
#include "small_mpi.h"
#define MPI_COMM_WORLD 0
#else
#include <mpi.h>
#endif

#ifdef MCA
const int MCA[3] = {2, 1, 0};
#endif

int NAME(void)
{
    int failed = 0;
    for (int i = 0; i < CALLS; i++)
        failed |= MPI_Barrier(MPI_COMM_WORLD);
#ifdef NEXT
    int NEXT(void);
    failed |= NEXT();
#endif
#ifdef LOADS
    int (*loaded)(void) = dlsym(dlopen(getenv(LOADS), RTLD_NOW), "plugin");
    failed |= loaded();
#endif
    return failed;
}
