/* A solver's library with stubs built in, as a serial LAMMPS has. It also loads plugins. */
#include <dlfcn.h>

#define FUNCTION(name)                                                                             \
    int name(void)                                                                                 \
    {                                                                                              \
        return 0;                                                                                  \
    }

FUNCTION(MPI_Init)
FUNCTION(MPI_Finalize)
FUNCTION(solver_open)
FUNCTION(solver_step)
FUNCTION(solver_close)

int MPI_Comm_rank(int comm, int *rank)
{
    return *rank = 0;
}

void *solver_plugin(const char *name)
{
    return dlsym(RTLD_DEFAULT, name);
}
