/* small_mpi.c, with one more function that has an old and a new version. */
#include "small_mpi.c"

__attribute__((symver("MPI_Ibarrier@MPI_1"))) int old_version(void)
{
    calls++;
    return 1;
}

__attribute__((symver("MPI_Ibarrier@@MPI_2"))) int new_version(void)
{
    calls++;
    return 2;
}
