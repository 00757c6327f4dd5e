/* Another profiler. It makes a call of its own, and with ALIASING it defines PMPI_ names too. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

static int barriers;

#if defined ALIASING
#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, "P" #name))
#define WRAPPER(name) name
int PMPI_Barrier(MPI_Comm comm) __attribute__((alias("MPI_Barrier")));
#elif defined LINKED
#define NEXT(name) __real_##name
#define WRAPPER(name) __wrap_##name
__typeof__(MPI_Barrier) __real_MPI_Barrier;
__typeof__(MPI_Finalize) __real_MPI_Finalize;
#else
#define NEXT(name) P##name
#define WRAPPER(name) name
#endif

int WRAPPER(MPI_Barrier)(MPI_Comm comm)
{
    barriers++;
    return NEXT(MPI_Barrier)(comm);
}

int WRAPPER(MPI_Finalize)(void)
{
#ifndef LINKED
    PMPI_Bcast(&barriers, 1, MPI_INT, 0, MPI_COMM_WORLD);
#endif
    printf("tool: %d\n", barriers);
    fflush(stdout);
    return NEXT(MPI_Finalize)();
}
