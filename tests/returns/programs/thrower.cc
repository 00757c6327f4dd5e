// A library that turns MPI's errors into exceptions.
#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>

static void on_error(MPI_Comm *, int *code, ...)
{
    throw *code;
}

extern "C" void throw_on_errors()
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
}
