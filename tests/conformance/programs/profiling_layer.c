/* The MPI_ names, in a file apart from their PMPI_ twins. */
#include "small_mpi.h"

int MPI_Init(int *argc, char ***argv)
{
    return PMPI_Init(argc, argv);
}

int MPI_Finalize(void)
{
    return PMPI_Finalize();
}

int MPI_Barrier(int comm)
{
    return PMPI_Barrier(comm);
}
