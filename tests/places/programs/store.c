/* A library that makes MPI calls for its users, as HDF5 does. */
#include <mpi.h>

static __attribute__((noinline)) int agree(int value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

int store_write(int step)
{
    return agree(step) != step;
}
