/* Preloaded, it has datatypes of its own, which would crash the real library. */
#include <mpi.h>

#define OWN_TYPE ((MPI_Datatype)5)

static MPI_Datatype real(MPI_Datatype type)
{
    return type == OWN_TYPE ? MPI_DOUBLE : type;
}

int MPI_Init(int *argc, char ***argv)
{
    return PMPI_Init(argc, argv);
}

int MPI_Type_size(MPI_Datatype type, int *size)
{
    return PMPI_Type_size(real(type), size);
}

int MPI_Type_size_x(MPI_Datatype type, MPI_Count *size)
{
    PMPI_Barrier(MPI_COMM_SELF); /* which is neither the program's call nor to be seen as such */
    return PMPI_Type_size_x(real(type), size);
}

int MPI_Bsend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
{
    return PMPI_Send(buffer, count, real(type), to, tag, comm);
}
